"""The one error that users are meant to see."""

import re

_LOGIN = re.compile(r"(\b[a-z][\w+]{1,40}:/+)[^\s/:]*:\S*@|(?i:(password|pwd)=)[^&\s]*")


def without_passwords(text: str) -> str:
    """A database URL may be given where a file belongs, and then be quoted as one."""
    return _LOGIN.sub(lambda found: found[1] or f"{found[2]}=...", text)


class CounterfoilError(ValueError):
    """Bad input, with a message that names the cause and never quotes a customer's values."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))
