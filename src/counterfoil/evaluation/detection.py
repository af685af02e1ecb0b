"""Can boosted trees tell the twin from the real data, and by what?"""

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.evaluation.accounts import first_rows, profiles
from counterfoil.evaluation.columns import as_number, as_text, categories, usage
from counterfoil.evaluation.contrast import beside_holdout, estimate, gap_score, largest, under_views
from counterfoil.evaluation.learning import Features, as_matrix, boost, features
from counterfoil.evaluation.results import Score, Unmeasured
from counterfoil.evaluation.study import FOLDS, Sample, pick
from counterfoil.stats.ranking import Ranking

ROWS = 20_000
ROUNDS = 50
CHANCE = 0.5
NOTICEABLE = 0.53  # under this, the trees' choice of columns is noise


def _detect(sides: list[tuple[Features, Array]], what: str) -> Score:
    """Each side is features and folds. Half of the folds are scored by trees that learned from the other half."""
    matrix, fold = np.vstack([as_matrix(found) for found, _ in sides]), np.concatenate([fold for _, fold in sides])
    sizes = [len(fold) for _, fold in sides]
    if min(sizes) < FOLDS:
        raise Unmeasured(f"each file needs at least {FOLDS} {what}")
    is_twin, weights = np.repeat([False, True], sizes), np.repeat(np.mean(sizes) / np.array(sizes), sizes)
    scores, gains = np.zeros(len(matrix)), np.zeros(matrix.shape[1])
    for half in (fold % 2 == 0, fold % 2 == 1):
        booster = boost(matrix[half], is_twin[half], weights[half], ROUNDS, objective="binary:logistic", base_score=0.5)
        scores[~half] = booster.inplace_predict(matrix[~half])
        for feature, gain in booster.get_score(importance_type="total_gain").items():
            gains[int(feature.removeprefix("f"))] += gain
    auc = under_views(Ranking(scores, is_twin).auc, fold)
    telling = (
        dict(zip(sides[0][0], gains / gains.sum(), strict=True))
        if estimate(auc).low > NOTICEABLE and gains.any()
        else {}
    )
    title = f"What gives the {what} away (share of the trees' gain)"
    return gap_score(estimate(auc).clipped(), auc - CHANCE, details_title=title, details=largest(telling))


@beside_holdout
def row_detection(sample: Sample) -> Score:
    chosen = [(side, side.some_rows(ROWS)) for side in (sample.real, sample)]
    return _detect([(features(side, rows), side.fold[rows]) for side, rows in chosen], "rows")


def holdout_detection(holdout: Sample) -> Score:
    """The same, with each category known by how often the two real files together use it.

    The usual codes follow the real file alone. Among very many values, those that happen to be common in it are
    less so in any other sample, and trees would tell even a random holdout by that.
    """
    files, sides = holdout.study.reals, []
    for side in files:
        rows = side.some_rows(ROWS)
        found = features(side, rows)
        for name in categories(side):
            counts = pl.concat(usage(file, name) for file in files).group_by("value").agg(pl.sum("rows"))
            values = as_text(side.frame[name].gather(rows))
            found[name] = as_number(values.replace_strict(counts["value"], counts["rows"], default=None))
        sides.append((found, side.fold[rows]))
    return _detect(sides, "rows")


@beside_holdout
def account_detection(sample: Sample) -> Score:
    sides = []
    for side in (sample.real, sample):
        accounts = pick(np.arange(side.owners), ROWS, side.rng("accounts"))
        found = {part.name: as_number(part) for part in profiles(side)[accounts]}
        sides.append((found, side.fold[first_rows(side)[accounts]]))
    return _detect(sides, "accounts")
