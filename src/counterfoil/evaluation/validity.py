"""Rows that the real data could not hold. Each kind is counted apart, so that no average hides one."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.evaluation.columns import NUMBERS, OTHER, as_number, categories, compared, numbers
from counterfoil.evaluation.contrast import Measure, largest
from counterfoil.evaluation.exposure import Hits, against_control, against_holdout
from counterfoil.evaluation.results import Score
from counterfoil.evaluation.study import Sample, Study, remembered
from counterfoil.prepare.rules import Rule, find_rules
from counterfoil.schema.booking import gaps
from counterfoil.schema.model import NUMERIC

# For each column or rule that a test applies to, the rows that break it.
Broken = dict[str, Array]
Test = Callable[[Sample], Broken]


def _measure(test: Test, *, learned: bool) -> Measure:
    """A `learned` test draws its line from the real rows, so new real rows cross it now and then, and the twin may
    do so as often. Under any other test one broken row counts, unless real rows break it too."""

    def measure(twin: Sample) -> Score | None:
        broken, control = test(twin), twin.study.holdout or twin.real
        if not broken:
            return None
        own, usual = _any(broken, twin), _any(test(control), control)
        score = (against_holdout if learned else against_control)(own, usual)
        if not learned and own.hit.any() and not usual.hit.any() and not _any(test(twin.real), twin.real).hit.any():
            score.p_value = 0.0
        score.note = f"{own.hit.sum():,} of {len(twin):,} rows" if own.hit.any() else None
        score.details = largest({name: rows.mean() for name, rows in broken.items() if rows.any()})
        return score

    return measure


def _any(broken: Broken, sample: Sample) -> Hits:
    return Hits(reduce(np.logical_or, broken.values(), np.zeros(len(sample), bool)), sample.owner)


def _wrong_type(sample: Sample) -> Broken:
    broken = {}
    for column in compared(sample.study):
        values = sample.frame[column.name]
        if column.type in NUMERIC and values.dtype.is_float():
            array = values.to_numpy()
            broken[column.name] = np.isinf(array)
            if column.type != "float":
                units = as_number(values) * 10.0 ** (column.decimals or 0)
                # The second term allows for money that was stored in single precision.
                broken[column.name] |= np.abs(units - np.rint(units)) > 1e-4 + 1e-7 * np.abs(units)
        elif column.type in NUMBERS:
            broken[column.name] = np.zeros(len(sample), bool)
    return broken


def _new_blanks(sample: Sample) -> Broken:
    """Looked for in the rows as written, since booking order fills in blank times."""
    full = [name for name in sample.schema.names if not sample.real.written[name].has_nulls()]
    order = sample.ledger.order if sample.ledger else slice(None)
    return {name: sample.written[name].is_null().to_numpy()[order] for name in full}


def _wrong_sign(sample: Sample) -> Broken:
    broken = {}
    for column in compared(sample.study):
        # A balance follows from the amounts, and may be the first to go overdrawn.
        if column.type in NUMERIC and column.name != sample.schema.roles.balance:
            real, values = numbers(sample.real)[column.name], numbers(sample)[column.name]
            if not (real < 0).any() or not (real > 0).any():
                broken[column.name] = values > 0 if (real < 0).any() else values < 0
    return broken


def _above(values: Array, real: Array, owners: Array | None) -> Array:
    """Values above the real maximum. With `owners` they are the real values, each set against other owners'."""
    real = np.nan_to_num(real, nan=-np.inf)
    if owners is None:
        return values > real.max()
    return values > real[owners != owners[real.argmax()]].max(initial=-np.inf if owners.any() else np.inf)


def _out_of_range(sample: Sample) -> Broken:
    """A ledger's time is left out, since a twin may be drawn for other dates."""
    broken, real = {}, sample.real
    owners = real.owner if sample is real else None
    for column in compared(sample.study):
        name = column.name
        if column.type in NUMBERS and not (sample.ledger and name == sample.schema.roles.time):
            values, known = numbers(sample)[name], numbers(real)[name]
            broken[name] = _above(values, known, owners) | _above(-values, -known, owners)
        elif column.type not in NUMBERS and not (categories(real)[name].cells == OTHER).any():
            # Where no real value is rare the list is closed. Elsewhere new values are to be expected.
            broken[name] = categories(sample)[name].cells == OTHER
    return broken


@remembered
def _rules(study: Study) -> list[Rule]:
    return find_rules(study.real.frame, study.schema)


def _broken_rules(sample: Sample) -> Broken:
    return {rule.describe(): ~rule.holds(sample.frame).to_numpy() for rule in _rules(sample.study)}


def _repeated(values: pl.Series) -> Array:
    return (~values.is_first_distinct() & values.is_not_null()).to_numpy()


@remembered
def _keys(study: Study) -> list[str]:
    names = [column.name for column in study.schema.columns if column.type == "identifier"]
    return [name for name in names if not _repeated(study.real.frame[name]).any()]


def _repeated_keys(sample: Sample) -> Broken:
    return {name: _repeated(sample.frame[name]) for name in _keys(sample.study)}


def _follows_own_row(sample: Sample) -> Array:
    return np.diff(sample.owner, prepend=-1) == 0


def _changes(sample: Sample, name: str) -> Array:
    values = sample.frame[name]
    return values.ne_missing(values.shift()).to_numpy() & _follows_own_row(sample)


@remembered
def _attributes(study: Study) -> list[str]:
    """Columns that differ between real accounts and never within one."""
    real = study.real
    if not study.is_ledger or len(real) < 2 * real.owners:
        return []
    names = [name for name in study.schema.names if name != study.schema.roles.account]
    return [name for name in names if not _changes(real, name).any() and real.frame[name].n_unique() > 1]


def _changing_attributes(sample: Sample) -> Broken:
    return {name: _changes(sample, name) for name in _attributes(sample.study)}


def _time_steps(sample: Sample) -> Array:
    """The time since the account's row above in the file, for each row in booking order."""
    assert sample.ledger
    written = np.argsort(sample.owner * len(sample) + sample.ledger.order, kind="stable")  # nearly sorted already
    steps = np.empty(len(sample))
    steps[written] = np.diff(as_number(sample.frame[sample.schema.roles.time or ""])[written], prepend=np.nan)
    steps[written[~_follows_own_row(sample)]] = 0
    return steps


def _time_backwards(sample: Sample) -> Broken:
    """A file may run oldest first or newest first, but not both ways."""
    if not sample.ledger:
        return {}
    steps = _time_steps(sample)
    return {sample.schema.roles.time or "": min(steps < 0, steps > 0, key=np.count_nonzero)}


def _unreconciled(sample: Sample) -> Broken:
    """The bank's own rounding is allowed for, with room for new rows to be rounded a little further."""
    ledger, real = sample.ledger, sample.real.ledger
    if not ledger or not real or ledger.balance is None:
        return {}
    balance = ledger.balance if ledger.form.balance_is_debt == real.form.balance_is_debt else -ledger.balance
    misses = gaps(ledger.account, ledger.amount, balance.astype(float))
    return {sample.schema.roles.balance or "": misses > 2 * real.form.tolerance}


types = _measure(_wrong_type, learned=False)
blanks = _measure(_new_blanks, learned=True)
signs = _measure(_wrong_sign, learned=True)
ranges = _measure(_out_of_range, learned=True)
rules = _measure(_broken_rules, learned=True)
unique_keys = _measure(_repeated_keys, learned=False)
account_attributes = _measure(_changing_attributes, learned=True)
time_order = _measure(_time_backwards, learned=False)
reconciliation = _measure(_unreconciled, learned=False)
