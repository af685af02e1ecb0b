"""The commands that train one detector across banks."""

from pathlib import Path
from typing import Annotated, Any

import typer

from counterfoil.cli import deploy
from counterfoil.cli.display import console
from counterfoil.cli.fraud import Budget, Json, MissCost, ReviewCost
from counterfoil.cli.groups import option
from counterfoil.cli.jobs import with_job_options, with_reading_options
from counterfoil.cli.options import Input, place_argument, with_data_options
from counterfoil.cli.results import STDOUT, check_outputs, present
from counterfoil.files.place import Place

app = typer.Typer()
federate = typer.Typer(no_args_is_help=True, help="Train one fraud detector across banks, with differential privacy.")
app.add_typer(federate, name="federate")

Page = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the report as HTML.")]
Federated = Annotated[Path, typer.Argument(metavar="MODEL", help="A model from `federate train`.")]
Own = Annotated[Place, place_argument("The bank's own labelled rows.")]
Banks: Any = option("--banks", int, "N", "Share a single file out among this many. 4 if left out.")
By: Any = option("--by", str, "COL", "Share it out in this column's order, so that the banks differ.")
Save: Any = option("--save", Path, "MODEL", "Write the federated model, for `fraud score`.")
Total: Any = option("--budget", float, "EPSILON", "Start the ledger with this total, or change its total.")
TotalDelta: Any = option("--budget-delta", float, "D", "The total delta. 1e-5 for a new ledger if left out.")


@federate.command()
@with_job_options
@with_data_options
def simulate(
    data: Annotated[list[Place], place_argument("One file for each bank, or a single one to share out.", "DATA...")],
    options: dict[str, Any],
    terms: dict[str, Any],
    output: Page = None,
    json: Json = None,
    save: Save = None,
    banks: Banks = None,
    uneven: Annotated[bool, typer.Option("--uneven", help="Make the banks very different in size.")] = False,
    by: By = None,
    quick: Annotated[bool, typer.Option("--quick", help="Skip the other epsilons and the bad bank.")] = False,
) -> None:
    """Run a federation in this process, and report what each bank would gain."""
    written = check_outputs([output, json, save], [*data, options.get("schema")])
    from counterfoil.api.federation import simulate_federation

    report = simulate_federation(data, banks=banks, uneven=uneven, by=by, quick=quick, **terms, **options)
    if save:
        report.detector.save(save)
    present(report, output, json, written)


@federate.command()
@with_data_options
def schema(
    data: Input,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The JSON file to write.")],
    options: dict[str, Any],
) -> None:
    """Draft the public schema that the banks agree on: names, types, roles and the label's two values."""
    from counterfoil.api.federation import draft_public_schema

    draft_public_schema(data, output, **options)
    console.print(f"Wrote {output}")


@federate.command()
@with_reading_options
def check(
    data: Own,
    schema: Annotated[Path, typer.Option(metavar="FILE", help="The public schema.")],
    reading: dict[str, Any],
) -> None:
    """Check a bank's data against the public schema. Nothing is released or spent."""
    from counterfoil.api.federation import check_schema

    doubts = check_schema(data, schema, **reading)
    console.print(f"{data.name} fits {schema.name}{', apart from the above' * bool(doubts)}.")


@federate.command()
def ledger(
    path: Annotated[Path, typer.Argument(metavar="LEDGER", help="The ledger's file, or a bank's folder.")],
    budget: Total = None,
    budget_delta: TotalDelta = None,
    json: Json = None,
) -> None:
    """Show a bank's privacy budget and what has been spent from it."""
    from json import dumps

    from counterfoil.privacy.ledger import PrivacyLedger, ledger_file
    from counterfoil.report.federation import LEDGER
    from counterfoil.report.page import write_text

    check_outputs([json], [ledger_file(path)])
    if budget is None and budget_delta is not None:
        budget = PrivacyLedger(path).summary()["budget"]["epsilon"]
    opened = PrivacyLedger(path) if budget is None else PrivacyLedger.with_budget(path, budget, budget_delta)
    summary = opened.summary()
    if json == STDOUT:
        return print(dumps(summary, indent=2))
    LEDGER.show(summary)
    if json:
        write_text(dumps(summary, indent=2) + "\n", json)


@federate.command()
@with_reading_options
def compare(
    model: Federated,
    data: Own,
    test: Annotated[Place, place_argument("Labelled rows that no model was trained on, such as later ones.", "TEST")],
    reading: dict[str, Any],
    output: Page = None,
    json: Json = None,
) -> None:
    """Test the federated model against the bank's own, and the two combined. Nothing is released or spent."""
    written = check_outputs([output, json], [model, data, test])
    from counterfoil.api.federation import compare_federated

    present(compare_federated(model, data, test, **reading), output, json, written)


@federate.command()
@with_reading_options
def combine(
    model: Federated,
    data: Own,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    reading: dict[str, Any],
    alert_budget: Budget = None,
    review_cost: ReviewCost = None,
    miss_cost: MissCost = None,
) -> None:
    """Join the federated detector and the bank's own in one vote. The result is confidential, and stays at the bank."""
    check_outputs([output], [model, data])
    from counterfoil.api.federation import combine_federated

    alerts = {"alert_budget": alert_budget, "review_cost": review_cost, "miss_cost": miss_cost}
    combined = combine_federated(model, data, **alerts, **reading)
    combined.save(output)
    console.print(f"{combined.detector_.rule}\nWrote {output}")


federate.add_typer(deploy.app)
