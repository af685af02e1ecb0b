"""Large samples, made small: many blocks, and rows that wait on disk."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import counterfoil as cf
from counterfoil.generators.base import window_for
from counterfoil.generators.contract import Blocks
from counterfoil.generators.drawing import accounts, ledger, rows, table, time_order
from counterfoil.generators.drawing.sampler import Batch, Outlet
from counterfoil.generators.request import Request
from counterfoil.parallel import Threads
from counterfoil.prepare.book import Window

ROLES = {"account": "account", "time": "date", "amount": "amount", "balance": "balance"}
c = pl.col


def real_ledger(by_account, newest_first):
    """Weekdays only. The account numbers are in no order, and the row identifiers ascend as the file has them."""
    rng, count = np.random.default_rng(0), 600
    days = np.busday_offset("2024-01-01", rng.integers(40, size=count))
    frame = pl.DataFrame({"owner": rng.integers(60, size=count), "date": days, "amount": rng.normal(0, 50, count)})
    frame = frame.sort("date").with_columns(c("amount").round(2), account=10_000 + c("owner") * 7_919 % 80_000)
    frame = frame.with_columns(balance=(900 + c("amount").cum_sum().over("account")).round(2))
    frame = frame.reverse() if newest_first else frame
    frame = frame.sort("owner", maintain_order=True) if by_account else frame
    return frame.drop("owner").with_columns(transaction_id=pl.int_range(count) + 100_000)


def made_small(patch):
    patch.setattr(ledger, "BLOCK_ROWS", 1)
    for name, value in {"RUN_CELLS": 400, "PIECES_A_RUN": 4, "MOST_RUNS": 3, "BATCH_CELLS": 300}.items():
        patch.setattr(time_order, name, value)


@pytest.mark.parametrize("by_account", [False, True])
@pytest.mark.parametrize("newest_first", [False, True])
def test_a_streamed_ledger_is_the_whole_one_in_the_files_order(by_account, newest_first, tmp_path, monkeypatch):
    made_small(monkeypatch)
    real = real_ledger(by_account, newest_first)
    towns = real.select(c("account").unique().sort()).with_columns(town=pl.Series(["Ash", "Elm"] * 30))
    model = cf.fit(real, accounts_table=towns, method="statistical", seed=0, **ROLES)
    model.write(f"{tmp_path}/twin/", accounts_out=tmp_path / "towns.parquet", num_rows=3_001, seed=0)
    twin, own_towns = model.sample_with_accounts(num_rows=3_001, seed=0)

    assert sorted(path.name for path in tmp_path.iterdir()) == ["towns.parquet", "twin"]
    assert len(list((tmp_path / "twin").iterdir())) > 3
    assert_frame_equal(cf.read(tmp_path / "twin"), twin)
    assert_frame_equal(pl.read_parquet(tmp_path / "towns.parquet"), own_towns)
    assert len(twin) == 3_001
    assert sorted(own_towns["account"]) == sorted(set(twin["account"]))
    assert twin["transaction_id"].diff().min() > 0
    booked = twin.reverse() if newest_first else twin
    assert booked.select((c("balance").diff().over("account") - c("amount")).abs().max()).item() < 0.005
    assert (twin["account"].rle_id().max() + 1 == len(own_towns)) if by_account else booked["date"].is_sorted()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 900), st.sampled_from([1, 3, 1_000]), st.integers(1, 200), st.booleans())
def test_sorting_on_disk_is_a_stable_sort(tmp_path_factory, count, times, block, newest_first):
    frame = pl.DataFrame({"time": np.random.default_rng(count).integers(times, size=count), "row": np.arange(count)})
    keyed = time_order.with_sort_keys(frame, "time", 0, newest_first)
    with pytest.MonkeyPatch.context() as patch:
        made_small(patch)
        merged = pl.concat(time_order.sorted_on_disk(keyed.iter_slices(block), tmp_path_factory.getbasetemp()))
    assert_frame_equal(merged.select(frame.columns), frame.sort("time", "row", descending=newest_first))


def test_joining_a_tables_blocks_does_not_change_the_twin(monkeypatch):
    monkeypatch.setattr(table, "BLOCK_ROWS", 50)
    twin = cf.fit(real_ledger(False, False), shape="table", method="copula", seed=0).content.twin
    apart = list(twin.batches(Request(num_rows=420, seed=0), Outlet()))
    monkeypatch.setattr(rows, "FEWEST_JOBS", 2)
    joined = list(twin.batches(Request(num_rows=420, seed=0), Outlet()))
    assert [len(batch) for batch in joined] == [200, 200, 20]
    assert_frame_equal(pl.concat(joined), pl.concat(apart))


def block_sizes(rows_each, **wishes):
    """The accounts in each block, where every account has a row if `rows_each` is not 0."""

    def draw(count, rng):
        return np.arange(count if rows_each else 0), count

    def restore(count, kept, before):
        return Batch(count)

    sampler = accounts.AccountSampler(draw, restore, Request(**wishes), Blocks(0), 1, max(rows_each, 1))
    return list(sampler.batches(Threads(), Outlet()))


@pytest.mark.parametrize("rows_each", [1, 50, 5_000, 100_000, 10_000_000])
def test_a_block_of_long_accounts_has_few(rows_each):
    sizes = block_sizes(rows_each, num_accounts=200)
    assert sum(sizes) >= 200
    assert max(sizes) * rows_each <= max(accounts.MOST_BLOCK_ROWS, rows_each)


def test_days_with_no_rows_are_given_up_on_early():
    with pytest.raises(cf.CounterfoilError, match=r"Only 0 of 3\d\d,\d\d\d accounts .* --start and --end"):
        block_sizes(0, num_accounts=10**10)


@pytest.mark.parametrize("day", [2024.5, "soon", "2024-02-30", [date(2024, 1, 1)]])
def test_a_start_that_is_no_date_gets_a_message(day):
    with pytest.raises(cf.CounterfoilError, match="YYYY-MM-DD"):
        Request(start=day)


def test_a_day_that_is_left_out_stays_within_the_calendar():
    first, last = Request(start=date.min, end=date.max).days
    assert window_for(last - 5, None, Window(0, 365)) == Window(last - 5, last)
    assert window_for(None, first + 5, Window(0, 365)) == Window(first, first + 5)
