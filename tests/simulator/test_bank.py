import os
import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score

import counterfoil as cf

DAY = pl.col("timestamp").dt.date()
CENTS = (pl.col("amount") * 100).round().cast(pl.Int64)


def assert_sound(ledger, accounts, start, end):
    assert ledger["account_id"].n_unique() == accounts
    assert ledger["transaction_id"].is_unique().all()
    assert sum(ledger.null_count().row(0)) == 0
    assert ledger.select(DAY.is_between(start, end).all()).item()
    assert ledger.equals(ledger.sort("account_id", "timestamp", maintain_order=True))
    step = (pl.col("balance") * 100).round().cast(pl.Int64).diff().over("account_id")
    assert ledger.select((step == CENTS).all() & (CENTS != 0).all()).item()
    assert all(round(value, 2) == value for value in ledger["amount"].head(2000))


def test_a_large_bank_adds_up_across_its_blocks():
    assert_sound(cf.simulate(num_accounts=1000, seed=0), 1000, date(2024, 1, 1), date(2024, 12, 31))


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    accounts=st.integers(1, 12),
    start=st.dates(date(1950, 1, 1), date(2100, 1, 1)),
    days=st.integers(0, 800),
    fraud_rate=st.sampled_from([0, 0.01, 0.5]),
    seed=st.integers(0, 2**64),
)
def test_any_size_and_period_adds_up(accounts, start, days, fraud_rate, seed):
    end = start + timedelta(days)
    ledger = cf.simulate(num_accounts=accounts, start=start, end=end, fraud_rate=fraud_rate, seed=seed)
    assert_sound(ledger, accounts, start, end)


@pytest.mark.parametrize("locale", ["en_GB", "it_IT", "ja_JP"])
def test_a_seed_repeats_in_another_process_with_other_cores(locale):
    code = (
        f"import counterfoil as cf; print(cf.simulate(num_accounts=1000, locale='{locale}', seed=3).hash_rows().sum())"
    )
    environment = os.environ | {"PYTHONHASHSEED": "1", "LOKY_MAX_CPU_COUNT": "1", "POLARS_MAX_THREADS": "1"}
    there = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, check=True).stdout
    assert int(there) == cf.simulate(num_accounts=1000, locale=locale, seed=3).hash_rows().sum()


def test_other_seeds_and_no_seed_differ():
    assert len({cf.simulate(num_accounts=2, seed=seed).write_csv() for seed in (0, 1, None, None)}) == 4


def test_rent_is_the_same_each_month_to_a_landlord_of_ones_own(bank):
    rents = bank.filter(category="rent").group_by("reference")
    habits = rents.agg(pl.col("account_id", "amount").n_unique(), days=DAY.dt.day().n_unique(), times=pl.len())
    assert len(habits) > 75
    assert habits.drop("reference").unique().rows() == [(1, 1, 1, 12)]


def test_pay_keeps_to_business_days_and_its_cadence(bank):
    pay = bank.filter(category="salary")
    assert pay["timestamp"].dt.weekday().max() == 5
    assert set(pay.group_by("account_id").len()["len"]) == {12, 26, 52}
    # 31 March 2024 was a Sunday and 31 August a Saturday.
    paid_on = [
        set(pay.filter(day == DAY)["account_id"]) for day in (date(2024, 1, 31), date(2024, 3, 29), date(2024, 8, 30))
    ]
    assert len(paid_on[0]) > 30
    assert paid_on[0] <= paid_on[1] & paid_on[2]


def test_monthly_pay_rises_once_a_year(bank):
    monthly = bank.filter(category="salary").filter(pl.len().over("account_id") == 12)
    changes = monthly.group_by("account_id").agg(up=(CENTS.diff() > 0).sum(), down=(CENTS.diff() < 0).sum())
    assert changes["down"].max() == 0
    assert changes["up"].max() == 1
    assert changes["up"].mean() > 0.8


def test_bills_have_their_own_cadence_and_season(bank):
    def bills(trade):
        return bank.filter(pl.col("reference").str.contains(f" {trade} REF " + r"\d{8}$"))

    for trade, times in {"MOBILE": 12, "WATER": 4, "INSURANCE": 1}.items():
        assert bills(trade).group_by("reference").len()["len"].median() == times
    energy = dict(bills("ENERGY").group_by(DAY.dt.month()).agg(pl.col("amount").mean()).rows())
    assert energy[1] / energy[7] == pytest.approx(1.35 / 0.65, rel=0.1)


def test_amounts_and_references_are_spelt_as_in_life(bank):
    def share(category, test):
        return bank.filter(category=category).select(test.mean()).item()

    assert share("cash", CENTS % 1000 == 0) == 1
    assert share("subscription", -CENTS % 100 == 99) == 1
    assert share("clothing", -CENTS % 100 == 99) == pytest.approx(0.7, abs=0.04)
    assert share("groceries", -CENTS % 100 == 99) < 0.02
    assert share("transfer", pl.col("reference").str.contains(r"^INV-2024-\d{4} ")) == pytest.approx(0.2, abs=0.04)


def test_some_shops_are_shared_some_are_rare_and_clients_are_loyal(bank):
    groceries = bank.filter(category="groceries")
    clients = groceries.group_by("reference").agg(pl.col("account_id").n_unique())["account_id"]
    assert clients.max() > 100
    assert (clients < 5).sum() > 30
    top_share = pl.col("reference").unique_counts().max() / pl.len()
    assert (
        groceries.group_by("account_id").agg(top_share)["reference"].mean() > 1.5 * groceries.select(top_share).item()
    )


def test_a_fee_follows_each_overdrawn_month_and_no_other(bank):
    month = DAY.dt.month()
    overdrawn = bank.filter(pl.col("balance") < 0, month < 12).select("account_id", month + 1).unique()
    assert set(overdrawn.rows()) == set(bank.filter(category="fee").select("account_id", month).rows())
    assert 0.002 < (bank["balance"] < 0).mean() < 0.05


def test_balances_do_not_drift_over_decades():
    ledger = cf.simulate(num_accounts=20, start="2000-01-01", end="2029-12-31", seed=0)
    typical = dict(ledger.group_by(DAY.dt.year()).agg(pl.col("balance").median()).rows())
    assert 0.5 < typical[2029] / typical[2000] < 2


@pytest.mark.parametrize("rate", [0, 0.008, 0.1])
def test_the_fraud_rate_is_the_one_asked_for(rate):
    assert cf.simulate(num_accounts=100, fraud_rate=rate, seed=0)["is_fraud"].mean() == pytest.approx(rate, rel=0.1)


def test_fraud_shows_in_an_accounts_history_but_in_no_one_column():
    ledger = cf.simulate(num_accounts=300, seed=0)
    codes = pl.col("category", "channel", "reference").rank("dense")
    columns = ledger.select(codes, "transaction_id", "amount", "balance", pl.col("timestamp").dt.hour())
    gap = [
        pl.col("timestamp").diff(back).over("account_id").dt.total_seconds().alias(f"{back} back") for back in (1, 2, 3)
    ]
    history = ledger.select(*gap, visits=pl.int_range(pl.len()).over("account_id", "reference"))
    label, train = ledger["is_fraud"].to_numpy(), ledger["account_id"].to_numpy() % 2 == 0

    def precision(frame):
        features = frame.to_numpy().astype(np.float64)
        model = HistGradientBoostingClassifier(max_iter=40, l2_regularization=5, random_state=0)
        scores = model.fit(features[train], label[train]).predict_proba(features[~train])[:, 1]
        return average_precision_score(label[~train], scores)

    assert max(precision(columns.select(name)) for name in columns.columns) < 0.1
    assert 0.5 < precision(columns.hstack(history)) < 0.95
