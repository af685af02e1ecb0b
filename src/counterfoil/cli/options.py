"""The options that every command that reads data shares."""

import functools
import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from counterfoil.cli.groups import Command, option, with_group
from counterfoil.errors import CounterfoilError
from counterfoil.files.place import Place

READING = "Reading"
SOURCES = "A file, a folder, a quoted glob or a database URL."
OUTPUTS = "A file, whose extension picks the format, or a database URL with ?table=NAME."


def place(text: str) -> Place:
    try:
        return Place.of(text)
    except CounterfoilError as error:  # left to itself, Typer would quote the text, with any password in it
        raise typer.BadParameter(str(error)) from None


def place_argument(text: str = SOURCES, metavar: str = "DATA") -> Any:
    """For `Annotated[Place, ...]`. An argument that is a `Path` would mangle a URL."""
    return typer.Argument(parser=place, metavar=metavar, help=text)


def place_option(text: str, *flags: str, metavar: str = "DATA") -> Any:
    return typer.Option(*flags, parser=place, metavar=metavar, help=text)


Seed = Annotated[int | None, typer.Option(min=0, help="The same seed gives the same result.")]
Input = Annotated[Place, place_argument()]
Output = Annotated[Place, place_option(OUTPUTS, "--output", "-o", metavar="OUT")]


_role = functools.partial(option, panel="Roles (inferred if left out)")
_reading = functools.partial(option, panel=READING)

DATA_OPTIONS = {
    "account": _role("--account", str, "COL", "The account or card that a row belongs to."),
    "time": _role("--time", str, "COL", "The date or time of a row."),
    "amount": _role("--amount", str, "COL", "The amount."),
    "debit": _role("--debit", str, "COL", "Money out, where it has a column of its own."),
    "credit": _role("--credit", str, "COL", "Money in, where it has a column of its own."),
    "balance": _role("--balance", str, "COL", "The balance after the row."),
    "party": _role("--party", str, "COL", "The counterparty, merchant or reference text."),
    "label": _role("--label", str, "COL", "What a detector is to predict."),
    "positive": _role("--positive", str, "VALUE", "The label's class of interest."),
    "kind": _role("--kind", list[str], "COL", "Says what sort of transaction a row is. Repeats."),
    "money_in": _role("--money-in", str, "COL=VALUE", "Marks money in, where amounts have no sign. A|B for several."),
    "sign": _role("--sign", str, "money-in|money-out", "What a positive amount is."),
    "ignore": _role("--ignore", list[str], "COL", "Leave a column out. Repeats."),
    "keep": _role("--keep", list[str], "COL", "Declare a column public, so that its rare values stay. Repeats."),
    "shape": _role("--as", str, "table|ledger", "Independent rows, or accounts' histories."),
    "schema": _role("--schema", Path, "FILE", "Types and roles, as `inspect --json` writes them."),
    "sheet": _reading("--sheet", str, "NAME", "The sheet of a workbook, by name or number."),
    "table": _reading("--table", str, "NAME", "The table of a database."),
    "query": _reading("--query", str, "SQL", "A SELECT that gives the rows of a database."),
    "date_order": _reading("--date-order", str, "dmy|mdy|ymd", "Settles dates such as 01/02/2024."),
    "decimal": _reading("--decimal", str, ".|,", "The decimal mark. Settles numbers such as 1.234."),
    "text": _reading("--text", list[str], "COL", "Read a column as text, not numbers or dates. Repeats."),
    "separator": _reading("--separator", str, "CHAR", "The character between cells, or `tab`."),
    "encoding": _reading("--encoding", str, "NAME", "The text encoding, such as cp1252."),
    "header": _reading("--header/--no-header", bool, None, "Whether the first row names the columns."),
}


def with_data_options(command: Command) -> Command:
    """Give a command the options above. It receives those that were passed as one `options` dictionary."""
    names = list(inspect.signature(command).parameters)

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        if first := next((name for name in names if isinstance(arguments[name], Place)), None):
            # The checks of the outputs need to know which table is read.
            arguments[first] = arguments[first].with_defaults(arguments["options"])
        command(**arguments)

    return with_group(DATA_OPTIONS, "options")(run)
