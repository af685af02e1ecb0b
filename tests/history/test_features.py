from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterfoil.errors import CounterfoilError
from counterfoil.history import features, live
from counterfoil.history.features import DAY, FRAUD
from counterfoil.history.live import LivePast
from counterfoil.history.marks import History
from counterfoil.history.merge import features_of
from counterfoil.schema.model import Roles

ROLES = Roles(
    account="account", time="time", amount="amount", party="party", label="fraud", positive="1", kind=["kind"]
)
HISTORY = History(roles=ROLES, keys=["id"], delay=7 * DAY, time_unit=1)
START = datetime(2024, 1, 1)
SCHEMA = {"time": pl.Datetime, "account": str, "party": str, "kind": str, "amount": float, "fraud": int}

ROW = st.tuples(
    st.one_of(st.integers(0, 20), st.floats(0, 250)),
    st.sampled_from("ab"),
    st.sampled_from(["x", "y", None]),
    st.sampled_from(["card", "cash"]),
    st.one_of(st.none(), st.floats(-1e4, 1e4)),
    st.sampled_from([0, 1, None]),
)
ROWS = st.lists(ROW, min_size=2, max_size=30).map(lambda rows: sorted(rows, key=lambda row: row[0]))
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def ledger(rows):
    return pl.DataFrame([(START + timedelta(days=day), *rest) for day, *rest in rows], SCHEMA, orient="row")


def matrix(rows, past=None):
    return np.column_stack(list(features_of(HISTORY, rows, past).values()))


def one_at_a_time(past, rows):
    return np.array([np.concatenate(list(past.features(row, True).values())) for row in rows.iter_slices(1)])


def test_features_of_a_small_ledger_are_those_worked_out_on_paper():
    rows = ledger(
        [
            (0, "a", "x", "card", -9.0, 0),
            (1, "b", "y", "card", -50.0, 0),
            (2, "b", "y", "card", -60.0, 1),
            (3, "b", "y", "card", -70.0, 1),
            (11, "a", "x", "card", 500.0, 0),
            (11.5, "a", "x", "card", -29.0, 0),
            (12, "a", "y", "card", -100.0, 0),
        ]
    )
    last = {name: values[-1] for name, values in features_of(HISTORY, rows).items()}
    assert last["account velocity: rows in 1d"] == 2
    assert last["account velocity: rows in 30d"] == 3
    assert last["time since the account's last row: seconds"] == DAY / 2
    assert last["amount against habit: times the mean"] == 100 / ((9 + 29) / 2 + 1)  # money in has its own habit
    assert last["account's use of this party: rows in 90d"] == 0
    assert last["known fraud of the party: rate in 30d"] == 2 / (3 + 1)
    assert last["known fraud of the party: length of the run"] == 2
    assert last["known fraud of the party: seconds since the run began"] == 10 * DAY
    assert last["known fraud of the party: log size of the last"] == pytest.approx(np.log(71), abs=0.05)
    assert last["known fraud of the account: rate in 30d"] == 0


@quick
@given(ROWS, ROWS, st.integers(1, 29))
def test_changing_the_future_never_changes_a_feature(rows, future, cut):
    kept = rows[:cut]
    changed = kept + [(kept[-1][0] + day, *rest) for day, *rest in future]
    np.testing.assert_array_equal(matrix(ledger(changed))[: len(kept)], matrix(ledger(rows))[: len(kept)])


@quick
@given(ROWS, st.sampled_from([0, 1, None]))
def test_a_label_younger_than_the_delay_changes_nothing(rows, label):
    changed = [(*row[:-1], label) if row[0] >= rows[-1][0] - 7 else row for row in rows]
    np.testing.assert_array_equal(matrix(ledger(changed)), matrix(ledger(rows)))


@quick
@given(ROWS, st.integers(1, 29), st.integers(0, 29))
def test_rows_in_both_files_count_once(rows, first, overlap):
    whole = ledger(rows).with_row_index("id")
    first = min(first, len(rows) - 1)
    past = whole[: first + overlap]
    np.testing.assert_array_equal(matrix(whole[first:], past), matrix(whole)[first:])
    np.testing.assert_array_equal(matrix(whole[first:].drop("fraud"), whole), matrix(whole)[first:])


@quick
@given(ROWS, st.integers(0, 29))
def test_live_features_equal_batch_features(rows, first):
    whole, first = ledger(rows), min(first, len(rows) - 1)
    np.testing.assert_array_equal(one_at_a_time(LivePast(HISTORY, whole[:first]), whole[first:]), matrix(whole)[first:])


def test_live_and_batch_agree_past_the_cap_on_labels(monkeypatch):
    for module in (features, live):
        monkeypatch.setattr(module, "MOST_LABELS", 3)
    whole = ledger([(day, "ab"[day % 2], "x", "card", -1.0 - day, int(day % 5 < 2)) for day in range(30)])
    np.testing.assert_array_equal(one_at_a_time(LivePast(HISTORY, whole[:5]), whole[5:]), matrix(whole)[5:])


def test_blocks_change_nothing(bank, monkeypatch):
    rows = bank[:3000].select(
        time="timestamp", account="account_id", party="reference", kind="channel", amount="amount", fraud="is_fraud"
    )
    whole = matrix(rows[2000:], rows)
    monkeypatch.setattr(features, "BLOCK_ROWS", 200)
    np.testing.assert_array_equal(matrix(rows[2000:], rows), whole)


def test_a_late_label_counts_as_if_it_had_been_in_the_file():
    whole = ledger([(day, "a", "x", "card", -10.0, int(day == 2)) for day in (0, 2, 12)])
    past = LivePast(HISTORY, whole[:1])
    past.features(whole[1].drop("fraud"), remember=True)
    before = np.concatenate(list(past.features(whole[2], remember=False).values()))
    past.label(whole[1], FRAUD)
    assert not np.array_equal(before, matrix(whole)[2], equal_nan=True)
    np.testing.assert_array_equal(one_at_a_time(past, whole[2]), matrix(whole)[2:])
    with pytest.raises(CounterfoilError, match="not in the scorer's history"):
        past.label(whole[1].with_columns(amount=3.0), FRAUD)


def test_an_undated_row_of_a_single_statement_is_nobodys_past():
    history = HISTORY.model_copy(update={"roles": ROLES.model_copy(update={"account": None})})
    rows = ledger([(day, "a", "x", "card", -5.0, 0) for day in range(4)])
    rows[1, "time"] = None
    assert features_of(history, rows)["account velocity: rows in 30d"].tolist() == [0, 0, 1, 2]


def test_two_equal_payments_are_not_one():
    twice = ledger([(1, "a", "x", "card", -5.0, 0)] * 2)
    assert features_of(HISTORY, twice, twice[:1])["account velocity: rows in 1d"].tolist() == [0, 1]


def test_a_file_that_runs_newest_first_gives_the_same_features():
    rows = ledger([(day // 3, "a", "x", "card", -1.0 - day, 0) for day in range(12)])
    np.testing.assert_array_equal(matrix(rows.reverse())[::-1], matrix(rows))


def test_a_row_with_no_time_or_account_has_no_past_and_is_nobodys_past():
    rows = ledger([(day, "a", "x", "card", -5.0, 0) for day in range(5)])
    rows[1, "time"], rows[2, "account"], rows[3, "account"] = None, None, None
    assert features_of(HISTORY, rows)["account velocity: rows in 30d"].tolist() == [0, 0, 0, 0, 1]
