"""The command that scores twins."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from counterfoil.cli.display import console
from counterfoil.cli.options import with_data_options
from counterfoil.errors import CounterfoilError

if TYPE_CHECKING:
    from counterfoil.files.source import Options

app = typer.Typer()

STDOUT = Path("-")


@app.command()
@with_data_options
def evaluate(
    real: Annotated[Path, typer.Argument(help="The data that the generator learned from.")],
    synthetic: Annotated[list[Path], typer.Argument(help="One or more twins, from any generator.")],
    options: "Options",
    holdout: Annotated[
        Path | None, typer.Option(help="Real data that the generator never saw. Utility and privacy need it.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the report as one HTML file.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write the results as JSON; - is stdout.")] = None,
    policy: Annotated[Path | None, typer.Option(help="A TOML file of your own thresholds.")] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 on a fail, or if privacy could not be measured.")
    ] = False,
    seed: Annotated[int | None, typer.Option(min=0, help="The same seed gives the same scores.")] = None,
) -> None:
    """Score twins for validity, fidelity, utility and privacy, and say what each is fit for."""
    from counterfoil.api import reports
    from counterfoil.files.atomic import check_output

    schema = options.get("schema")
    outputs = [path for path in (output, json) if path and path != STDOUT]
    for path in outputs:
        check_output(path, [real, *synthetic, holdout, policy, schema if isinstance(schema, Path) else None])
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise CounterfoilError("-o and --json name the same file.")

    report = reports.evaluate(real, synthetic, holdout=holdout, policy=policy, seed=seed, **options)
    if json and json != STDOUT:
        report.to_json(json)
    if output:
        report.to_html(output)
    if json == STDOUT:
        print(report.to_json(), end="")
    else:
        report.show()
    for path in outputs:
        console.print(f"Wrote {path}")
    if strict and not report.passed:
        raise typer.Exit(1)
