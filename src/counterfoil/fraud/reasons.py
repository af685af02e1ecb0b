"""Why a row scored high: how far its log odds fall when one column, or one theme of its history, is made ordinary."""

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.fraud.bins import BLANK, Bins
from counterfoil.fraud.inputs import Inputs
from counterfoil.fraud.metrics import log_odds
from counterfoil.fraud.scorer import Scorer
from counterfoil.history.features import theme

MOST_REASONS = 3
LEAST_SHARE = 0.15  # of the strongest reason
MOST_CELLS = 20_000_000
NO_SINGLE_REASON = "no single feature"


def themes(scorer: Scorer, inputs: Inputs) -> dict[str, list[int]]:
    """The places of the features that belong to each column or theme."""
    found: dict[str, list[int]] = {}
    own = inputs.own_features
    for place, column in enumerate(scorer.coder.bins):
        found.setdefault(column.name if column.name in own else theme(column.name), []).append(place)
    return found


def effects(scorer: Scorer, groups: list[list[int]], codes: Array) -> Array:
    """(rows, groups)"""
    typical = np.array([column.typical for column in scorer.coder.bins], np.uint8)
    hidden = np.zeros((len(groups) + 1, 1, len(typical)), bool)
    for index, places in enumerate(groups):
        hidden[index, 0, places] = True
    step, found = max(1, MOST_CELLS // hidden.size), [np.zeros((0, len(groups)))]
    for start in range(0, len(codes), step):
        variants = np.where(hidden, typical, codes[start : start + step, : len(typical)])
        odds = log_odds(scorer(scorer.coder.flagged(variants.reshape(-1, len(typical))))).reshape(len(hidden), -1)
        found.append((odds[-1] - odds[:-1]).T)
    return np.concatenate(found)


def reasons(scorer: Scorer, inputs: Inputs, codes: Array) -> pl.Series:
    """For each row, its strongest reasons in words."""
    groups = themes(scorer, inputs)
    effect = effects(scorer, list(groups.values()), codes)
    strongest = np.argsort(-effect, axis=1, kind="stable")[:, :MOST_REASONS]
    size = np.take_along_axis(effect, strongest, axis=1)
    counts = (size > LEAST_SHARE * size[:, :1].clip(0)).sum(axis=1)
    named = list(groups.items())

    def words(group: int, row: Array) -> str:
        name, (place, *_) = named[group]
        column = scorer.coder.bins[place]
        return f"{name} is {state(column, int(row[place]))}" if column.name == name and not column.hashed else name

    texts = (
        "; ".join(words(group, row) for group in best[:count]) or NO_SINGLE_REASON
        for row, best, count in zip(codes, strongest.tolist(), counts.tolist(), strict=True)
    )
    return pl.Series(list(texts), dtype=pl.String)


def state(column: Bins, code: int) -> str:
    if code == BLANK:
        return "blank"
    if column.categories is not None:
        return "rare or new" if code == column.other else column.categories[code - (code > column.other)]
    assert column.edges is not None
    if not len(column.edges):
        return "given"
    if code and (code > column.typical or code == len(column.edges)):
        return f"at least {column.edges[code - 1]:.10g}"
    return f"under {column.edges[code]:.10g}"
