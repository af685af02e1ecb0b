import numpy as np
import pytest
from scipy.stats import binom

from counterfoil.trees.boosting import Training, folds_of
from counterfoil.trees.conditional import Conditional, Given

ROWS, TRIALS = 12_000, 15


def fitted(bins, given, **training):
    folds = folds_of(np.arange(len(bins)), np.random.default_rng(0))
    return Conditional.fit(bins, given, Training(folds, eagerness=1, **training))


def at(level, count):
    return Given(np.array([np.full(count, level), np.arange(count) % 50], np.uint8))


@pytest.fixture(scope="module")
def binomial():
    """Bins are binomial with a chance of (level + 1) / 5; the second feature is noise."""
    rng = np.random.default_rng(0)
    features = np.array([rng.integers(4, size=ROWS), rng.integers(50, size=ROWS)], np.uint8)
    return fitted(rng.binomial(TRIALS, (features[0] + 1) / 5), Given(features))


@pytest.mark.parametrize("level", range(4))
def test_draws_follow_the_planted_distribution(binomial, level):
    drawn = np.bincount(binomial.draw(at(level, 20_000), np.random.default_rng(1)), minlength=TRIALS + 1) / 20_000
    # 3,000 training rows at this level leave a total variation of about 0.025.
    assert np.abs(drawn - binom.pmf(np.arange(TRIALS + 1), TRIALS, (level + 1) / 5)).sum() / 2 < 0.05


def test_chances_add_up_and_match_the_draws(binomial):
    given = at(1, 5000)
    chances = np.array([binomial.chance_of(np.full(5000, bin_), given) for bin_ in range(TRIALS + 1)])
    np.testing.assert_allclose(chances.sum(axis=0), 1, atol=1e-6)
    drawn = np.bincount(binomial.draw(given, np.random.default_rng(2)), minlength=TRIALS + 1) / 5000
    np.testing.assert_allclose(drawn, chances.mean(axis=1), atol=0.015)


def test_bounds_are_kept(binomial):
    low = np.arange(2000) % 12
    drawn = binomial.draw(Given(at(0, 2000).features, low=low, high=low + 2), np.random.default_rng(3))
    assert ((drawn >= low) & (drawn <= low + 2)).all()


def test_noise_is_not_learned_by_heart():
    rng = np.random.default_rng(0)
    given, bins = Given(rng.integers(256, size=(8, 2000), dtype=np.uint8)), rng.integers(16, size=2000)
    assert fitted(bins, given).chance_of(bins, given).mean() < 1.3 / 16


def test_a_context_that_fixes_the_bin_is_followed():
    rng = np.random.default_rng(0)
    context, lookup = rng.integers(100, size=6000), rng.permutation(100)
    given = Given(context[None].astype(np.uint8))
    assert (fitted(lookup[context], given, contexts=[0]).draw(given, rng) == lookup[context]).mean() > 0.99


def test_a_rare_class_keeps_its_own_relation():
    rng = np.random.default_rng(0)
    level, rare = rng.integers(20, size=ROWS), np.arange(ROWS) < 150
    bins = np.where(rare, 19 - level, level) + rng.integers(2, size=ROWS)
    given = Given(np.array([level, rare], np.uint8))
    drawn = fitted(bins, given, rare=1).draw(given, rng)
    assert np.corrcoef(drawn[rare], level[rare])[0, 1] < -0.8
    assert np.corrcoef(drawn[~rare], level[~rare])[0, 1] > 0.98


def test_past_the_deadline_the_marginal_is_still_there():
    bins = np.arange(900) % 3
    given = Given(bins[None].astype(np.uint8))
    drawn = fitted(bins, given, deadline=0).draw(given, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(drawn), 300, atol=2)
    assert (drawn == bins).mean() < 0.45
