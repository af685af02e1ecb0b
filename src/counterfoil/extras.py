"""Imports that need one of the package's extras."""

from collections.abc import Iterator
from contextlib import contextmanager

from counterfoil.errors import CounterfoilError


@contextmanager
def needs(extra: str, feature: str) -> Iterator[None]:
    """Turn a library that is not installed into a message that says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CounterfoilError(
            f"{feature} needs {error.name}, which comes with the {extra} extra. "
            f'In Counterfoil\'s folder, run: pip install ".[{extra}]"'
        ) from error
