"""The commands that run a federation of real banks."""

from pathlib import Path
from typing import Annotated, Any

import typer

from counterfoil.cli.display import console
from counterfoil.cli.groups import option
from counterfoil.cli.jobs import with_job_options, with_reading_options
from counterfoil.cli.options import Input
from counterfoil.errors import CounterfoilError

app = typer.Typer()

BANK, COORDINATOR = "For a bank", "For the coordinator"

Hub = Annotated[Path, typer.Argument(metavar="FOLDER", help="The coordinator's folder, from `federate init`.")]
Name: Any = option("--bank", str, "NAME", "Make a bank's folder, key and request to join.", BANK)
Budget: Any = option("--budget", float, "EPSILON", "The most that all jobs together may spend.", BANK)
Delta: Any = option("--budget-delta", float, "D", "The same for delta. 1e-5 if left out.", BANK)
Ledger: Any = option("--privacy-ledger", Path, "FILE", "Spend from a ledger that the bank has, not a new one.", BANK)
PublicSchema: Any = option("--schema", Path, "FILE", "The public schema that the banks agreed on.", COORDINATOR)
Address: Any = option("--address", str, "HOST:PORT", "What the banks dial. 127.0.0.1:8002 if left out.", COORDINATOR)
Requests: Any = option("--admit", list[Path], "REQUEST", "Admit a bank and write its kit. Repeats.", COORDINATOR)
KitFile: Any = option("--kit", Path, "FILE", "The coordinator's answer to the request. Needed the first time.")
Banks: Any = option("--bank", list[str], "NAME", "Train with this bank. Repeats. All if left out.")
MinBanks: Any = option("--min-banks", int, "N", "Go on without lost or refusing banks, if this many are left.")
Wait: Any = option("--wait", float, "SECONDS", "How long to wait for a lost bank or server. 600 if left out.")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Holds this member's keys and state.")],
    bank: Name = None,
    budget: Budget = None,
    budget_delta: Delta = None,
    privacy_ledger: Ledger = None,
    schema: PublicSchema = None,
    address: Address = None,
    admit: Requests = None,
) -> None:
    """Set up a bank (--bank, --budget), or the coordinator and the banks it admits (--schema, --admit)."""
    from counterfoil.api import deployment

    for_a_bank = any(given is not None for given in (bank, budget, budget_delta, privacy_ledger))
    if for_a_bank and (bank is None or schema or address or admit):
        raise CounterfoilError("A bank gives --bank and --budget; the coordinator, --schema, --address and --admit.")
    if for_a_bank:
        deployment.init_bank(folder, bank, budget=budget, budget_delta=budget_delta, privacy_ledger=privacy_ledger)
    else:
        deployment.init_coordinator(folder, schema=schema, address=address, admit=admit or ())


@app.command()
def serve(
    folder: Hub,
    public: Annotated[bool, typer.Option("--public", help="Listen on all interfaces, not on loopback alone.")] = False,
) -> None:
    """Run the coordinator's server until Ctrl-C."""
    from counterfoil.api.deployment import serve_federation

    serve_federation(folder, public=public)


@app.command()
@with_reading_options
def join(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The bank's folder, from `federate init`.")],
    data: Input,
    reading: dict[str, Any],
    kit: KitFile = None,
) -> None:
    """Take part in jobs with a bank's data, within its budget, until Ctrl-C."""
    from counterfoil.api.deployment import join_federation

    join_federation(folder, data, kit=kit, **reading)


@app.command()
@with_job_options
def train(
    folder: Hub,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    terms: dict[str, Any],
    banks: Banks = None,
    min_banks: MinBanks = None,
    wait: Wait = None,
) -> None:
    """Train one detector across the banks. Run it again to finish a job that was interrupted."""
    from counterfoil.api.deployment import train_federated

    train_federated(folder, output, banks=banks, min_banks=min_banks, wait=wait, **terms)
    console.print(f"Wrote {output}")
