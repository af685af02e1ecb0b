"""The commands that learn and draw twins."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from counterfoil.cli.display import console
from counterfoil.cli.options import with_data_options
from counterfoil.errors import CounterfoilError

if TYPE_CHECKING:
    from counterfoil.files.source import Options
    from counterfoil.generators.request import Wishes

app = typer.Typer()

File = Annotated[Path, typer.Argument(help="The real data: CSV (also gzipped) or Parquet.")]
Twin = Annotated[Path, typer.Option("--output", "-o", help="The twin to write; its extension picks the format.")]
Method = Annotated[str | None, typer.Option(help="The generator.", show_default="chain, or ledger for a ledger")]
AccountsTable = Annotated[Path | None, typer.Option(help="One row for each account, to be generated with the ledger.")]
AccountsOut = Annotated[Path | None, typer.Option(help="Where to write the twin of the accounts table.")]
MaxTime = Annotated[float | None, typer.Option(metavar="SECONDS", help="A limit on the time spent learning.")]
Seed = Annotated[int | None, typer.Option(min=0, help="The same seed gives the same result.")]
NumRows = Annotated[int | None, typer.Option(help="How many rows.", show_default="as many as the data")]
NumAccounts = Annotated[
    int | None, typer.Option(help="How many accounts of a ledger.", show_default="as many as the data")
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL=VALUE", help="Only such rows, or a ledger's accounts that have one. Repeats, joined by AND."
    ),
]
Start = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="A ledger's first day.")]
End = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="A ledger's last day.")]


@app.command()
@with_data_options
def fit(
    file: File,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write, such as bank.cfm.")],
    options: "Options",
    method: Method = None,
    accounts_table: AccountsTable = None,
    max_time: MaxTime = None,
    seed: Seed = None,
) -> None:
    """Learn a model of a table or a ledger."""
    from counterfoil.api import twins
    from counterfoil.files.atomic import check_output

    check_output(output, [file, accounts_table, schema if isinstance(schema := options.get("schema"), Path) else None])
    twins.fit(file, method=method, accounts_table=accounts_table, max_time=max_time, seed=seed, **options).save(output)
    console.print(f"Wrote {output}")


@app.command()
def sample(
    model: Annotated[Path, typer.Argument(help="A model file from `fit`.")],
    output: Twin,
    num_rows: NumRows = None,
    num_accounts: NumAccounts = None,
    where: Where = None,
    start: Start = None,
    end: End = None,
    accounts_out: AccountsOut = None,
    seed: Seed = None,
) -> None:
    """Draw a twin from a model."""
    from counterfoil.api import twins

    twins.check_data_outputs([output, accounts_out], [model])
    wishes = _wishes(num_rows, num_accounts, where, start, end, seed)
    twins.load_twin(model).write(output, accounts_out=accounts_out, **wishes)
    _say_written(output, accounts_out)


@app.command()
@with_data_options
def synth(
    file: File,
    output: Twin,
    options: "Options",
    report: Annotated[
        Path | None, typer.Option(help="Hold some data out, score the twin, and write this HTML file.")
    ] = None,
    method: Method = None,
    accounts_table: AccountsTable = None,
    accounts_out: AccountsOut = None,
    max_time: MaxTime = None,
    num_rows: NumRows = None,
    num_accounts: NumAccounts = None,
    where: Where = None,
    start: Start = None,
    end: End = None,
    seed: Seed = None,
) -> None:
    """Learn a model and draw a twin from it."""
    from counterfoil.api.synth import synth as run

    scores = run(
        file,
        output,
        accounts_table=accounts_table,
        accounts_out=accounts_out,
        report=report,
        settings={"method": method, "max_time": max_time},
        wishes=_wishes(num_rows, num_accounts, where, start, end, seed),
        options=options,
    )
    if scores:
        scores.show()
    _say_written(output, accounts_out, report)


def _wishes(
    num_rows: int | None,
    num_accounts: int | None,
    where: list[str] | None,
    start: str | None,
    end: str | None,
    seed: int | None,
) -> "Wishes":
    conditions: dict[str, str] = {}
    for condition in where or []:
        column, equals, value = condition.partition("=")
        if not equals:
            raise CounterfoilError("--where is written COL=VALUE.")
        if conditions.setdefault(column.strip(), value) != value:
            raise CounterfoilError(f"--where gives {column!r} two values, and no row has both.")
    return {
        "num_rows": num_rows,
        "num_accounts": num_accounts,
        "where": conditions,
        "start": start,
        "end": end,
        "seed": seed,
    }


def _say_written(*paths: Path | None) -> None:
    for path in filter(None, paths):
        console.print(f"Wrote {path}")
