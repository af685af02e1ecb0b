"""Privacy: rows, runs of amounts and whole accounts that appear in the twin as they are."""

from collections.abc import Callable
from functools import reduce
from itertools import combinations

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.evaluation.accounts import first_rows
from counterfoil.evaluation.columns import NUMBERS, as_number, as_text, compared
from counterfoil.evaluation.exposure import Hits, against_control, joined, occurrences
from counterfoil.evaluation.results import Score
from counterfoil.evaluation.study import Sample, Study, remembered

RUN = 4
TELLING_ROWS, TELLING_SHARE = 4, 0.01

Keys = Callable[[Sample], tuple[Array, Array]]  # a hash for each item, and its owner


def _comparable(sample: Sample, name: str, kind: str) -> pl.Series:
    """Equal values stay equal, whatever width of number or unit of time a file holds them in."""
    if kind not in NUMBERS:
        return as_text(sample.frame[name])
    values = pl.Series(name, as_number(sample.frame[name]) + 0.0, nan_to_null=True)
    return values.cast(pl.Float32) if kind == "float" else values.round(8)


@remembered
def row_keys(sample: Sample) -> tuple[Array, Array]:
    columns = [_comparable(sample, column.name, column.type) for column in compared(sample.study)]
    return pl.DataFrame(columns).hash_rows().to_numpy(), sample.owner


@remembered
def _run_keys(sample: Sample) -> tuple[Array, Array]:
    """Each account's different runs of different amounts. A fee that comes again and again is no one's secret."""
    assert sample.ledger
    amount, owner = sample.ledger.amount / 10.0**sample.ledger.form.decimals, sample.owner
    count = max(len(amount) - RUN + 1, 0)
    runs = [amount[step : step + count] for step in range(RUN)]
    varied = reduce(np.logical_and, (first != second for first, second in combinations(runs, 2)))
    found = pl.DataFrame({"key": pl.DataFrame(runs).hash_rows(), "owner": owner[:count]})
    found = found.filter(varied & (owner[:count] == owner[RUN - 1 :])).unique(maintain_order=True)
    return found["key"].to_numpy(), found["owner"].to_numpy()


@remembered
def _account_keys(sample: Sample) -> tuple[Array, Array]:
    starts = first_rows(sample)
    long = np.flatnonzero(np.diff(starts, append=len(sample)) >= TELLING_ROWS)
    return np.add.reduceat(row_keys(sample)[0], starts)[long], long


@remembered
def _real_keys(study: Study, keys_of: Keys) -> Array:
    """Each key, once for every real owner that has it."""
    keys, owners = keys_of(study.real)
    return pl.DataFrame({"key": keys, "owner": owners}).unique()["key"].to_numpy()


@remembered
def _repeats(sample: Sample, keys_of: Keys) -> Hits:
    """Which items repeat one that a single real owner has. A real item is compared with the other owners'."""
    keys, owners = keys_of(sample)
    return Hits(occurrences(keys, _real_keys(sample.study, keys_of)) == 1 + (sample is sample.real), owners)


def _copied(twin: Sample, keys_of: Keys, beyond_doubt: float = np.inf) -> Score:
    """Where real people never repeat each other, `beyond_doubt` copies need no test, which a small file would pass."""
    found, control = _repeats(twin, keys_of), joined([_repeats(side, keys_of) for side in twin.study.reals])
    score = against_control(found, control)
    if found.hit.sum() >= beyond_doubt and not control.hit.any():
        score.p_value = 0.0
    return score


def exact_copies(twin: Sample) -> Score:
    return _copied(twin, row_keys, max(TELLING_ROWS, TELLING_SHARE * len(twin)))


def copied_accounts(twin: Sample) -> Score | None:
    return _copied(twin, _account_keys, 1) if twin.ledger and len(_account_keys(twin.real)[0]) else None


def copied_runs(twin: Sample) -> Score | None:
    return _copied(twin, _run_keys) if twin.ledger and len(_run_keys(twin.real)[0]) else None


def holdout_overlap(holdout: Sample) -> Score:
    return against_control(_repeats(holdout, row_keys), _repeats(holdout.real, row_keys))


def equals_a_real_row(twin: Sample, rows: Array) -> Array:
    return np.any([occurrences(row_keys(twin)[0][rows], row_keys(side)[0]) for side in twin.study.reals], axis=0)
