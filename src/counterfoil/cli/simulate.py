"""The commands for someone with no data yet."""

from pathlib import Path
from typing import Annotated

import typer

from counterfoil.cli.options import Output, Seed

app = typer.Typer()


@app.command()
def simulate(
    output: Output,
    config: Annotated[Path | None, typer.Option(help="TOML settings: size, dates, locale, fraud, categories.")] = None,
    num_accounts: Annotated[int | None, typer.Option(min=1, help="Overrides the number in the settings.")] = None,
    seed: Seed = None,
) -> None:
    """Write the ledger of an invented bank, from rules alone."""
    from counterfoil.api.simulate import simulate as run_simulator

    run_simulator(config, num_accounts=num_accounts, seed=seed, output=output)


@app.command()
def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder for its files.", show_default="counterfoil-demo")
    ] = None,
    seed: Seed = None,
) -> None:
    """Do the whole job on a simulated bank: a twin, its scores and a fraud detector."""
    from counterfoil.api.demo import demo as run_demo
    from counterfoil.evaluation.results import PURPOSES

    found = run_demo(output, seed=seed)
    print("\nIs the twin fit for")
    for purpose, verdict in found.report.results.twins[0].verdicts.items():
        print(f"  {PURPOSES[purpose]:<22}{verdict.status}")
    print(f"\nAverage precision on {found.held_out_rows:,} held-out rows, {found.held_out_frauds:,} of them fraud")
    for trained_on, precision in found.average_precision.items():
        print(f"  {'trained on the ' + trained_on:<22}{precision:.2f}")
    print(f"  {'guessing':<22}{found.held_out_frauds / found.held_out_rows:.2f}")
    print(f"\nFiles in {next(iter(found.files)).parent.resolve()}")
    for path, meaning in found.files.items():
        print(f"  {path.name:<22}{meaning}")
