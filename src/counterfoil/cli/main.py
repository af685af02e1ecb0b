"""The `counterfoil` command. Commands import the library only when they run, so that `--help` is quick."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from counterfoil.cli import data, evaluate, federate, fraud, review, simulate, twins
from counterfoil.cli.display import console, show_progress_and_messages
from counterfoil.errors import CounterfoilError, without_passwords


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):  # a usage error quotes what was typed
                error.message = without_passwords(message)  # type: ignore[attr-defined]
            raise


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (simulate, data, twins, evaluate, review, fraud, federate):
    app.add_typer(module.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("counterfoil"))
        raise typer.Exit


@app.callback()
def start(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Synthetic bank data that adds up, evidence of its fidelity and privacy, and fraud detectors."""
    show_progress_and_messages()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    atexit.register(gc.freeze)  # spares a last collection of all that the libraries have made
    try:
        app()
    except (CounterfoilError, OSError) as error:
        console.print(f"Error: {without_passwords(str(error))}", style="red")
        sys.exit(2)
    except MemoryError:
        console.print("Error: There is not enough memory. Use fewer rows or columns.", style="red")
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == 130:  # Typer's code for Ctrl-C
            from counterfoil.files.atomic import discard_unfinished

            discard_unfinished()
            console.print("Stopped. No unfinished file was left.")
            os._exit(130)  # a normal exit would wait for the worker threads
        raise
