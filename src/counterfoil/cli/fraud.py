"""The commands that rebalance data and that train, use and compare fraud detectors."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from counterfoil.cli.display import console
from counterfoil.cli.groups import option, with_group
from counterfoil.cli.options import Output, place_argument, place_option, with_data_options
from counterfoil.cli.results import check_outputs, present
from counterfoil.cli.twins import Scheduler
from counterfoil.errors import CounterfoilError
from counterfoil.files.place import Place

if TYPE_CHECKING:
    from counterfoil.files.source import Options

app = typer.Typer()
fraud = typer.Typer(no_args_is_help=True, help="Train, use and compare fraud detectors.")
app.add_typer(fraud, name="fraud")

DETECTORS = "xgboost, logistic, ensemble or ensemble-best"
REBALANCERS = "smote, oversample, undersample, weights, none, or a generator such as chain"
ALERTS, PREPARING = "Alerts (for the best F1 if left out)", "Preparing features"


Data = Annotated[Place, place_argument("Rows with a label. A blank label is not yet known.")]
Json: Any = option("--json", Path, "FILE", "Write the results as JSON; - is stdout.")
Budget: Any = option(
    "--alert-budget", str, "SHARE", "The share of rows that may be alerts, such as 1% or 0.01.", ALERTS
)
ReviewCost: Any = option("--review-cost", float, "COST", "What it costs to look into an alert.", ALERTS)
MissCost: Any = option("--miss-cost", float, "COST", "What a missed fraud costs. Its amount if left out.", ALERTS)
REBALANCING = {
    "ratio": option("--ratio", float, "R", "Minority rows over majority rows after rebalancing. 1 if left out."),
    "epochs": option(
        "--epochs", int, "N", "Train a neural rebalancer this long. If left out, until nothing is gained."
    ),
    "device": option(
        "--device", str, "cpu|cuda", "Where a neural method trains. If left out, on a GPU if there is one."
    ),
    "seed": option("--seed", int, None, "The same seed gives the same result. 0 if left out."),
}
CHOICES = {
    "detector": option("--detector", str, "NAME", f"{DETECTORS}. The first if left out."),
    "rebalance": option("--rebalance", str, "NAME", f"{REBALANCERS}. none if left out."),
}
SETTINGS = REBALANCING | {
    "device": option("--device", str, "cpu|cuda", "Where XGBoost and a neural rebalancer train."),
    "label_delay": option(
        "--label-delay", str, "7d", "How long a label takes to be known. 7d for a ledger if left out."
    ),
    "time_unit": option(
        "--time-unit", str, "1s", "One step of a time that is a plain number. Turns on history features."
    ),
    "alert_budget": Budget,
    "review_cost": ReviewCost,
    "miss_cost": MissCost,
    "encoder": option("--encoder", str, "hybrid|one-hot|integer", "How categories and numbers are encoded.", PREPARING),
    "impute": option("--impute", str, "median|mean|drop", "What to do with blanks.", PREPARING),
    "flag_outliers": option("--flag-outliers", bool, None, "Add a K-means outlier flag.", PREPARING),
    "drop_uninformative": option(
        "--drop-uninformative", bool, None, "Drop features with no link to the label.", PREPARING
    ),
}


@app.command()
@with_data_options
@with_group(REBALANCING, "settings")
def rebalance(
    data: Data,
    output: Output,
    options: "Options",
    settings: dict[str, Any],
    method: Annotated[str | None, typer.Option(metavar="NAME", help=f"{REBALANCERS}. The first if left out.")] = None,
) -> None:
    """Even out a label's classes. Real rows stay as they are, and the column `synthetic` marks made ones."""
    from counterfoil.api import rebalancing

    rebalancing.rebalance(data, output, method=method, **settings, **options)
    console.print(f"Wrote {output}")


@fraud.command()
@with_data_options
@with_group(CHOICES | SETTINGS, "settings")
def train(
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    options: "Options",
    settings: dict[str, Any],
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the model card as HTML.")] = None,
    json: Json = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a detector, test it on rows that it has not seen, and save it."""
    written = check_outputs([output, report, json], [data, options.get("schema")])
    from counterfoil.api.detectors import ROLE_NAMES, FraudDetector

    given: Any = dict(options)
    roles = {name: given.pop(name) for name in ROLE_NAMES if name in given}
    model = FraudDetector(**settings, **roles, reading=given).fit(data, scheduler=scheduler)
    model.save(output)
    present(model.card_, report, json, written)


@fraud.command()
@with_data_options
def score(
    model: Annotated[Path, typer.Argument(help="A model file from `fraud train`.")],
    data: Annotated[Place, place_argument("The rows to score. They need no label.")],
    output: Output,
    options: "Options",
    history: Annotated[
        Place | None,
        place_option("Earlier rows, with the labels known so far. DATA itself if it holds them."),
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Add fraud_score, fraud_alert and fraud_reasons to each row, in the order of the input."""
    from counterfoil.api.detectors import ROLE_NAMES, load_detector
    from counterfoil.files.write import check_data_output

    check_data_output(output, [model, data, history])
    detector = load_detector(model)
    own = detector.get_params()
    if changed := [name for name, value in options.items() if name in ROLE_NAMES and value != own[name]]:
        raise CounterfoilError(f"Roles are set when a detector is trained. Leave out: {', '.join(changed)}.")
    detector.set_params(reading=options)
    detector.write_scores(data, output, history=history, scheduler=scheduler)
    console.print(f"Wrote {output}")


@fraud.command()
@with_data_options
@with_group(SETTINGS, "settings")
def compare(
    data: Data,
    options: "Options",
    settings: dict[str, Any],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the report as one HTML file.")] = None,
    json: Json = None,
    detectors: Annotated[
        list[str] | None,
        typer.Option("--detector", metavar="NAME", help=f"{DETECTORS}. Repeats. The first two if left out."),
    ] = None,
    methods: Annotated[
        list[str] | None,
        typer.Option("--method", metavar="NAME", help=f"{REBALANCERS}. Repeats. All those if left out."),
    ] = None,
) -> None:
    """Test rebalancing methods and detectors on the same folds, and say whether to rebalance."""
    written = check_outputs([output, json], [data, options.get("schema")])
    from counterfoil.api.fraud_reports import compare_rebalancers

    comparison = compare_rebalancers(data, rebalancers=methods, detectors=detectors, **settings, **options)
    present(comparison, output, json, written)
