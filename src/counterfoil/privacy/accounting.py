"""What noise costs. Neighbouring data sets differ by one unit, added or removed; dp-accounting does the sums."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from scipy.optimize import brentq

from counterfoil.errors import CounterfoilError
from counterfoil.extras import needs

DEFAULT_DELTA = 1e-6
EPSILONS, DELTAS = (0.01, 100.0), (1e-12, 0.01)
RESOLUTION = 1e-3  # of the privacy loss, as a share of epsilon. Rounding is towards the safe side
TOLERANCE = 1e-3  # of a calibrated noise multiplier


class Gaussian(NamedTuple):
    """`count` releases, each of a Poisson sample, with noise of `noise_multiplier` times the L2 sensitivity."""

    noise_multiplier: float
    sampling_rate: float = 1.0
    count: int = 1  # type: ignore[assignment]


def check_budget(epsilon: float, delta: float) -> None:
    for name, value, (low, high) in (("Epsilon", epsilon, EPSILONS), ("Delta", delta, DELTAS)):
        if not low <= value <= high:
            raise CounterfoilError(f"{name} must be between {low:g} and {high:g}, not {value:g}.")


def _library() -> Any:
    with needs("privacy", "Differential privacy"):
        import dp_accounting
    return dp_accounting


def epsilon_of(releases: Sequence[Gaussian], delta: float, about: float = 1.0) -> float:
    """The epsilon of all the releases together, from their privacy loss distribution. `about` is its rough size."""
    dp = _library()
    accountant = dp.pld.PLDAccountant(value_discretization_interval=RESOLUTION * about)
    for release in releases:
        event = dp.GaussianDpEvent(release.noise_multiplier)
        if release.sampling_rate < 1:
            event = dp.PoissonSampledDpEvent(release.sampling_rate, event)
        accountant.compose(event, release.count)
    return float(accountant.get_epsilon(delta))


@cache
def gaussian_multiplier(epsilon: float, delta: float) -> float:
    """The noise multiplier of one release that takes the whole budget. With `z / sqrt(s)`, one takes a share `s`."""
    check_budget(epsilon, delta)
    return float(_library().get_sigma_gaussian(epsilon, delta)) * (1 + 1e-9)


@cache
def calibrate(
    epsilon: float, delta: float, sampling_rate: float, count: int, besides: tuple[Gaussian, ...] = ()
) -> float:
    """The least noise multiplier with which `count` sampled releases, and those `besides`, keep to the budget."""
    if besides and epsilon_of(besides, delta, epsilon) >= epsilon:
        raise CounterfoilError(f"Epsilon {epsilon:g} is used up before training starts.")

    def excess(multiplier: float) -> float:
        return epsilon_of([*besides, Gaussian(multiplier, sampling_rate, count)], delta, epsilon) - epsilon

    # The central limit of sampled Gaussians (Bu et al. 2020) is a close first guess.
    spread = gaussian_multiplier(epsilon, delta) ** 2 * sampling_rate**2 * count
    return _first_within(excess, math.log1p(1 / spread) ** -0.5)


@cache
def rho_for(epsilon: float, delta: float) -> float:
    """The zCDP budget that gives (epsilon, delta). A Gaussian release costs `1 / (2 * noise_multiplier**2)` of it."""
    check_budget(epsilon, delta)
    dp = _library()
    orders = [1 + 1.05**power for power in range(-50, 200)]

    def excess(multiplier: float) -> float:
        accountant = dp.rdp.RdpAccountant(orders).compose(dp.ZCDpEvent(0.5 / multiplier**2))
        return float(accountant.get_epsilon(delta)) - epsilon

    return 0.5 / _first_within(excess, gaussian_multiplier(epsilon, delta)) ** 2


def _first_within(excess: Callable[[float], float], guess: float) -> float:
    """The least multiplier whose excess is not above zero. The one returned has been checked."""
    excess, low, high = cache(excess), guess, guess
    while excess(high) > 0:
        low, high = high, high * 1.25
    while excess(low) <= 0:
        low, high = low / 1.25, low
    found = brentq(excess, low, high, rtol=TOLERANCE)
    while excess(found) > 0:
        found *= 1 + TOLERANCE
    return float(found)
