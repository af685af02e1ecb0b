"""What the default ledger method promises, on the simulated bank. The others promise less."""

import numpy as np
import polars as pl
import pytest

import counterfoil as cf

from .planted import LANDLORD, OUTLIER, SALARY, secrets_in_file, secrets_in_rows

account, time, amount, balance = (pl.col(name) for name in ("account_id", "timestamp", "amount", "balance"))
fraud = pl.col("is_fraud") == 1


@pytest.fixture(scope="module")
def real():
    """A bank in which one client has a salary, a landlord and a payment like nobody else's."""
    bank = cf.simulate(num_accounts=250, end="2024-04-30", seed=1)
    client = bank.filter(pl.col("category") == "rent")["account_id"][0]
    own, kind = account == client, pl.col("category")
    opening = (balance - amount).first().over(account)
    return bank.with_columns(
        balance=opening,
        amount=pl.when(own & (kind == "salary"))
        .then(SALARY)
        .when(own & own.is_first_distinct())
        .then(OUTLIER)
        .otherwise(amount),
        reference=pl.when(own & (kind == "rent")).then(pl.lit(f"RENT {LANDLORD}")).otherwise("reference"),
    ).with_columns((balance + amount.cum_sum().over(account)).round(2))


@pytest.fixture(scope="module")
def model(real):
    return cf.fit(real, method="ledger", seed=0)


@pytest.fixture(scope="module")
def twin(model):
    return model.sample(seed=0)


def test_layout_and_size_are_the_sources(real, twin):
    assert twin.schema == real.schema
    assert twin["account_id"].n_unique() == 250
    assert 0.9 < len(twin) / len(real) < 1.1


def test_it_adds_up_and_time_runs_forward(twin):
    cents = (balance * 100).round().diff().over(account) - (amount * 100).round()
    assert twin.select(cents.abs().max()).item() == 0
    assert twin.select((time.diff().over(account).dt.total_seconds() >= 0).all()).item()


def test_identifiers_are_new_and_of_the_same_shape(real, twin):
    assert twin["transaction_id"].is_unique().all()
    for name in ("account_id", "transaction_id"):
        assert not set(twin[name]) & set(real[name])
        assert twin[name].cast(pl.String).str.len_chars().max() == real[name].cast(pl.String).str.len_chars().max()


def test_one_clients_values_stay_out_of_patterned_references_too(real, model, twin, tmp_path):
    model.save(tmp_path / "bank.cfm")
    assert len(secrets_in_rows(real, "reference")) == 4
    assert not secrets_in_rows(twin, "reference")
    assert not secrets_in_file(tmp_path / "bank.cfm")


def test_accounts_return_to_their_merchants_and_the_long_tail_stays(real, twin):
    def measures(frame):
        shops = frame.filter(pl.col("channel") == "card")
        reach = shops.group_by("reference").agg(account.n_unique())["account_id"]
        return [shops.n_unique(["account_id", "reference"]) / len(shops), (reach < 5).mean(), reach.max() / 250]

    np.testing.assert_allclose(measures(twin), measures(real), rtol=0.25)


def test_a_merchant_keeps_its_category(real, twin):
    known = real.group_by("reference").agg(real=pl.col("category").unique())
    assert twin.join(known, on="reference").select(pl.col("real").list.contains(pl.col("category")).all()).item()


def test_overdrafts_and_hours_keep_their_rates(real, twin):
    assert (twin["balance"] < 0).mean() < 3 * (real["balance"] < 0).mean() + 0.005
    hours = [np.bincount(frame["timestamp"].dt.hour(), minlength=24) / len(frame) for frame in (real, twin)]
    assert np.abs(hours[0] - hours[1]).sum() / 2 < 0.06


def test_fraud_comes_in_quick_episodes_at_its_rate(real, model):
    def measures(frame):
        runs = frame.with_columns(run=fraud.rle_id()).filter(fraud).group_by("run").len()["len"]
        quick = (time - time.shift(2).over(account)).dt.total_minutes() < 30
        return [frame["is_fraud"].mean(), runs.mean(), frame.select(quick.mean()).item()]

    # The real figures rest on about 45 episodes.
    np.testing.assert_allclose(measures(model.sample(num_accounts=750, seed=1)), measures(real), rtol=0.3)


def test_where_gives_whole_accounts_that_contain_fraud(model):
    victims = model.sample(num_accounts=30, where={"is_fraud": 1}, seed=0).group_by(account).agg(pl.len(), fraud.sum())
    assert len(victims) == 30
    assert (victims["is_fraud"] > 0).all()
    assert victims["is_fraud"].sum() < 0.2 * victims["len"].sum()


def test_a_larger_bank_keeps_its_fraud_rate():
    """With this many frauds, trees can learn that a balance above the account's usual one is about to be drained."""
    bank = cf.simulate(num_accounts=1_500, end="2024-03-31", fraud_rate=0.02, seed=0)
    bank = bank.select("account_id", time.dt.date(), "amount", "balance", "category", "is_fraud")
    twin = cf.fit(bank, seed=0).sample(seed=0)
    assert twin["is_fraud"].mean() == pytest.approx(bank["is_fraud"].mean(), rel=0.25)
