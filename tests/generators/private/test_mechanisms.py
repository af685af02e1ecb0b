"""The parts whose answers are known in advance: sensitivities, costs and exact inference."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import counterfoil as cf
from counterfoil.generators.private.budget import MOST_NAMED, Budget, Counts, Units
from counterfoil.generators.private.elimination import Tree, shape_of
from counterfoil.generators.private.marginals import Axis, _Survey
from counterfoil.generators.private.network import Marginal, Network
from counterfoil.generators.private.series import with_series
from counterfoil.generators.private.spelling import read_dates, read_numbers
from counterfoil.privacy.accounting import Gaussian, epsilon_of

LEVELS = [[np.arange(6), np.array([0, 0, 1, 1, 2, 2]), np.array([0, 0, 0, 0, 1, 1])]] * 4


@given(st.integers(0, 10**6), st.integers(1, 400))
@settings(max_examples=30, deadline=None, derandomize=True)
def test_an_account_of_any_size_moves_a_tally_by_at_most_one(seed, rows):
    rng = np.random.default_rng(seed)
    owner = np.concatenate([rng.integers(20, size=200), np.full(rows, 20)])
    cells, weight = rng.integers(rng.integers(1, 90), size=len(owner)), rng.exponential(size=len(owner))
    both, others = Units(1, owner, weight=weight), Units(1, owner[:200], weight=weight[:200])
    assert np.linalg.norm(both.tally(cells, 90) - others.tally(cells[:200], 90)) == pytest.approx(1)
    assert (both.shares.sum() - others.shares.sum()) == pytest.approx(1)
    named = both.tally(cells, 90, MOST_NAMED) - others.tally(cells[:200], 90, MOST_NAMED)
    assert np.count_nonzero(named > 1e-9) <= MOST_NAMED


def test_noise_has_the_deviation_that_was_paid_for():
    budget = Budget(1, 1e-6)
    counts, deviation = budget.count(Units(1), np.zeros(1, int), 40_000, 0.25)
    assert counts.std() == pytest.approx(deviation, rel=0.03)  # the standard error is 0.35%
    assert 0.85 < epsilon_of([Gaussian(deviation, 1, 4)], 1e-6) <= 1


def test_the_budget_cannot_be_overspent():
    budget = Budget(1, 1e-6)
    budget.choose(np.zeros(2), 0.7, spread=1)
    with pytest.raises(RuntimeError):
        budget.count(Units(1), np.zeros(1, int), 1, 0.4)


def test_one_account_cannot_name_a_value_however_often_it_uses_it():
    owner = np.concatenate([np.arange(500), np.full(5_000, 500)])
    values = pl.Series(["common"] * 500 + ["landlord"] * 5_000)
    assert Budget(1, 1e-6).common(Units(501, owner), values, 1)[0].to_list() == ["common"]


def test_an_account_speaks_only_for_the_values_that_it_uses_most():
    cells = np.concatenate([np.arange(50), np.arange(10, 50).repeat(np.arange(1, 41)), [0, 1]])
    owner = np.where(np.arange(len(cells)) < len(cells) - 2, 1, 0)
    assert np.flatnonzero(Units(1, owner).tally(cells, 50, MOST_NAMED)).tolist() == [0, 1, *range(50 - MOST_NAMED, 50)]


def test_series_are_found_within_each_account():
    """Account 0 has a steady monthly payment among others. Those of accounts 1 and 2 only look weekly together."""
    rows = [(0, day, 500.0) for day in (0, 31, 59, 90)] + [(0, 3, 7.0), (0, 44, 9.0)]
    rows += [(1, 0, 5.0), (1, 7, 5.0), (2, 14, 5.0), (2, 21, 5.0), (3, 0, 1.0), (3, 7, 2.0), (3, 14, 3.0)]
    found = with_series(pl.DataFrame(sorted(rows), ["owner", "day", "size"], orient="row").with_columns(key=0))
    assert found["habit"].to_list() == [1, 0, 1, 0, 1, 1, 0, 0, 0, 0, 4, 4, 4]
    assert found["series"].drop_nulls().to_list() == [5] * 4 + [12] * 3


def test_pairs_are_counted_at_every_resolution():
    rng, rows = np.random.default_rng(0), 9_000
    axes = [Axis(rng.integers(6, size=rows), Counts(np.ones(6), 1)) for _ in LEVELS]
    survey = _Survey(axes, [], LEVELS, units := Units(300, rng.integers(300, size=rows)), Budget(1, 1e-6), 1)
    ones = np.hstack([np.eye(own[-1] + 1)[own[axis.cells]] for axis in axes for own in LEVELS[0]])
    column = np.arange(4).repeat(6 + 3 + 2)
    assert survey._exact == pytest.approx((ones.T * units.shares) @ ones * (column[:, None] < column))


def joint_of(scopes, factors):
    cells = np.indices([6] * 4).reshape(4, -1)
    places = [
        np.ravel_multi_index([LEVELS[c][level][cells[c]] for c, level in scope], shape_of(scope, LEVELS))
        for scope in scopes
    ]
    return np.exp(sum(factor[own] for factor, own in zip(factors, places, strict=True))), places


def random_network(seed):
    rng = np.random.default_rng(seed)
    pairs = [tuple((int(c), int(rng.integers(3))) for c in rng.choice(4, 2, replace=False)) for _ in range(seed + 1)]
    scopes = [((column, 0),) for column in range(4)] + pairs
    factors = [rng.normal(size=np.prod(shape_of(scope, LEVELS))) for scope in scopes]
    return Network(levels=LEVELS, scopes=scopes, factors=factors)


@pytest.mark.parametrize("seed", range(8))
def test_marginals_and_draws_agree_with_brute_force(seed):
    network = random_network(seed)
    joint, places = joint_of(network.scopes, network.factors)
    marginals, total = Tree(network.scopes, LEVELS).marginals(network.factors)
    assert total == pytest.approx(np.log(joint.sum()))
    for found, own in zip(marginals, places, strict=True):
        assert found == pytest.approx(np.bincount(own, joint) / joint.sum())
    drawn = network.draw(20_000, {0: np.array([1, 4])}, np.random.default_rng(0))
    joint *= np.isin(np.arange(6**4) // 6**3, [1, 4])
    shares = np.bincount(np.ravel_multi_index(drawn, [6] * 4), minlength=6**4) / 20_000
    assert np.abs(shares - joint / joint.sum()).sum() / 2 < 0.08  # 432 cells and 20,000 draws give about 0.05


def test_exact_marginals_give_back_the_model():
    network = random_network(4)
    joint, places = joint_of(network.scopes, network.factors)
    exact = [
        Marginal(s, np.bincount(own, joint) / joint.sum(), 1e-5) for s, own in zip(network.scopes, places, strict=True)
    ]
    fitted = Network(levels=LEVELS, scopes=[], factors=[]).fitted(exact, 300)
    found = joint_of(fitted.scopes, fitted.factors)[0]
    assert np.abs(found / found.sum() - joint / joint.sum()).sum() < 0.01


def test_cells_are_read_one_by_one():
    text = pl.Series(["$1,234.50", "(12.00)", "7-", "1e-3", "0742", "1,23", "n/a", None, "5 DR"])
    assert read_numbers(text, ".").to_list() == [1234.5, -12, -7, 0.001, None, None, None, None, -5]
    stamps = read_dates(pl.Series(["31/01/2024 12:05 AM", "1/2/2024 13:00:07", "2024-01-31", None]), "%d/%m/%Y")
    assert stamps.dt.to_string("%F %T").to_list() == ["2024-01-31 00:05:00", "2024-02-01 13:00:07", None, None]


def test_more_epsilon_gives_less_error(clients):
    def error(epsilon):
        twin = cf.fit(clients.select("age", "plan", "churn"), epsilon=epsilon).sample(num_rows=len(clients))
        both = pl.concat([clients.select("age", "plan", side=1), twin.select("age", "plan", side=-1)])
        return both.group_by("age", "plan").sum()["side"].abs().sum()

    assert error(30) < error(0.3) / 2
