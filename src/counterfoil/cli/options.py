"""The options that every command that reads data shares."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

ROLES, READING = "Roles (inferred if left out)", "Reading"


def _option(flag: str, kind: Any, metavar: str | None, text: str, panel: str = ROLES) -> Any:
    return Annotated[kind | None, typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel)]


DATA_OPTIONS = {
    "account": _option("--account", str, "COL", "The account or card that a row belongs to."),
    "time": _option("--time", str, "COL", "The date or time of a row."),
    "amount": _option("--amount", str, "COL", "The amount."),
    "debit": _option("--debit", str, "COL", "Money out, where it has a column of its own."),
    "credit": _option("--credit", str, "COL", "Money in, where it has a column of its own."),
    "balance": _option("--balance", str, "COL", "The balance after the row."),
    "party": _option("--party", str, "COL", "The counterparty, merchant or reference text."),
    "label": _option("--label", str, "COL", "What a detector is to predict."),
    "positive": _option("--positive", str, "VALUE", "The label's class of interest."),
    "kind": _option("--kind", list[str], "COL", "Says what sort of transaction a row is. Repeats."),
    "money_in": _option("--money-in", str, "COL=VALUE", "Marks money in, where amounts have no sign. A|B for several."),
    "sign": _option("--sign", str, "money-in|money-out", "What a positive amount is."),
    "ignore": _option("--ignore", list[str], "COL", "Leave a column out. Repeats."),
    "keep": _option("--keep", list[str], "COL", "Declare a column public, so that its rare values stay. Repeats."),
    "shape": _option("--as", str, "table|ledger", "Independent rows, or accounts' histories."),
    "schema": _option("--schema", Path, "FILE", "Types and roles, as `inspect --json` writes them."),
    "date_order": _option("--date-order", str, "dmy|mdy|ymd", "Settles dates such as 01/02/2024.", READING),
    "decimal": _option("--decimal", str, ".|,", "The decimal mark. Settles numbers such as 1.234.", READING),
    "text": _option("--text", list[str], "COL", "Read a column as text, not numbers or dates. Repeats.", READING),
    "separator": _option("--separator", str, "CHAR", "The character between cells, or `tab`.", READING),
    "encoding": _option("--encoding", str, "NAME", "The text encoding, such as cp1252.", READING),
    "header": _option("--header/--no-header", bool, None, "Whether the first row names the columns.", READING),
}


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options above. It receives those that were passed as one `options` dictionary."""
    signature = inspect.signature(command)
    own = [parameter for name, parameter in signature.parameters.items() if name != "options"]
    shared = {name: option for name, option in DATA_OPTIONS.items() if name not in signature.parameters}

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        passed = {name: arguments.pop(name, None) for name in shared}
        command(**arguments, options={name: value for name, value in passed.items() if value not in (None, [])})

    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in shared.items()
    ]
    run.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return run
