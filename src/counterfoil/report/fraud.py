"""HTML and terminal views of a model card and of a comparison of rebalancers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from counterfoil.report.page import number, render

Results = dict[str, Any]

FIGURES = {
    "average_precision": "Average precision",
    "roc_auc": "ROC AUC",
    "ks": "KS",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "mcc": "MCC",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "missed_rate": "Missed rate",
    "false_alarm_rate": "False alarm rate",
    "mae": "MAE of scores",
    "rmse": "RMSE of scores",
    "r2": "R-squared of scores",
    "mape_of_frauds": "MAPE over frauds",
}
SPLITS = {"time": "by time", "account": "by account", "row": "at random within each class"}


def span(estimate: dict[str, float], sign: str = "") -> str:
    return "{value:{s}.3f} ({low:{s}.3f} to {high:{s}.3f})".format(**estimate, s=sign)


def summary(test: Results) -> list[str]:
    """A test's main figures, in sentences."""
    low, high = test["average_precision_interval"]
    lines = [
        f"Average precision {test['average_precision']:.3f} ({low:.3f} to {high:.3f}), where chance gives "
        f"{number(test['fraud_rate'])}. ROC AUC {test['roc_auc']:.3f}.",
        f"{test['alerts']:,} alerts on {test['rows']:,} rows caught {round(test['recall'] * test['frauds']):,} of "
        f"{test['frauds']:,} frauds.",
    ]
    if test["money_at_stake"]:
        caught, whole = test["money_caught"], test["money_at_stake"]
        lines[-1] += f" Money caught: {caught:,.2f} of {whole:,.2f} ({caught / whole:.0%})."
    if test["precision_at"]:
        lines.append(
            "Precision " + ", ".join(f"at {k}: {value:.2f}" for k, value in test["precision_at"].items()) + "."
        )
    return lines


def curves(rows: list[Results], x: str, y: str) -> dict[str, tuple[list[float], list[float]]]:
    return {row["rebalance"]: (row["curves"][x], row["curves"][y]) for row in rows}


def _print_card(card: Results, console: Console) -> None:
    console.print(f"Trained {card['settings']['detector']} on {card['rows']:,} rows with {card['frauds']:,} frauds.")
    if card["test"]:
        split, part = card["split"], card["split"]["parts"]["test"]
        period = f" from {part['start']} to {part['end']}" if "start" in part else ""
        gap = f", after a gap of {split['gap']}" if split["gap"] else ""
        console.print(f"Tested on rows held out {SPLITS[split['by']]}{period}{gap}:")
        for line in summary(card["test"]):
            console.print(f"  {line}")
    console.print(card["alert_rule"])


def _print_comparison(comparison: Results, console: Console) -> None:
    table = Table(
        "Detector",
        "Rebalancing",
        "Average precision",
        "Gain on none",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
    )
    for row in comparison["results"]:
        gain = "" if row["rebalance"] == "none" else span(row["gain"], "+")
        table.add_row(row["detector"], row["rebalance"], span(row["average_precision"]), gain)
    folds = comparison["folds"]
    console.print(f"{len(folds)} folds, split {SPLITS[folds[0]['by']]}.")
    console.print(table)
    console.print("{answer}. {why}".format(**comparison["verdict"]))


@dataclass(frozen=True)
class View:
    title: str
    template: str
    print_to: Callable[[Results, Console], None]

    def html(self, results: Results) -> str:
        return render(
            self.template,
            title=self.title,
            it=results,
            FIGURES=FIGURES,
            SPLITS=SPLITS,
            span=span,
            summary=summary,
            curves=curves,
        )

    def show(self, results: Results) -> None:
        self.print_to(results, Console(markup=False, highlight=False, emoji=False, soft_wrap=True))


CARD = View("Fraud detector: model card", "fraud_card.html", _print_card)
COMPARISON = View("Does rebalancing help?", "fraud_comparison.html", _print_comparison)
