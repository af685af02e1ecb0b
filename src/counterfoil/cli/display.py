"""Messages and progress bars, on stderr."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

from counterfoil import progress

SECONDS_BETWEEN_LINES = 5

# Markup is off so that a column named "[red]" is printed as it is.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print(record.getMessage(), style="yellow" if record.levelno >= logging.WARNING else None)


@contextmanager
def _bar(description: str, total: float | None) -> Iterator[progress.Advance]:
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)


@contextmanager
def _lines(description: str, total: float | None) -> Iterator[progress.Advance]:
    done, shown = 0.0, time.monotonic()

    def advance(amount: float) -> None:
        nonlocal done, shown
        done += amount
        if total and done < total and time.monotonic() - shown > SECONDS_BETWEEN_LINES:
            shown = time.monotonic()
            console.print(f"{description}: {done / total:.0%}")

    console.print(f"{description}...")
    yield advance


def show_progress_and_messages() -> None:
    progress.display.set(_bar if console.is_terminal else _lines)
    logger = logging.getLogger("counterfoil")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Messages()]
