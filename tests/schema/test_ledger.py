from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from counterfoil.files.source import load
from counterfoil.schema.ledger import from_ledger, in_file_order, to_ledger

amount, balance = pl.col("amount"), pl.col("balance")


def booked(cents, days, accounts=None):
    """A true ledger, in booking order."""
    frame = pl.DataFrame(
        {
            "account": [7] * len(cents) if accounts is None else accounts,
            "date": [date(2024, 1, 1) + timedelta(days=int(day)) for day in days],
            "amount": np.array(cents) / 100,
        }
    ).sort("account", "date", maintain_order=True)
    return frame.with_columns(balance=(amount.cum_sum().over("account") + 1000).round(2))


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(0)
    cents = np.where(rng.random(600) < 0.2, rng.integers(50_000, 90_000, 600), -rng.integers(500, 30_000, 600))
    return booked(cents, rng.integers(0, 60, 600), rng.integers(1, 7, 600))


def ledger_of(frame, **options):
    source = load(frame, **options)
    return source, to_ledger(source.frame, source.schema)


def cents(column):
    return (column * 100).round().cast(pl.Int64).to_list()


def typed(inward, *outward):
    out = pl.int_range(pl.len()).mod(len(outward)).replace_strict(dict(enumerate(outward)))
    return pl.when(amount > 0).then(pl.lit(inward)).otherwise(out)


def sides(frame, debit=-amount, unused=None):
    both = {
        "Paid out": pl.when(amount < 0).then(debit).otherwise(unused),
        "Paid in": pl.when(amount > 0).then(amount).otherwise(unused),
    }
    return frame.with_columns(**both).drop("amount")


CONVENTIONS = {
    "signed": lambda frame: frame,
    "money out positive": lambda frame: frame.with_columns(-amount),
    "credit and debit words": lambda frame: frame.with_columns(amount.abs(), type=typed("CREDIT", "DEBIT", "FEE")),
    "one letter": lambda frame: frame.with_columns(amount.abs(), sh=typed("H", "S")),
    "two columns": sides,
    "two columns, negative debits": lambda frame: sides(frame, debit=amount),
    "two columns, zeros": lambda frame: sides(frame, unused=0.0),
}


@pytest.mark.parametrize("with_balance", [True, False])
@pytest.mark.parametrize("write", CONVENTIONS.values(), ids=CONVENTIONS)
def test_every_sign_convention_there_and_back(truth, write, with_balance):
    frame = write(truth if with_balance else truth.drop("balance"))
    source, ledger = ledger_of(frame)
    assert ledger.amount.tolist() == cents(truth["amount"])
    assert ledger.breaks == 0
    rows = ledger.rows.drop("amount", "balance", "Paid out", "Paid in", strict=False)
    assert_frame_equal(
        from_ledger(rows, ledger.amount, ledger.balance, ledger.form, source.schema), frame, check_exact=True
    )


def test_balances_show_what_unknown_words_mean(truth):
    inward = pl.when(amount > 700).then(pl.lit("q")).when(amount > 0).then(pl.lit("r"))
    source, ledger = ledger_of(truth.with_columns(amount.abs(), k=inward.otherwise(typed("", "x", "y", "z"))))
    assert source.schema.roles.money_in == ("k", "q|r")
    assert ledger.amount.tolist() == cents(truth["amount"])


def test_a_credit_card_is_not_money_in(truth):
    spending = truth.drop("balance").with_columns(amount.abs(), card_type=typed("credit", "debit"))
    assert (ledger_of(spending)[1].amount < 0).all()


def test_a_balance_that_is_a_debt(truth):
    frame = sides(truth).with_columns(-balance)
    source, ledger = ledger_of(frame)
    assert (ledger.amount.tolist(), ledger.breaks) == (cents(truth["amount"]), 0)
    assert_frame_equal(from_ledger(ledger.rows, ledger.amount, ledger.balance, ledger.form, source.schema), frame)


ORDERS = {
    "by account": lambda frame: frame,
    "by time": lambda frame: frame.sort("date", maintain_order=True),
    "newest first": lambda frame: frame.sort("date", maintain_order=True).reverse(),
    "by account, newest first": lambda frame: frame.reverse().sort("account", maintain_order=True),
}


@pytest.mark.parametrize("arrange", ORDERS.values(), ids=ORDERS)
def test_the_file_order_is_kept(truth, arrange):
    frame = arrange(truth.drop("balance"))
    source, ledger = ledger_of(frame)
    assert_frame_equal(ledger.rows, truth.drop("balance"))
    assert_frame_equal(frame[ledger.order], ledger.rows)
    assert_frame_equal(in_file_order(ledger.rows, ledger.form, source.schema), frame)


def test_booking_order_is_recovered_despite_rounding(truth):
    drift = pl.Series(np.random.default_rng(1).choice([0, 0, 0, 0.1, -0.1], len(truth)))
    _, ledger = ledger_of(truth.with_columns(balance + drift).sample(fraction=1, shuffle=True, seed=0))
    assert ledger.amount.tolist() == cents(truth["amount"])
    assert (ledger.form.tolerance, ledger.breaks) == (20, 0)


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.sampled_from([-200, -100, 0, 100, 200, 355]), st.integers(0, 3)), min_size=1, max_size=25),
    st.randoms(),
)
def test_any_shuffled_ledger_adds_up_again(rows, random):
    """Few different amounts make days that come back to the same balance, where a greedy walk gets stuck."""
    frame = booked(*zip((500, -1), *rows, strict=True))
    positions = random.sample(range(len(frame)), len(frame))
    _, ledger = ledger_of(frame[positions], sign="money-in", amount="amount", balance="balance")
    assert (np.diff(ledger.balance) == ledger.amount[1:]).all()
    assert ledger.breaks == 0


def test_one_long_day():
    frame = booked(np.random.default_rng(0).choice([-500, -100, 100, 500], 20_000), np.zeros(20_000))
    _, ledger = ledger_of(frame.sample(fraction=1, shuffle=True, seed=0), sign="money-in")
    assert (np.diff(ledger.balance) == ledger.amount[1:]).all()


def test_missing_rows_are_counted_not_excused_as_rounding(truth, caplog):
    _, ledger = ledger_of(truth.filter(~pl.int_range(pl.len()).is_in([50, 250, 450])))
    assert (ledger.breaks, ledger.form.tolerance) == (3, 0)
    assert "3 of 597 balances" in caplog.text
    assert "recomputed" in caplog.text


@pytest.mark.parametrize("write", CONVENTIONS.values(), ids=CONVENTIONS)
def test_balances_on_some_rows_only(truth, write):
    at_day_end = pl.when(pl.struct("account", "date").is_last_distinct()).then(balance)
    _, ledger = ledger_of(write(truth).with_columns(at_day_end))
    assert (ledger.balance.tolist(), ledger.breaks) == (cents(truth["balance"]), 0)


def test_rows_with_blanks_are_kept_and_counted(truth, caplog):
    frame = truth.drop("balance")
    frame[5, "date"], frame[200, "amount"], frame[400, "account"] = None, None, None
    _, ledger = ledger_of(frame)
    assert sorted(ledger.order) == list(range(len(frame)))
    assert (ledger.rows["date"][5], ledger.amount[200], ledger.account[-1]) == (frame["date"][4], 0, 6)
    assert all(f"1 of 600 rows have no {what}" in caplog.text for what in ("date", "amount", "account"))


def test_order_and_zone_survive_a_clock_change():
    times = pl.datetime_range(
        datetime(2024, 10, 27), datetime(2024, 10, 27, 4), "30m", time_zone="Europe/Berlin", eager=True
    )
    frame = pl.DataFrame({"account": "A-7", "time": times, "amount": -1.5})
    assert_frame_equal(ledger_of(frame.reverse())[1].rows, frame)


place = pl.int_range(pl.len()).over("account")
BLANKS = {
    "balance at the day's end": pl.when(pl.struct("account", "date").is_last_distinct()).then(balance),
    "balance at the end": pl.when(pl.col("account").is_last_distinct()).then(balance),
    "pending rows": pl.when(place < pl.len().over("account") - 2).then(pl.col("date", "balance")),
}


@pytest.mark.parametrize("arrange", [ORDERS["by account"], ORDERS["by account, newest first"]])
@pytest.mark.parametrize("blanks", BLANKS.values(), ids=BLANKS)
def test_blank_dates_and_balances_come_back(truth, blanks, arrange):
    frame = arrange(truth.with_columns(blanks.name.keep()))
    source, ledger = ledger_of(frame)
    assert not ledger.rows["date"].has_nulls()
    rows = from_ledger(ledger.rows, ledger.amount, ledger.balance, ledger.form, source.schema)
    assert_frame_equal(in_file_order(rows, ledger.form, source.schema), frame)


def test_blank_amounts_come_back_and_scattered_blanks_keep_their_share(truth):
    chance = pl.Series(np.random.default_rng(2).random(len(truth)))
    frame = truth.with_columns(pl.when(chance > 0.05).then(amount).name.keep())
    frame = frame.with_columns(balance=pl.when(chance < 0.7).then(amount.fill_null(0).cum_sum().over("account")))
    source, ledger = ledger_of(frame)
    rows = from_ledger(ledger.rows, ledger.amount, ledger.balance, ledger.form, source.schema)
    assert rows["amount"].equals(frame["amount"])
    assert rows["balance"].null_count() == pytest.approx(frame["balance"].null_count(), abs=3)
