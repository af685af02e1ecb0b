"""The command that scores twins."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from counterfoil.cli.options import place_argument, place_option, with_data_options
from counterfoil.cli.results import check_outputs, present
from counterfoil.files.place import Place

if TYPE_CHECKING:
    from counterfoil.files.source import Options

app = typer.Typer()


@app.command()
@with_data_options
def evaluate(
    real: Annotated[Place, place_argument("The data that the generator learned from.", "REAL")],
    synthetic: Annotated[list[Place], place_argument("One or more twins, from any generator.", "SYNTHETIC...")],
    options: "Options",
    holdout: Annotated[
        Place | None, place_option("Real data that the generator never saw. Utility and privacy need it.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the report as one HTML file.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write the results as JSON; - is stdout.")] = None,
    model: Annotated[
        Path | None, typer.Option(help="The model that the twin came from, to state its privacy guarantee.")
    ] = None,
    policy: Annotated[Path | None, typer.Option(help="A TOML file of your own thresholds.")] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 on a fail, or if privacy could not be measured.")
    ] = False,
    seed: Annotated[int | None, typer.Option(min=0, help="The same seed gives the same scores.")] = None,
) -> None:
    """Score twins for validity, fidelity, utility and privacy, and say what each is fit for."""
    from counterfoil.api import reports

    written = check_outputs([output, json], [real, *synthetic, holdout, model, policy, options.get("schema")])
    report = reports.evaluate(real, synthetic, holdout=holdout, model=model, policy=policy, seed=seed, **options)
    present(report, output, json, written)
    if strict and not report.passed:
        raise typer.Exit(1)
