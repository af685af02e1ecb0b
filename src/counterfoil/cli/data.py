"""The `inspect` and `convert` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from counterfoil.cli.display import console
from counterfoil.cli.options import Input, Output, with_data_options

if TYPE_CHECKING:
    from counterfoil.api.data import Inspection

app = typer.Typer()


@app.command()
@with_data_options
def inspect(
    file: Input,
    options: Any,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a schema file to edit and pass to --schema; - is stdout.")
    ] = None,
) -> None:
    """Show the columns, types, roles and rules found, and what would mislead a model."""
    from counterfoil.api import data
    from counterfoil.files.atomic import check_output

    to_stdout = str(json) == "-"
    if json and not to_stdout:
        check_output(json, [file, options.get("schema")])
    found = data.inspect(file, **options)
    if to_stdout:
        return print(found.to_json(), end="")
    _show(found)
    if json:
        found.to_json(json)
        console.print(f"Wrote {json}. Edit it and pass it to --schema.")


@app.command()
@with_data_options
def convert(
    file: Input,
    output: Output,
    options: Any,
    canonical: Annotated[
        bool,
        typer.Option(
            "--canonical", help="Put account, time, amount, balance and party first; oldest first; money in positive."
        ),
    ] = False,
) -> None:
    """Write data in another format, or a ledger in one common layout."""
    from counterfoil.api import data

    data.convert(file, output, canonical=canonical, **options)
    console.print(f"Wrote {output}.")


def _show(found: "Inspection") -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from counterfoil.schema.infer import roles_of

    counts = (Column(heading, justify="right") for heading in ("Distinct", "Blank"))
    table = Table(Column("Column", overflow="fold"), "Type", Column("Role", overflow="fold"), *counts, box=None)
    for column in found.schema.columns:
        name, blank = column.name, found.blank[column.name]
        roles = ", ".join(roles_of(name, found.schema.roles))
        table.add_row(name, column.type, roles, f"{found.distinct[name]:,}", f"{blank:,}" if blank else "")
    out = Console(markup=False, highlight=False, emoji=False)
    out.print(_summary(found), soft_wrap=True, end="\n\n")
    out.print(table)
    for heading, lines in (("Rules that hold in every row", found.rules), ("Cautions", found.cautions)):
        if lines:
            out.print(f"\n{heading}", style="bold")
            out.print("\n".join(f"  {line}" for line in lines), soft_wrap=True)


def _summary(found: "Inspection") -> str:
    text, facts = f"A {found.schema.shape} of {found.rows:,} rows", found.ledger
    if facts is None:
        return f"{text}."
    text += f" in {facts['accounts']:,} account(s), {facts['first_day']} to {facts['last_day']}."
    text += f"\nSign convention: {facts['convention']}. Money in less money out: {facts['net_amount']:,.2f}."
    if (breaks := facts["balance_breaks"]) is not None:
        text += f"\n{breaks:,} balances do not add up" if breaks else "\nEvery balance adds up"
        text += f", allowing {facts['rounding']:g} for the bank's rounding." if facts["rounding"] else "."
    return text
