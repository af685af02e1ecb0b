"""A ledger's rows with their account's past, and its accounts as one row each."""

from collections.abc import Callable
from itertools import pairwise, starmap

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.evaluation.columns import FIRST, as_number, as_text, bins, categories, numbers
from counterfoil.evaluation.study import Sample, Study, remembered
from counterfoil.parallel import in_order

BLOCK_ROWS = 100_000
MOST_KINDS = 20
HOUR, DAY = 3600, 86_400
MONTHLY_DAYS = (27, 34)


@remembered
def first_rows(sample: Sample) -> Array:
    return np.searchsorted(sample.owner, np.arange(sample.owners))


def _by_blocks(sample: Sample, work: Callable[[Sample, slice], pl.DataFrame]) -> pl.DataFrame:
    """A block of whole accounts at a time, so that what is sorted and grouped stays small."""
    starts = first_rows(sample)[np.unique(sample.owner[::BLOCK_ROWS])]
    blocks = starmap(slice, pairwise([*starts.tolist(), len(sample)]))
    return pl.concat(in_order(lambda block: work(sample, block), blocks))


def _kind_keys(sample: Sample, block: slice) -> Array:
    assert sample.ledger
    keys = (sample.ledger.amount[block] > 0).astype(np.uint64)
    for name in sample.schema.roles.kind:
        if column := categories(sample).get(name) or bins(sample).get(name):
            keys = keys * np.uint64(column.size) + column.cells[block].astype(np.uint64)
    return keys


@remembered
def _common_kinds(study: Study) -> Array:
    keys, counts = np.unique(_kind_keys(study.real, slice(None)), return_counts=True)
    return keys[np.argsort(-counts, kind="stable")[:MOST_KINDS]]


def kind_count(study: Study) -> int:
    return len(_common_kinds(study)) + 1


def _in_the_last(seconds: int, account: Array, day: Array) -> Array:
    """How many rows the account has in a window that ends with this one."""
    clock = np.rint(np.nan_to_num(day - np.nanmin(day, initial=np.inf)) * DAY).astype(np.int64)
    clock = np.maximum.accumulate(clock + account * (clock.max() + 2 * seconds))
    return (np.arange(len(clock)) + 1 - np.searchsorted(clock, clock - seconds, side="right")).astype(np.int32)


@remembered
def history(sample: Sample) -> pl.DataFrame:
    """One row for each transaction. A kind is the direction of the money with the values of the kind columns."""
    return _by_blocks(sample, _history)


def _history(sample: Sample, block: slice) -> pl.DataFrame:
    ledger, roles, common = sample.ledger, sample.schema.roles, _common_kinds(sample.study)
    assert ledger
    assert roles.time
    account, time, scale = sample.owner[block], sample.frame[roles.time][block], 10.0**ledger.form.decimals
    day, keys = as_number(time), pl.Series(_kind_keys(sample, block))
    kind = keys.replace_strict(common, np.arange(len(common)), default=len(common), return_dtype=pl.Int8)
    rows = pl.DataFrame(
        {
            "account": account,
            "day": pl.Series(day, nan_to_null=True),
            "amount": ledger.amount[block] / scale,
            "kind": kind,
            "party": as_text(sample.frame[roles.party][block]).rank("dense") if roles.party else kind,
            "rows in a day": _in_the_last(DAY, account, day),
            "rows in an hour": _in_the_last(HOUR, account, day),
            **calendar(time),
            **({} if ledger.balance is None else {"balance": ledger.balance[block] / scale}),
        }
    )
    size, same_account = pl.col("amount").abs(), pl.col("account") == pl.col("account").shift()
    place = pl.int_range(pl.len())
    return rows.with_columns(
        pl.when(same_account).then(pl.col("day").diff()).alias("gap"),
        pl.when(same_account).then(pl.col("kind").shift()).alias("previous kind"),
        pl.when(pl.col("party").is_not_null())
        .then(place.over("account", "party"))
        .alias("earlier rows with the party"),
        _since_last(rows, ["account", "party", "amount"]).alias("days since the same payment"),
        _since_last(rows, ["account", "kind"]).alias("days since the same kind"),
        (size / ((size.cum_sum() - size) / place).over("account", pl.col("amount") > 0))
        .replace([np.inf, np.nan], None)
        .alias("times the account's mean"),
    )


def _since_last(rows: pl.DataFrame, keys: list[str]) -> pl.Series:
    """Days since the last row with the same keys. One sort, where a window would visit a million tiny groups."""
    key = rows.select(keys).hash_rows().to_numpy()
    order = np.argsort(key, kind="stable")
    since = np.full(len(key), np.nan)
    since[order[1:]] = np.where(np.diff(key[order]) == 0, np.diff(rows["day"].to_numpy()[order]), np.nan)
    return pl.Series(since, nan_to_null=True)


def calendar(time: pl.Series) -> dict[str, pl.Series]:
    parts = {"day of month": time.dt.day(), "weekday": time.dt.weekday()}
    return parts if time.dtype == pl.Date else parts | {"hour": time.dt.hour()}


def is_monthly() -> pl.Expr:
    return pl.col("days since the same payment").is_between(*MONTHLY_DAYS).fill_null(False)


@remembered
def profiles(sample: Sample) -> pl.DataFrame:
    """Each account in numbers: what an observer would remember of it, and what the attacks compare."""
    return _by_blocks(sample, _profiles)


def _summaries(study: Study) -> dict[str, pl.Expr]:
    amount, gap = pl.col("amount"), pl.col("gap")
    summaries = {
        "rows": pl.len(),
        "first day": pl.col("day").min(),
        "last day": pl.col("day").max(),
        "median gap": gap.median(),
        "longest gap": gap.max(),
        "burstiness": (gap.std() - gap.mean()) / (gap.std() + gap.mean()),
        "mean day of month": pl.col("day of month").mean(),
        "weekend share": (pl.col("weekday") > 5).mean(),
        "parties": pl.col("party").n_unique(),
        "monthly share": is_monthly().mean(),
        "first amount": amount.first(),
        "last amount": amount.last(),
    }
    for name, sizes in {"money in": amount.filter(amount > 0), "money out": -amount.filter(amount < 0)}.items():
        summaries |= {f"mean {name}": sizes.mean(), f"median {name}": sizes.median(), f"most {name}": sizes.max()}
    for kind in range(min(kind_count(study) - 1, MOST_KINDS // 2)):
        summaries[f"share of kind {kind + 1}"] = (pl.col("kind") == kind).mean()
    if study.schema.roles.balance:
        balance = pl.col("balance")
        summaries |= {"mean balance": balance.mean(), "least balance": balance.min(), "last balance": balance.last()}
    return summaries


def _profiles(sample: Sample, block: slice) -> pl.DataFrame:
    roles, summaries = sample.schema.roles, _summaries(sample.study)
    covered = {roles.time, roles.amount, roles.debit, roles.credit, roles.balance, *roles.kind}
    others = {f"mean of {name}": values[block] for name, values in numbers(sample).items() if name not in covered}
    for name, column in categories(sample).items():
        if name not in covered:
            others[f"share of the commonest {name}"] = column.cells[block] == FIRST
    rows = history(sample)[block].with_columns(
        pl.Series(f"other {place}", values, nan_to_null=True) for place, values in enumerate(others.values())
    )
    summaries |= {name: pl.col(f"other {place}").mean() for place, name in enumerate(others)}
    found = rows.group_by("account", maintain_order=True).agg(**summaries).drop("account")
    return found.cast(pl.Float64).fill_nan(None)
