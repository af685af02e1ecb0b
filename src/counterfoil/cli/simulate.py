"""The commands for someone with no data yet."""

from pathlib import Path
from typing import Annotated

import typer

from counterfoil.cli.display import console

app = typer.Typer()

Seed = Annotated[int | None, typer.Option(min=0, help="The same seed gives the same result.")]


@app.command()
def simulate(
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write; its extension picks the format.")],
    config: Annotated[Path | None, typer.Option(help="TOML settings: size, dates, locale, fraud, categories.")] = None,
    num_accounts: Annotated[int | None, typer.Option(min=1, help="Overrides the number in the settings.")] = None,
    seed: Seed = None,
) -> None:
    """Write the ledger of an invented bank, from rules alone."""
    from counterfoil.files.atomic import check_output
    from counterfoil.files.write import write
    from counterfoil.simulator.bank import batches
    from counterfoil.simulator.config import configure

    check_output(output, [config])
    settings = configure(config, accounts=num_accounts)
    write(batches(settings, seed=seed), output)
    console.print(f"Wrote {settings.accounts:,} accounts, {settings.start} to {settings.end}, to {output}")
