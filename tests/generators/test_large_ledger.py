"""Ledgers past the size that is learned whole. The sizes are scaled down, so that a small bank counts as large."""

import logging

import numpy as np
import polars as pl
import pytest

import counterfoil as cf
from counterfoil.api import large
from counterfoil.prepare import thinning
from counterfoil.prepare.thinning import Thinning
from counterfoil.schema.model import Roles

ACCOUNTS, LENGTH, SAMPLED = 1_500, 40, 6_000
account, fraud = pl.col("account"), pl.col("is_fraud") == 1
ROLES = {"account": "account", "time": "date", "amount": "amount", "balance": "balance", "label": "is_fraud"}


def bank(victims, seed=0):
    """Each victim has two frauds in a row, which are large and made abroad."""
    rng, rows = np.random.default_rng(seed), ACCOUNTS * LENGTH
    onsets = rng.choice(ACCOUNTS, victims, replace=False) * LENGTH + rng.integers(5, LENGTH - 2, victims)
    is_fraud = np.isin(np.arange(rows), [onsets, onsets + 1])
    cents = np.where(is_fraud, rng.integers(50_000, 90_000, rows), rng.integers(100, 9_000, rows))
    frame = pl.DataFrame(
        {
            "transaction_id": 1_000_000 + 3 * np.arange(rows),
            "account": 10_000 + 7 * (np.arange(rows) // LENGTH),
            "date": np.datetime64("2024-01-01") + np.sort(rng.integers(0, 200, (ACCOUNTS, LENGTH))).ravel(),
            "channel": np.where(is_fraud, "abroad", rng.choice(["card", "online"], rows)),
            "amount": -cents,
            "is_fraud": is_fraud.astype(int),
        }
    )
    frame = frame.with_columns(balance=1_000_000 + pl.col("amount").cum_sum().over(account))
    return frame.with_columns((pl.col("amount", "balance") / 100).round(2))


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    for module in (thinning, large):
        monkeypatch.setattr(module, "MOST_ROWS", 2 * SAMPLED)
    for name in ("SAMPLED_ROWS", "ALWAYS_LEARNED_ROWS"):
        monkeypatch.setattr(thinning, name, SAMPLED)


@pytest.mark.parametrize(("victims", "whole"), [(150, True), (1_200, False)])
def test_every_fraud_is_kept_beside_whole_accounts_within_the_budget(victims, whole):
    real = bank(victims).sample(fraction=1, shuffle=True, seed=0)
    parts = list(real.iter_slices(7_000))
    plan = Thinning.plan(lambda names: parts, Roles(**ROLES), SAMPLED, real["is_fraud"], np.random.default_rng(0))
    kept = pl.concat(part.filter(plan.keeps(part)) for part in parts)
    sampled = plan.is_sampled(kept)
    assert (plan.rows, plan.accounts, plan.frauds.in_all) == (len(real), ACCOUNTS, 2 * victims)
    assert kept["is_fraud"].sum() == 2 * victims
    assert sampled.sum() == SAMPLED
    assert set(kept.filter(sampled).group_by(account).len()["len"]) == {LENGTH}
    assert (set(kept.filter(~sampled).group_by(account).len()["len"]) == {LENGTH}) == whole
    assert whole or 1.5 * SAMPLED < (~sampled).sum() < 2.5 * SAMPLED


@pytest.mark.parametrize(("victims", "name"), [(150, "bank.parquet"), (1_200, "bank.csv"), (150, None)])
def test_the_twin_has_the_size_and_the_frauds_of_the_whole(victims, name, tmp_path, caplog):
    real = bank(victims)
    if name:
        cf.write(real, tmp_path / name)
    with caplog.at_level(logging.INFO):
        twin = cf.fit(tmp_path / name if name else real, seed=0, **ROLES).sample(seed=0)
    assert f"150 of 1,500 accounts, drawn at random and whole, and from all {2 * victims:,} frauds" in caplog.text
    assert "balances are not" not in caplog.text
    assert twin["account"].n_unique() == ACCOUNTS
    assert len(twin) == pytest.approx(len(real), rel=0.05)
    # With no correction for the accounts that were left out, there would be several times as many.
    assert twin["is_fraud"].sum() == pytest.approx(2 * victims, rel=0.3)
    assert twin.select(((pl.col("channel") == "abroad") == fraud).mean()).item() > 0.995
    assert twin.filter(fraud)["amount"].median() == pytest.approx(-700, rel=0.1)
    for column in ("account", "transaction_id"):
        assert not set(twin[column]) & set(real[column])


def test_a_kind_of_fraud_outside_the_random_part_is_learned():
    real = bank(150)
    plan = Thinning.plan(lambda names: [real], Roles(**ROLES), SAMPLED, None, np.random.default_rng(0))
    real = real.with_columns(
        channel=pl.when(fraud & ~pl.Series(plan.is_sampled(real))).then(pl.lit("atm")).otherwise("channel")
    )
    twin = cf.fit(real, seed=0, **ROLES).sample(seed=0)
    assert (twin.filter(fraud)["channel"] == "atm").mean() > 0.7
