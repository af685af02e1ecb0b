"""What `tabgpt` and `gpt2` add to the ledger contract: the order of rows, a given first row, and long histories."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import counterfoil as cf

from .planted import (
    LANDLORD,
    MORE_ROLES,
    ROLES,
    account,
    adds_up,
    amount,
    kind,
    planted_ledger,
    runs_forward,
    settled_holds,
    small_ledger,
    time,
)

EPOCHS = {"tabgpt": 4, "gpt2": 6}  # enough for the planted patterns


@pytest.fixture(scope="module", params=EPOCHS)
def model(request, training):
    real = planted_ledger().drop("total", "booked", "entry")
    return cf.fit(real, **ROLES, **MORE_ROLES, **training(request.param, EPOCHS[request.param]))


def test_a_row_follows_from_the_one_before(model):
    assert settled_holds(model.sample(num_accounts=150, end="2023-02-28", seed=0)) > 0.7


class TestFirst:
    def test_every_account_starts_with_it_and_goes_on_from_there(self, model):
        first = {"time": datetime(2031, 7, 4, 9, 30), "kind": "hold", "amount": -1.23, "balance": 50.5, "fee": 0.07}
        twin = model.sample(num_accounts=40, first=first, end="2031-07-31", seed=0)
        assert twin.filter(account.is_first_distinct()).select(*first).unique().rows() == [tuple(first.values())]
        assert (twin.group_by(account).agg(kind.get(1, null_on_oob=True))["kind"] == "settle").mean() > 0.6
        assert adds_up(twin)
        assert runs_forward(twin)

    def test_what_is_left_open_suits_what_is_given(self, model):
        twin = model.sample(num_accounts=20, first={"amount": "-311.11"}, end="2023-01-05", seed=0)
        assert (twin.filter(account.is_first_distinct())["fraud"] == 1).mean() > 0.8

    @pytest.mark.parametrize(
        ("wishes", "message"),
        [
            ({"first": {"amont": 5}}, "no column 'amont'"),
            ({"first": {"amount": "lots"}}, "needs a number"),
            ({"first": {"amount": 1.234}}, "at most 2 decimals"),
            ({"first": {"kind": "rent", "amount": 5}}, "knows no transaction"),
            ({"first": {"text": f"RENT {LANDLORD}"}}, "no such value"),
            ({"first": {"kind": ["rent", "pay"]}}, "one value"),
            ({"first": {"branch": "north"}}, "belongs to the account"),
            ({"first": {"id": "TX1"}}, "--first cannot set"),
            ({"first": {"time": "soon"}}, "--first needs a date"),
            ({"first": {"time": "2023-02-01"}, "start": "2023-03-01"}, "does not fit"),
        ],
    )
    def test_what_cannot_be_is_refused(self, model, wishes, message):
        with pytest.raises(cf.CounterfoilError, match=message):
            model.sample(**wishes)


@pytest.mark.parametrize(("side", "value", "other"), [("debit", 12.5, "credit"), ("credit", 2000.0, "debit")])
def test_first_takes_debit_and_credit_columns(side, value, other):
    sides = small_ledger().with_columns(
        debit=pl.when(amount < 0).then(-amount), credit=pl.when(amount > 0).then(amount)
    )
    roles = ROLES | {"amount": None, "debit": "debit", "credit": "credit"}
    model = cf.fit(sides.drop("amount"), method="tabgpt", max_time=0.001, seed=0, **roles)
    twin = model.sample(num_accounts=3, first={side: value, other: None}, end="2023-01-10", seed=0)
    assert set(twin.filter(account.is_first_distinct()).select(side, other).rows()) == {(value, None)}


def test_a_fit_repeats_and_a_checkpoint_carries_on(tmp_path, caplog):
    def twin(**options):
        return cf.fit(small_ledger(), method="tabgpt", epochs=1, seed=0, **ROLES, **options).sample(
            num_accounts=3, seed=0
        )

    caplog.set_level("INFO")
    assert_frame_equal(twin(checkpoint=tmp_path / "run"), twin(checkpoint=tmp_path / "run"))
    assert "Carrying on after epoch 1" in caplog.text


def test_a_long_account_is_written_in_stretches_that_leave_no_seams(monkeypatch):
    monkeypatch.setattr("counterfoil.generators.sequence.lives.FEWEST_ROWS", 100)
    rng, rows = np.random.default_rng(0), 2_400
    weekdays = np.busday_offset("2023-01-02", np.sort(rng.integers(0, 260, rows)))
    amounts = np.append(5_000, -rng.integers(100, 900, rows - 1) / 100)
    statement = pl.DataFrame({"time": weekdays, "amount": amounts, "balance": (amounts.cumsum() + 90_000).round(2)})
    model = cf.fit(statement, shape="ledger", method="tabgpt", max_time=0.001, seed=0, **ROLES | {"account": None})
    twin = model.sample(seed=0, end="2023-06-30", first={"amount": -1.23}).with_columns(account=0)
    assert len(twin) == pytest.approx(rows / 2, rel=0.15)
    assert twin.group_by(time.dt.month()).len()["len"].is_between(120, 280).sum() == 6
    assert twin["amount"][0] == -1.23
    assert (twin["amount"] == -1.23).sum() < 5  # the later stretches do not start with it
    assert adds_up(twin)
    assert runs_forward(twin)


def test_frauds_at_ever_new_parties_stay_within_their_kinds(bank):
    real = bank.filter(pl.col("timestamp").dt.month() <= 2).select(
        "account_id", "timestamp", "amount", "reference", "channel", "is_fraud"
    )
    twin = cf.fit(real, method="tabgpt", kind=["channel"], max_time=0.001, seed=0).sample(seed=0).filter(is_fraud=1)
    assert len(twin) > 20
    assert set(twin["channel"]) <= set(real.filter(is_fraud=1)["channel"]) < set(real["channel"])
