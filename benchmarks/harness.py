"""What every benchmark does: take its arguments, keep its results, and print Markdown."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import atomic

Data = Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The folder of public data.")]
Result = dict[str, Any]


def launch(*commands: Callable[..., None], about: str | None) -> None:
    """Run the only command, or the one that the first argument names. Bad input exits with 2."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, help=about)
    for command in commands:
        app.command(help=about if len(commands) == 1 else None)(command)
    try:
        app()
    except (CounterfoilError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(2)


def names_of(known: Iterable[str], kind: Callable[..., Any] = typer.Option) -> Any:
    """An option or argument for `chosen`."""
    return kind(help=f"{'With commas: ' * (kind is typer.Option)}{', '.join(known)}.")


def chosen(names: str | Sequence[str] | None, known: Iterable[str]) -> list[str]:
    """The names in a list or between commas, and all that are known if none is given."""
    known = list(known)
    picked = [name.strip() for name in (names.split(",") if isinstance(names, str) else names or known)]
    if unknown := [name for name in picked if name not in known]:
        raise CounterfoilError(f"Unknown: {', '.join(unknown)}. Choose from {', '.join(known)}.")
    return picked


def save(path: Path, result: Result) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(result, indent=2))


def say(message: str) -> None:
    """Progress goes to stderr, so that stdout is the Markdown alone."""
    print(message, file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return "\n".join([_line(header), "|---" * len(header) + "|", *map(_line, rows)])


def show_header(*titles: str) -> None:
    """Begin a table whose rows are shown as they are measured."""
    print(table(titles, []))


def show(*cells: Any) -> None:
    print(_line(cells), flush=True)


def _line(cells: Sequence[Any]) -> str:
    return "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |"
