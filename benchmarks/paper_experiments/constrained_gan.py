"""The constrained-GAN paper: nine classifiers and three encodings at four class ratios, and enrichment.

The data, the 13 features and the sizes are the paper's. Readings taken where the text is silent:

- "10k : 1k" is 10,000 negatives and 1,000 positives. Each seed draws the test and training rows anew, at random.
- The classifiers have the settings of Counterfoil's `ensemble-best` detector, and call a row positive at a chance
  over a half. The "linear regression" is ridge regression on the label.
- The weights of the vote (equation 12) are not given. They are equal.
- Enrichment is compared with 4,000 real positives beside both 4,000 and 10,000 negatives.
"""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from harness import table
from scipy import sparse
from scipy.special import expit

import counterfoil as cf
from counterfoil.arrays import Array
from counterfoil.fraud.bins import Rows
from counterfoil.fraud.classifiers import DETECTORS, Encoding, fit_classifier

from .figures import Figures, cell, measured, stacked
from .steps import Run, kept

FILE = "tables/bank_marketing.csv.gz"
FEATURES = (1, 2, 3, 4, 6, 7, 8, 9, 10, 12, 14, 15, 16)  # columns, counted from 1
TEST = (800, 200)  # negatives and positives, as below
RATIOS = {"1:1": (4000, 4000), "10:1": (10_000, 1000), "20:1": (20_000, 1000), "30:1": (30_000, 1000)}
TO_ENRICH = (10_000, 4000)
ENRICHERS = ("constrained-gan", "gan", "smote", "oversample", "chain")
ENCODERS = {"hybrid": cf.HybridEncoder, "one-hot": cf.OneHotEncoder, "integer": cf.IntegerEncoder}
FOUR, NINE = DETECTORS["ensemble"].candidates, DETECTORS["ensemble-best"].candidates
VOTE = "vote of four"
VOTES = {VOTE: FOUR, "vote of nine": NINE}

Part = tuple[pl.DataFrame, Array]  # features, and which rows are positive


@cache
def everything(data: Path) -> Part:
    rows = pl.read_csv(data / FILE, separator=";", infer_schema_length=None)
    return rows[:, [column - 1 for column in FEATURES]], (rows["y"] == "yes").to_numpy()


def draw(whole: Part, sizes: tuple[int, int], seed: int) -> tuple[Part, Part]:
    """Training rows of these sizes, and test rows, which depend on the seed alone."""
    (features, positive), rng = whole, np.random.default_rng(seed)
    sides = [rng.permutation(np.flatnonzero(positive == side)) for side in (False, True)]
    test = np.concatenate([side[:count] for side, count in zip(sides, TEST, strict=True)])
    train = np.concatenate([side[held:][:count] for side, held, count in zip(sides, TEST, sizes, strict=True)])
    train = rng.permutation(train)
    return (features[train], positive[train]), (features[test], positive[test])


def classify(train: Part, test: Part, encoding: str, names: tuple[str, ...], seed: int) -> dict[str, Figures]:
    """The figures of each classifier, and of each vote that they can make."""
    encoder = ENCODERS[encoding]().fit(train[0])
    tables = (encoder.transform(features) for features, _ in (train, test))
    seen, unseen = (own.toarray() if sparse.issparse(own) else own for own in tables)
    rows = Rows(seen, train[1], np.ones(len(seen)))
    chances = {
        name: expit(fit_classifier(name, Encoding(None, []), rows, seed, None, None).margins(unseen)) for name in names
    }
    chances |= {
        vote: np.mean([chances[name] for name in voters], axis=0)
        for vote, voters in VOTES.items()
        if set(voters) <= set(names)
    }
    return {name: measured(test[1], chance, rounds=0) for name, chance in chances.items()}


@kept
def grid_trial(run: Run, negatives: int, positives: int, encoding: str, seed: int) -> dict[str, Figures]:
    return classify(*draw(everything(run.data), (negatives, positives), seed), encoding, NINE, seed)


@kept
def enriched_trial(run: Run, method: str, seed: int) -> Figures:
    real, test = draw(everything(run.data), TO_ENRICH, seed)
    return classify(cf.Rebalancer(method, seed=seed).fit_resample(*real), test, "hybrid", FOUR, seed)[VOTE]


def grid(run: Run, ratio: str, encoding: str, name: str) -> Figures:
    return stacked([grid_trial(run, *RATIOS[ratio], encoding, seed)[name] for seed in range(run.seeds)])


def classifiers(run: Run) -> str:
    def row(name: str) -> list[str]:
        found = [grid(run, ratio, "hybrid", name) for ratio in RATIOS]
        ranking = (cell(own["average_precision"]) for own in (found[0], found[-1]))
        return [name, *(cell(own["recall"], ".2f") for own in found), *ranking]

    header = ["Classifier", *(f"Recall, {ratio}" for ratio in RATIOS), "Average precision, 1:1", "The same, 30:1"]
    return table(header, map(row, [*NINE, *VOTES]))


def encodings(run: Run) -> str:
    def rows(figure: str, names: tuple[str, ...], title: str) -> list[list[str]]:
        def runs(ratio: str, encoding: str) -> Array:
            return np.mean([grid(run, ratio, encoding, name)[figure] for name in names], axis=0)

        leads = [
            ["", f"hybrid less {other}", *(cell(runs(own, "hybrid") - runs(own, other), "+.3f") for own in RATIOS)]
            for other in list(ENCODERS)[1:]
        ]
        return [[title, "hybrid", *(cell(runs(ratio, "hybrid")) for ratio in RATIOS)], *leads]

    return table(
        ["Figure", "Encoding", *RATIOS],
        [
            *rows("recall", (VOTE,), "Recall of the vote of four"),
            *rows("recall", NINE, "Recall, mean of the nine"),
            *rows("average_precision", NINE, "Average precision, mean of the nine"),
        ],
    )


def enrichment(run: Run) -> str:
    found = {
        name: stacked([enriched_trial(run, name, seed) for seed in range(run.seeds)]) for name in ("none", *ENRICHERS)
    }
    plain, shown = found.pop("none"), {"recall": "Recall", "f1": "F1", "average_precision": "Average precision"}

    def row(title: str, own: Figures) -> list[str]:
        gains = ("" if own is plain else cell(own[name] - plain[name], "+.3f") for name in shown)
        return [
            title,
            *(text for pair in zip((cell(own[name]) for name in shown), gains, strict=True) for text in pair),
        ]

    return table(
        ["Training rows", *(text for title in shown.values() for text in (title, "Gain"))],
        [
            row("4,000 positives, 10,000 negatives", plain),
            row("4,000 of each", grid(run, "1:1", "hybrid", VOTE)),
            *(row(f"10,000 of each, by `{name}`", own) for name, own in found.items()),
        ],
    )


EXPERIMENTS = {"Nine classifiers": classifiers, "Three encodings": encodings, "Enrichment": enrichment}
