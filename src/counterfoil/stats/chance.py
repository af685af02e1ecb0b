"""Could chance explain a difference? Rows of one owner are not independent, and every test here allows for that."""

import numpy as np
from scipy.special import betainc, stdtr

from counterfoil.arrays import Array
from counterfoil.stats.intervals import Estimate, jackknife_error, wilson


def share(hits: Array, owners: Array) -> Estimate:
    """The share of hits, with Wilson's interval for the number of independent trials that the rows are worth."""
    effect = _design_effect(hits, owners)
    return wilson(hits.sum() / effect, len(hits) / effect)


def chance_of_excess(values: Array, owners: Array, control: Array, control_owners: Array) -> float:
    """The one-sided p-value of `values` having a higher mean than `control`. All values are at least zero.

    If the two groups are alike, their joint total is shared out between them in proportion to their sizes.
    That is a binomial test, once the total is counted in lumps as large as the variation between owners.
    """
    pooled = np.concatenate([values, control]).astype(float)
    if not len(values) or not len(control) or np.ptp(pooled) == 0:
        return 1.0
    if values.dtype == bool and pooled.mean() > 0.5:
        return chance_of_excess(~control, control_owners, ~values, owners)  # count whatever is rarer
    lump = _lump(pooled, np.concatenate([owners, control_owners + owners.max() + 1]))
    return _binomial_tail(values, control, lump)


def chance_of_more_hits(hits: Array, control: Array, control_owners: Array) -> float:
    """The same for hits, judging by the control alone how they bunch.

    A few accounts that are copied whole would otherwise count as only a few trials, and excuse themselves.
    The control is given half weight, since real rows that match each other are both counted.
    """
    return _binomial_tail(hits, control, _design_effect(control, control_owners), control_weight=0.5)


def chance_above_zero(value: float, without_each: Array) -> float:
    """The one-sided p-value of a statistic, from what it is with each group of the data left out in turn."""
    error = jackknife_error(without_each)
    return float(stdtr(len(without_each) - 1, -value / error)) if error else float(value <= 0)


def _binomial_tail(values: Array, control: Array, lump: float, control_weight: float = 1) -> float:
    if not values.any():
        return 1.0
    expected_share = len(values) / (len(values) + control_weight * len(control))
    return float(betainc(values.sum() / lump, control_weight * control.sum() / lump + 1, expected_share))


def _lump(values: Array, owners: Array) -> float:
    """The variance of the total, over the total."""
    surprises = np.bincount(owners, values - values.mean())
    return max(float((surprises**2).sum() / values.sum()), 1e-9)


def _design_effect(hits: Array, owners: Array) -> float:
    if hits.all() or not hits.any():
        return 1.0
    return max(1.0, _lump(hits.astype(float), owners) / (1 - hits.mean()))
