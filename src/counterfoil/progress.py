"""Progress of long steps. The library reports it; the command decides how it is shown."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]


@contextmanager
def _silent(description: str, total: float | None) -> Iterator[Advance]:
    yield lambda amount: None


display: ContextVar[Display] = ContextVar("display", default=_silent)


def track(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Open a step; call the function it yields with the amount of work just done."""
    return display.get()(description, total)


@contextmanager
def quiet(*packages: str) -> Iterator[None]:
    """Hold back the packages' messages, for a step whose remarks have been made already or would mislead."""
    levels = {logger: logger.level for logger in map(logging.getLogger, packages)}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
