"""The commands that learn and draw twins."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from counterfoil.cli.display import console
from counterfoil.cli.groups import option, with_group
from counterfoil.cli.options import Input, Output, Seed, place_option, with_data_options
from counterfoil.errors import CounterfoilError
from counterfoil.files.place import Place

if TYPE_CHECKING:
    from counterfoil.files.source import Options

app = typer.Typer()

AccountsTable = Annotated[Place | None, place_option("One row for each account, to be generated with the ledger.")]
AccountsOut = Annotated[Place | None, place_option("Where to write the twin of the accounts table.", metavar="OUT")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on the Dask cluster that has this scheduler.")
]

PRIVACY, NEURAL, DRAWING = "Differential privacy", "Neural methods", "Drawing"
SETTINGS = {
    "method": option("--method", str, "NAME", "The generator. If left out: chain, or ledger for a ledger."),
    "max_time": option("--max-time", float, "SECONDS", "A limit on the time spent learning."),
    "review": option("--review", Path, "FILE", "Learn from the marks that `review` saved."),
    "holdout": Annotated[Place | None, place_option("With --review: real data that the reviewed model never saw.")],
    "epsilon": option("--epsilon", float, "E", "Learn with a formal guarantee; smaller is more private.", PRIVACY),
    "delta": option("--delta", float, "D", "The chance that the guarantee may fail.", PRIVACY),
    "privacy_ledger": option("--privacy-ledger", Path, "FILE", "The budget that epsilon is charged to.", PRIVACY),
    "epochs": option("--epochs", int, "N", "Train this long. If left out, until nothing is gained.", NEURAL),
    "device": option("--device", str, "cpu|cuda", "Where to train. If left out, on a GPU if there is one.", NEURAL),
    "checkpoint": option("--checkpoint", Path, "FOLDER", "Saved each epoch; the same command carries on.", NEURAL),
    "pretrained": option("--pretrained", str, "NAME|FOLDER", "The language model that gpt2 starts from.", NEURAL),
    "training_report": option("--training-report", Path, "FILE", "An HTML page of the training run.", NEURAL),
    "plot_epochs": option("--plot-epoch", list[int], "N", "Show this epoch's rows on that page. Repeats.", NEURAL),
}
WISHES = {
    "num_rows": option("--num-rows", int, "N", "How many rows. If left out, as many as the data.", DRAWING),
    "num_accounts": option("--num-accounts", int, "N", "How many accounts of a ledger.", DRAWING),
    "where": option(
        "--where", list[str], "COL=VALUE", "Only such rows, or accounts that have one. Repeats, joined by AND.", DRAWING
    ),
    "start": option("--start", str, "YYYY-MM-DD", "A ledger's first day.", DRAWING),
    "end": option("--end", str, "YYYY-MM-DD", "A ledger's last day.", DRAWING),
    "first": option(
        "--first", list[str], "COL=VALUE", "For tabgpt and gpt2: each account's first transaction. Repeats.", DRAWING
    ),
    "scheduler": Scheduler,
}


@app.command()
@with_data_options
@with_group(SETTINGS, "settings")
def fit(
    file: Input,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write, such as bank.cfm.")],
    options: "Options",
    settings: dict[str, Any],
    accounts_table: AccountsTable = None,
    seed: Seed = None,
) -> None:
    """Learn a model of a table or a ledger."""
    from counterfoil.api import twins
    from counterfoil.files.atomic import check_output

    check_output(output, [file, accounts_table, *twins.files_named(options, settings)])
    twins.fit(file, accounts_table=accounts_table, seed=seed, **settings, **options).save(output)
    _say_written(output, settings.get("training_report"))


@app.command()
@with_group(WISHES, "wishes")
def sample(
    model: Annotated[Path, typer.Argument(help="A model file from `fit`.")],
    output: Output,
    wishes: dict[str, Any],
    accounts_out: AccountsOut = None,
    seed: Seed = None,
) -> None:
    """Draw a twin from a model."""
    from counterfoil.api.model import load_twin
    from counterfoil.files.write import check_data_outputs

    check_data_outputs([output, accounts_out], [model])
    asked = _parsed(wishes, seed)
    fitted = load_twin(model)
    fitted.write(output, accounts_out=accounts_out, **asked)
    if fitted.guarantee:
        console.print(f"Differential privacy: {fitted.guarantee}.")
    _say_written(output, accounts_out)


@app.command()
@with_data_options
@with_group(WISHES, "wishes")
@with_group(SETTINGS, "settings")
def synth(
    file: Input,
    output: Output,
    options: "Options",
    settings: dict[str, Any],
    wishes: dict[str, Any],
    report: Annotated[
        Path | None, typer.Option(help="Hold some data out, score the twin, and write this HTML file.")
    ] = None,
    accounts_table: AccountsTable = None,
    accounts_out: AccountsOut = None,
    seed: Seed = None,
) -> None:
    """Learn a model and draw a twin from it."""
    from counterfoil.api.synth import synth as run
    from counterfoil.cluster import workers_at
    from counterfoil.files.write import check_outside

    for place in filter(None, (output, accounts_out)):
        for other in (report, settings.get("training_report")):
            check_outside(other, place)
    with workers_at(wishes.get("scheduler")):  # a wrong address must not cost the fit, or its privacy budget
        pass
    scores = run(
        file,
        output,
        accounts_table=accounts_table,
        accounts_out=accounts_out,
        report=report,
        settings=settings,
        wishes=_parsed(wishes, seed),
        options=options,
    )
    if scores:
        scores.show()
    _say_written(output, accounts_out, report, settings.get("training_report"))


def _parsed(wishes: dict[str, Any], seed: int | None) -> Any:
    return wishes | {name: _pairs(name, wishes[name]) for name in wishes.keys() & {"where", "first"}} | {"seed": seed}


def _pairs(name: str, given: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in given:
        column, equals, value = pair.partition("=")
        if not equals:
            raise CounterfoilError(f"--{name} is written COL=VALUE.")
        if values.setdefault(column.strip(), value) != value:
            raise CounterfoilError(f"--{name} gives {column!r} two values, and no row has both.")
    return values


def _say_written(*paths: Path | Place | None) -> None:
    for path in filter(None, paths):
        console.print(f"Wrote {path}")
