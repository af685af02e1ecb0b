"""The one error that users are meant to see."""


class CounterfoilError(ValueError):
    """Bad input, with a message that names the cause and never quotes a customer's values."""
