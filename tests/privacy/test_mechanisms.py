import math
import threading

import numpy as np
import polars as pl
import pytest
from scipy import stats

from counterfoil import CounterfoilError
from counterfoil.privacy import accounting, audit, domain, noise
from counterfoil.privacy.accounting import Gaussian
from counterfoil.privacy.ledger import OverBudget, PrivacyLedger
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


@pytest.mark.parametrize(("share_of_noise", "refuted"), [(1.0, False), (0.1, True)])
def test_audits_refute_only_a_mechanism_with_too_little_noise(share_of_noise, refuted):
    deviation = share_of_noise * accounting.gaussian_multiplier(1.0, 1e-6)
    present, absent = (noise.noisy(np.full(10_000, value), deviation) for value in (1.0, 0.0))
    assert (audit.many_runs(present, absent, 1e-6) > 1) == refuted
    included = noise.uniform(4000) < 0.5
    assert (audit.one_run(noise.noisy(included * 1.0, deviation), included, 1e-6) > 1) == refuted


def test_bounds_and_categories_hide_one_accounts_many_rows():
    units = np.concatenate([np.arange(2000), np.full(5000, 2000)])
    values = np.where(units == 2000, 1e9, np.linspace(20, 100, len(units)))
    found = [domain.bounds(values, units, 5.0) for _ in range(9)]
    assert found.count((16.0, 64.0)) >= 5  # noise alone widens one in a hundred
    names = pl.Series(np.where(units == 2000, "landlord", np.where(units % 2, "a", "b")))
    assert list(domain.categories(names, units, 5.0, 1e-9)) == ["a", "b"]
    assert "landlord" in domain.categories(names, None, 5.0, 1e-9)


def test_a_schema_takes_public_bounds_and_categories():
    assert Column(name="c", type="category", categories=[1, True, "x"]).categories == ["1", "true", "x"]
    assert "bounds" not in Column(name="n", type="float").model_dump()
    for wrong in ({"type": "float", "bounds": (2, 1)}, {"type": "category", "bounds": (1, 2)}):
        with pytest.raises(ValueError, match="bounds of 'n'"):
            Column(name="n", **wrong)


def test_the_ledger_survives_restarts_and_refuses_to_overspend(tmp_path):
    path = tmp_path / "bank.ledger"
    PrivacyLedger.with_budget(path, 1.0).spend("twin", 0.7, 1e-6, "account")
    ledger = PrivacyLedger.with_budget(path, 1.0)
    with pytest.raises(OverBudget, match=r"epsilon 0.5, but only 0.3 is left"):
        ledger.spend("twin", 0.5, 1e-6, "account")
    with pytest.raises(OverBudget, match="delta"):
        ledger.spend("twin", 0.1, 1e-4, "account")
    with pytest.raises(OverBudget, match="protects each account"):
        ledger.spend("twin", 0.1, 1e-6, "row")
    with pytest.raises(CounterfoilError, match="above 0"):
        ledger.spend("refund", -0.5, 1e-6, "account")
    ledger.spend("twin", 0.3, 1e-6, "account")
    assert PrivacyLedger(path).summary()["spent"] == {"epsilon": 1.0, "delta": 2e-6}


def test_a_round_is_made_once(tmp_path):
    path = tmp_path / "bank.ledger"
    ledger = PrivacyLedger.with_budget(path, 1.0)
    with pytest.raises(OverBudget, match="not been paid"):
        ledger.release("j", 0, lambda: b"free")
    for _ in range(2):
        ledger.spend("training", 1.0, 1e-6, "row", job="j", terms="ten rounds")
    with pytest.raises(OverBudget, match="other terms"):
        ledger.spend("training", 1.0, 1e-6, "row", job="j", terms="a thousand rounds")
    assert ledger.release("j", 3, lambda: b"first") == b"first"
    assert PrivacyLedger(path).release("j", 3, lambda: b"second") == b"first"
    with pytest.raises(OverBudget, match="twice"):
        ledger.release("j", 2, lambda: b"earlier")
    assert ledger.summary()["jobs"][0]["releases"] == 1


def test_spenders_at_once_share_one_budget(tmp_path):
    path = tmp_path / "bank.ledger"
    PrivacyLedger.with_budget(path, 1.0)
    refusals = []

    def spend():
        try:
            PrivacyLedger(path).spend("twin", 0.25, 1e-7, "row")
        except OverBudget as error:
            refusals.append(error)

    threads = [threading.Thread(target=spend) for _ in range(8)]
    for act in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            act(thread)
    assert len(refusals) == 4


def test_a_missing_or_foreign_file_is_never_a_fresh_budget(tmp_path):
    with pytest.raises(CounterfoilError, match="no privacy ledger"):
        PrivacyLedger(tmp_path / "missing")
    data = tmp_path / "data.csv"
    data.write_text("a,b\n1,2\n" * 100)
    with pytest.raises(CounterfoilError, match="privacy ledger"):
        PrivacyLedger.with_budget(data, 1.0)
    assert data.read_text() == "a,b\n1,2\n" * 100
