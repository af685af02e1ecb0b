"""Lower bounds on epsilon, from attacks. An audit can refute a claimed epsilon, but never prove one."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, expit
from scipy.stats import binom

from counterfoil.arrays import Array

CONFIDENCE = 0.95
THRESHOLDS = 200
GUESSED_SHARES = (0.02, 0.1, 0.5, 1.0)
HIGHEST = 30.0


def many_runs(present: Array, absent: Array, delta: float, confidence: float = CONFIDENCE) -> float:
    """From an attack's scores on independent runs with and without one unit. A high score says present.

    Half of the runs choose the threshold. The others give Clopper-Pearson bounds on the attack's two rates.
    """
    risk = (1 - confidence) / 2
    cuts = np.quantile(np.concatenate([present[::2], absent[::2]]), np.linspace(0, 1, THRESHOLDS))

    def bounds(ins: Array, outs: Array, risk: float) -> Array:
        hits, false = (len(own) - np.searchsorted(np.sort(own), cuts, side="right") for own in (ins, outs))
        tests = (hits, len(ins), false, len(outs)), (len(outs) - false, len(outs), len(ins) - hits, len(ins))
        ratios = [(_at_least(a, n, risk) - delta) / (1 - _at_least(m - b, m, risk)) for a, n, b, m in tests]
        return np.log(np.concatenate(ratios).clip(1))

    best = np.argmax(bounds(present[::2], absent[::2], risk / THRESHOLDS))
    return float(bounds(present[1::2], absent[1::2], risk)[best])


def _at_least(hits: Array, trials: int, risk: float) -> Array:
    return np.where(hits > 0, betaincinv(hits.clip(1), trials - hits + 1, risk), 0.0)


def one_run(scores: Array, included: Array, delta: float, confidence: float = CONFIDENCE) -> float:
    """From canaries that were each included in one run by a fair coin (Steinke, Nasr and Jagielski 2023).

    The attack guesses in for the highest scores and out for the lowest, and several numbers of guesses are tried.
    Canaries must come in an order that says nothing of their coins, since ties go by it.
    """
    ranked, risk = included[np.argsort(scores, kind="stable")], (1 - confidence) / len(GUESSED_SHARES)

    def bound(side: int) -> float:
        right = int(ranked[-side:].sum() + (~ranked[:side]).sum())

        def excess(epsilon: float) -> float:
            short = np.arange(1, right + 1)
            near = np.cumsum(binom.pmf(right - short, 2 * side, expit(epsilon))) / short
            return binom.sf(right - 1, 2 * side, expit(epsilon)) + 2 * len(scores) * delta * near.max(initial=0) - risk

        return 0.0 if excess(0) >= 0 else float(brentq(excess, 0, HIGHEST))

    return max(bound(max(1, math.floor(share * len(scores) / 2))) for share in GUESSED_SHARES)
