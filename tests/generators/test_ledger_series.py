"""Planted recurring series are found, and come back in the twin."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import counterfoil as cf

ROLES = {"account": "account", "time": "date", "amount": "amount", "balance": "balance", "party": "text"}
DAYS = pl.date_range(date(2022, 1, 1), date(2023, 12, 31), eager=True)
day, text, amount = pl.col("date"), pl.col("text"), pl.col("amount")


def last_workday(month_end):
    return month_end - timedelta(days=max(month_end.weekday() - 4, 0))


def planted_account(number, rng):
    pay, rent, firsts = int(rng.integers(2000, 3000)), int(rng.integers(500, 900)), DAYS.filter(DAYS.dt.day() == 1)
    rows = [(last_workday(end), "SALARY", pay * 1.05 if end.year > 2022 else pay) for end in firsts.dt.month_end()]
    rows += [(first, "RENT", -rent) for first in firsts]
    rows += [(first + timedelta(14), "POWER", -rng.uniform(60, 120)) for first in firsts]
    rows += [(first + timedelta(9), "WATER", -75) for first in firsts[::3]]
    rows += [(first + timedelta(19), "INSURANCE", -311) for first in firsts[2::12]]
    rows += [(monday, "GYM", -8) for monday in DAYS.filter(DAYS.dt.weekday() == 1)]
    rows += [(friday, "CLEANER", -45) for friday in DAYS.filter(DAYS.dt.weekday() == 5)[number % 2 :: 2]]
    if number % 2:
        rows += [
            (first + timedelta(4), "MAGAZINE", -6.99) for first in firsts[rng.integers(8) :][: rng.integers(5, 12)]
        ]
    workdays = DAYS.filter(DAYS.dt.weekday() < 6)
    spend = (pay - rent - 250) * 24 / 60
    rows += [(workdays[int(i)], "SHOP", -rng.uniform(0.2, 1.8) * spend) for i in rng.integers(len(workdays), size=60)]
    frame = pl.DataFrame([(a, b, round(float(c), 2)) for a, b, c in rows], ["date", "text", "amount"], orient="row")
    opening = int(rng.integers(9000, 12000))
    return frame.sort("date").with_columns(
        account=pl.lit(10_000 + number), balance=(amount.cum_sum() + opening).round(2)
    )


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    return cf.fit(pl.concat(planted_account(number, rng) for number in range(80)), seed=0, **ROLES)


@pytest.fixture(scope="module")
def twin(model):
    return model.sample(seed=0)


def series(twin, name, *measures):
    return twin.filter(text == name).group_by("account").agg(pl.len(), *measures)


def test_one_rent_a_month_on_the_first_with_the_same_amount(twin):
    rents = series(twin, "RENT", amount.n_unique(), (day.dt.day() == 1).all())
    assert len(rents.filter(pl.col("len") == 24, amount == 1, day)) >= 0.95 * 80


def test_pay_comes_on_the_last_workday_and_is_raised_in_january(twin):
    pay = twin.filter(text == "SALARY")
    assert (
        np.mean([when == last_workday(end) for when, end in zip(pay["date"], pay["date"].dt.month_end(), strict=True)])
        > 0.98
    )
    raises = series(pay, "SALARY", amount.last() / amount.first())["amount"]
    assert ((raises - 1.05).abs() < 0.005).mean() > 0.8


@pytest.mark.parametrize(
    ("name", "gaps"), [("GYM", [7]), ("CLEANER", [14]), ("WATER", [90, 91, 92]), ("INSURANCE", [365])]
)
def test_other_cadences_are_kept(twin, name, gaps):
    found = twin.filter(text == name).select(day.diff().over("account").dt.total_days()).drop_nulls()["date"]
    assert len(found) >= 0.9 * 80 * (730 // gaps[-1] - 1)
    assert found.is_in(gaps).mean() > 0.95


def test_a_varying_bill_varies_around_its_level(twin):
    bills = twin.filter(text == "POWER")
    assert (bills["date"].dt.day() == 15).mean() > 0.98
    assert series(bills, "POWER", amount.n_unique())["amount"].median() >= 22
    assert bills["amount"].is_between(-140, -50).mean() > 0.9


def test_subscriptions_start_and_stop(twin):
    runs = series(twin, "MAGAZINE", day.min())
    assert 25 <= len(runs) <= 55
    assert 5 <= runs["len"].median() <= 12
    assert runs["date"].n_unique() > 4


def test_days_without_business_stay_so(twin):
    assert twin.filter(text == "SHOP")["date"].dt.weekday().max() == 5


def test_habits_go_on_without_drift_past_the_training_period(model):
    later = model.sample(num_accounts=40, end="2027-12-31", seed=1)
    years = later.group_by(day.dt.year()).agg(
        rents=(text == "RENT").sum(), shops=(text == "SHOP").sum(), power=amount.filter(text == "POWER").median()
    )
    assert sorted(years["date"]) == list(range(2022, 2028))
    assert years["rents"].is_between(0.93 * 480, 1.05 * 480).all()
    assert years["shops"].is_between(0.85 * 1200, 1.15 * 1200).all()
    assert years["power"].is_between(-105, -75).all()


def test_size_and_dates_are_as_asked(model):
    twin = model.sample(num_accounts=7, start="2030-03-15", end=date(2030, 6, 12), seed=0)
    assert twin["account"].n_unique() == 7
    assert date(2030, 3, 15) <= twin["date"].min() < twin["date"].max() <= date(2030, 6, 12)
    assert set(twin.filter(text == "RENT")["date"]) == {date(2030, month, 1) for month in (4, 5, 6)}
    assert len(model.sample(num_rows=1234, seed=0)) == 1234
