"""The LSTM-GAN paper: its combined score at five sample sizes (Table 1), and its classifier's gain (Figures 12-14).

The paper's bank data is private, so `ulb_cards` stands in. Readings taken where the text is silent:

- The five sizes are not given. They are `SIZES`.
- The minimum and maximum in equation 30 are those of the paper's four generators, at one size and seed.
- Made frauds are compared with the frauds that the generator learned from.
- The classifier is not named. It is XGBoost, tested on the last 30% of the rows by time.
"""

import numpy as np
import polars as pl
from harness import table

from counterfoil.evaluation.discrepancy import combined
from counterfoil.evaluation.results import Score
from counterfoil.evaluation.run import score
from counterfoil.evaluation.study import Sample, Study
from counterfoil.files.source import load

from .card_frauds import BOOSTERS, by_time, everything, figures, trial
from .card_frauds import FILE as FILE
from .figures import cell
from .steps import Run, kept

BASELINES, PROPOSED = ("gan", "vae"), ("lstm-gan", "lstm-wgan")
GENERATORS = (*BASELINES, *PROPOSED)
OTHERS = ("smote", "chain")
SIZES = (100, 300, 1000, 2000, 3000)
PARTS = {"mmd": ("Squared MMD", ".4f"), "correlation_difference": ("Correlation difference", ".1f")}
MMD_WEIGHT = 0.5
OUTCOMES = ("accuracy", "precision", "recall", "average_precision")


def _distances(run: Run, rows: pl.DataFrame) -> dict[str, Score]:
    (features, fraud), _ = by_time(*everything(run.data))
    real = load(features.filter(fraud), shape="table")
    return score(Sample(Study(real.frame, None, real.schema, 0), rows, "twin"), PARTS)


@kept
def distances(run: Run, method: str, ratio: float, seed: int) -> dict[int, dict[str, Score]]:
    made = trial(run, method, ratio, seed)["made"]
    return {size: _distances(run, made.head(size)) for size in SIZES}


def combined_scores(run: Run) -> str:
    def ranked(seed: int, size: int) -> list[float]:
        found = [distances(run, method, run.ratio, seed)[size] for method in GENERATORS]
        return [own.twin.value for own in combined(*([own[part] for own in found] for part in PARTS), MMD_WEIGHT)]

    scores = np.array([[ranked(seed, size) for size in SIZES] for seed in range(run.seeds)]).T
    return table(
        ["Generator", *(f"{size:,} rows" for size in SIZES)],
        ([f"`{method}`", *(cell(runs, ".2f") for runs in own)] for method, own in zip(GENERATORS, scores, strict=True)),
    )


def unscaled_scores(run: Run) -> str:
    def row(method: str) -> list[str]:
        found = [distances(run, method, run.ratio, seed)[SIZES[-1]] for seed in range(run.seeds)]
        cells = (cell(np.array([own[part].twin.value for own in found]), style) for part, (_, style) in PARTS.items())
        return [f"`{method}`", *cells]

    _, (features, fraud) = by_time(*everything(run.data))
    later = _distances(run, features.filter(fraud))
    yardstick = [
        f"The {fraud.sum()} later real frauds",
        *(cell(later[part].twin, style) for part, (_, style) in PARTS.items()),
    ]
    return table(["Rows", *(title for title, _ in PARTS.values())], [*map(row, GENERATORS + OTHERS), yardstick])


def classifier(run: Run) -> str:
    def row(learner: str, method: str) -> list[str]:
        own, plain = figures(run, method, learner), figures(run, "none", learner)
        gain = "" if method == "none" else cell(own["average_precision"] - plain["average_precision"], "+.3f")
        return [learner, f"`{method}`", *(cell(own[name], _style(name)) for name in OUTCOMES), gain]

    return table(
        ["XGBoost", "Rebalanced by", *map(_title, OUTCOMES), "Its gain on `none`"],
        (row(learner, method) for learner in BOOSTERS for method in ("none", *GENERATORS, *OTHERS)),
    )


def lead_on_baselines(run: Run) -> str:
    def row(learner: str) -> list[str]:
        ours, theirs = ([figures(run, method, learner) for method in side] for side in (PROPOSED, BASELINES))
        leads = {name: np.mean([a[name] - b[name] for a, b in zip(ours, theirs, strict=True)], 0) for name in OUTCOMES}
        return [learner, *(cell(lead, "+" + _style(name)) for name, lead in leads.items())]

    return table(["XGBoost", *map(_title, OUTCOMES)], map(row, BOOSTERS))


def _title(figure: str) -> str:
    return figure.replace("_", " ").capitalize()


def _style(figure: str) -> str:
    return ".4f" if figure == "accuracy" else ".3f"


EXPERIMENTS = {
    "Combined score": combined_scores,
    "Its two parts, unscaled": unscaled_scores,
    "The classifier": classifier,
    "The two LSTM generators less the two baselines": lead_on_baselines,
}
