import math

import numpy as np
import pytest
from scipy import stats

from counterfoil import CounterfoilError
from counterfoil.privacy import accounting, noise
from counterfoil.privacy.accounting import Gaussian
from counterfoil.schema.model import Column

# Privacy noise has no seed, so each statistical check is set to fail by chance less than once in a million runs.
RARE = 1e-7


def test_noise_is_gaussian_with_the_stated_deviation_and_ignores_seeds():
    draws = []
    for _ in range(2):
        np.random.seed(0)  # noqa: NPY002
        draws.append(noise.noisy(np.full(100_000, 7.0), 3.0))
    assert stats.kstest(draws[0], stats.norm(7, 3).cdf).pvalue > RARE
    assert abs(np.corrcoef(draws)[0, 1]) < 0.02


def test_low_bits_do_not_tell_what_the_noise_was_added_to():
    for value in (0.0, 1e-9, 1 / 3):
        assert not (noise.noisy(np.full(1000, value), 1.0) % 2.0**-noise.GRID_BITS).any()


def test_each_unit_is_sampled_by_its_own_coin():
    taken = np.zeros((20_000, 7), bool)
    for row in taken:
        row[noise.poisson_sample(7, 0.3)] = True
    assert np.abs(taken.mean(axis=0) - 0.3).max() < 0.02
    assert np.abs(np.corrcoef(taken.T) - np.eye(7)).max() < 0.045
    assert noise.poisson_sample(0, 0.3).size == 0


def test_the_exponential_mechanism_has_its_odds():
    wins = sum(noise.choose(np.array([0.0, 2.0]), 1.0) for _ in range(5000))
    assert stats.binomtest(wins, 5000, 1 / (1 + math.exp(-1))).pvalue > RARE


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("release", [Gaussian(1.0, 0.01, 1000), Gaussian(4.0, 0.05, 300), Gaussian(1.0, 0.05, 120)])
def test_epsilon_agrees_with_opacus(release):
    oracle = pytest.importorskip("opacus.accountants").PRVAccountant()
    oracle.history = [tuple(release)]
    assert accounting.epsilon_of([release], 1e-5) == pytest.approx(oracle.get_epsilon(1e-5), rel=0.02)


@pytest.mark.parametrize("epsilon", [0.05, 1.0, 8.0])
def test_calibration_uses_the_budget_and_no_more(epsilon):
    besides = (Gaussian(accounting.gaussian_multiplier(epsilon, 1e-6) / 0.1**0.5),)
    multiplier = accounting.calibrate(epsilon, 1e-6, 0.05, 200, besides)
    spent = accounting.epsilon_of([*besides, Gaussian(multiplier, 0.05, 200)], 1e-6, epsilon)
    assert 0.98 * epsilon < spent <= epsilon


def test_zcdp_is_a_little_looser_than_the_exact_gaussian():
    exact = 0.5 / accounting.gaussian_multiplier(1.0, 1e-6) ** 2
    assert 0.8 * exact < accounting.rho_for(1.0, 1e-6) < exact


@pytest.mark.parametrize(("epsilon", "delta"), [(0, 1e-6), (math.nan, 1e-6), (math.inf, 1e-6), (1, 0), (1, 0.5)])
def test_meaningless_budgets_are_refused(epsilon, delta):
    with pytest.raises(CounterfoilError, match="must be between"):
        accounting.gaussian_multiplier(epsilon, delta)


def test_a_schema_takes_public_bounds_and_categories():
    assert Column(name="c", type="category", categories=[1, True, "x"]).categories == ["1", "true", "x"]
    assert "bounds" not in Column(name="n", type="float").model_dump()
    for wrong in ({"type": "float", "bounds": (2, 1)}, {"type": "category", "bounds": (1, 2)}):
        with pytest.raises(ValueError, match="bounds of 'n'"):
            Column(name="n", **wrong)
