"""Results that go to the terminal, to a page and to JSON."""

from pathlib import Path
from typing import Any

from counterfoil.cli.display import console
from counterfoil.errors import CounterfoilError

STDOUT = Path("-")


def check_outputs(outputs: list[Path | None], inputs: list[Any]) -> list[Path]:
    """Refuse outputs that cannot be written, and give those that are files."""
    from counterfoil.files.atomic import check_output

    named = [path for path in outputs if path]
    files = [path for path in named if path != STDOUT]
    for path in files:
        check_output(path, inputs)
    if len({path.resolve() for path in named}) < len(named):
        raise CounterfoilError("Two outputs name the same file.")
    return files


def present(results: Any, html: Path | None, json: Path | None, written: list[Path]) -> None:
    for path, text_of in ((html, results.to_html), (json, results.to_json)):
        if path == STDOUT:
            print(text_of(), end="")
        elif path:
            text_of(path)
    if STDOUT not in (html, json):
        results.show()
    for path in written:
        console.print(f"Wrote {path}")
