"""The last round: noisy counts by score band, which undo the bias of clipping and place the alert threshold."""

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from counterfoil.arrays import Array
from counterfoil.federated.holdings import Holdings
from counterfoil.federated.messages import Request
from counterfoil.fraud.alerts import AlertRule
from counterfoil.privacy.noise import noisy

BANDS = np.arange(-12.0, 9.0, 1.5)  # their middles, in log odds
REPLY_SIZE = 2 * len(BANDS)
SLOPES, SLOPE_DOUBT, INTERCEPT_DOUBT = (0.3, 3.0), 0.25, 1.5
BAND_ERROR = 0.1  # of a band's frauds, from taking all its rows to be at its middle
THRESHOLDS = (0.05, 0.45)


def answer(holdings: Holdings, request: Request, noise_multiplier: float) -> Array:
    """At a bank: the genuine rows and the frauds in each band."""
    assert request.model is not None
    band = np.searchsorted((BANDS[1:] + BANDS[:-1]) / 2, request.model.margins(holdings.codes(request.bins)))
    amounts = [~holdings.fraud * _genuine_weights(request.reach)[band], holdings.fraud * 1.0]
    totals = holdings.clipped_totals(band, len(BANDS), amounts, request.reach)
    return noisy(totals.ravel(), noise_multiplier * request.reach)


def _genuine_weights(reach: float) -> Array:
    """An account's many safe rows count for little, or clipping would shrink its few frauds along with them."""
    return np.exp(BANDS + 1).clip(reach**-4, 1)


def settle(values: Array, deviation: float, reach: float) -> tuple[tuple[float, float], AlertRule]:
    """A slope and an intercept for the log odds, which stay near 1 and 0 where the noise hides the counts."""
    weights, (genuine, frauds) = _genuine_weights(reach), values.reshape(2, -1)
    genuine = genuine / weights

    def misfit(line: Array) -> Array:
        chance = expit(line[0] * BANDS + line[1])
        noise = np.hypot(deviation * np.hypot(1 - chance, chance / weights), BAND_ERROR * frauds * (1 - chance))
        doubts = [(line[0] - 1) / SLOPE_DOUBT, line[1] / INTERCEPT_DOUBT]
        return np.append((frauds * (1 - chance) - genuine * chance) / noise, doubts)

    slope, intercept = least_squares(misfit, [1.0, 0.0], bounds=([SLOPES[0], -np.inf], [SLOPES[1], np.inf])).x
    rows = (genuine + frauds)[::-1]
    alerts, caught = np.cumsum(rows), np.cumsum(rows * expit(slope * BANDS + intercept)[::-1])
    # For calibrated scores, F1 is highest at a threshold of half that F1 (Lipton et al. 2014).
    threshold = np.clip((caught / np.maximum(alerts + caught[-1], 2 * deviation)).max(), *THRESHOLDS)
    return (float(slope), float(intercept)), AlertRule(threshold=float(threshold), why="that gives about the best F1")
