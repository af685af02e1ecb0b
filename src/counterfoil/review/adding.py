"""Adding accepted samples to prepared real data, in such a way that they make no value public."""

from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.prepare.book import Book, Drawn
from counterfoil.prepare.rarity import FEWEST, count_units, reach
from counterfoil.prepare.scramble import scramble
from counterfoil.prepare.table import Table
from counterfoil.review.critic import crosses_zero
from counterfoil.review.features import pair_keys
from counterfoil.review.samples import MOST_ROWS

MOST_ADDED = 0.25  # of the real rows or accounts; more would have the model learn mainly from itself
LEAST_MEAN_RANK = 0.45  # of added statements' lengths among real ones


def add_rows(table: Table, columns: dict[str, Array], accepted: Array) -> tuple[Table, int]:
    """The table with as many of the `accepted` rows as may join it, and their number. The last are preferred."""
    added = {name: columns[name][accepted] for name in table.columns}
    unfit = _unfit(table.columns, table.units, added, np.arange(len(accepted)))
    kept = np.flatnonzero(~unfit)[::-1][: int(MOST_ADDED * count_units(table.units))]
    added = {name: values[kept] for name, values in added.items()}
    return _joined(table, added, table.units.max() + 1 + np.arange(len(kept))), len(kept)


def add_statements(book: Book, statements: Drawn, accepted: Array) -> tuple[Book, int]:
    """The same for a ledger. A statement may join without a few of its rows."""
    accepted = accepted[np.bincount(statements.account)[accepted] < MOST_ROWS]  # the others were cut short
    if not len(accepted):
        return book, 0
    whole = statements.of_accounts(accepted)
    real, added = _telling(book, book.rows.columns, book.amount), _telling(book, whole.rows, whole.amount)
    wrong = _unfit(real, book.account, added, whole.account)
    rows = {name: values[~wrong] for name, values in whole.rows.items()}
    drawn = replace(whole, rows=rows, account=whole.account[~wrong], amount=whole.amount[~wrong])

    own = np.arange(len(accepted))
    unfit = _unfit(book.accounts.columns, book.accounts.units, drawn.accounts, own) | ~np.isin(own, drawn.account)
    unfit[whole.account[_in_the_tail(np.abs(book.amount), book.account, np.abs(whole.amount))]] = True
    times = book.rows.columns[book.time]
    unfit[whole.account[(whole.rows[book.time] < times.min()) | (whole.rows[book.time] > times.max())]] = True
    if book.opening is not None:
        unfit |= _tips(book.opening, book.accounts.units, drawn.opening, own)
        unfit |= _in_the_tail(np.abs(book.opening), book.accounts.units, np.abs(drawn.opening))
        unfit |= crosses_zero(drawn) & ~crosses_zero(whole)
    kept = np.flatnonzero(~unfit)[::-1][: int(MOST_ADDED * len(book.accounts))]
    drawn = drawn.of_accounts(np.sort(kept[_as_busy(np.bincount(whole.account)[kept], np.bincount(book.account))]))

    count, account = len(drawn.opening), len(book.accounts) + drawn.account
    originals = book.originals
    return replace(
        book,
        rows=_joined(book.rows, drawn.rows, account),
        accounts=_joined(book.accounts, drawn.accounts, len(book.accounts) + np.arange(count)),
        account=np.concatenate([book.account, account]),
        amount=np.concatenate([book.amount, drawn.amount]),
        opening=None if book.opening is None else np.concatenate([book.opening, drawn.opening]),
        originals=None if originals is None else np.append(originals, originals.max() + 1 + np.arange(len(account))),
    ), count


def _as_busy(lengths: Array, real: Array) -> Array:
    """A short statement has less to go wrong and passes more often, so the shortest are left out to make up for it."""
    order, real = np.argsort(-lengths, kind="stable"), np.sort(real)
    ranks = (real.searchsorted(lengths[order]) + real.searchsorted(lengths[order], "right")) / 2 / len(real)
    return order[np.cumsum(ranks) >= LEAST_MEAN_RANK * np.arange(1, len(ranks) + 1)]


def _telling(book: Book, rows: dict[str, Array], amount: Array) -> dict[str, Array]:
    """The values and combinations in a ledger's rows that a method keeps only if they are public."""
    kind = reduce(_combined, (rows[name] for name in book.kinds), np.sign(amount) + 1)
    entry = _combined(kind, rows[book.party]) if book.party else kind
    columns = {name: values for name, values in rows.items() if name != book.time}
    return columns | {"\0size": np.abs(amount), "\0kind": kind, "\0entry": entry}


def _combined(key: Array, codes: Array) -> Array:
    return scramble(key, codes) >> 11  # exact as a float


def _unfit(real: dict[str, Array], units: Array, added: dict[str, Array], owners: Array) -> Array:
    """Rows with a value that the real data has no room for, or that they would make public."""
    unfit = np.zeros(len(owners), bool)
    for name, values in added.items():
        known = real[name]
        outside = (values < np.fmin.reduce(known)) | (values > np.fmax.reduce(known))
        blank = np.isnan(values) & ~np.isnan(known).any()
        unfit |= outside | blank | (~np.isnan(values) & np.isnan(known).all()) | _tips(known, units, values, owners)
    return unfit


def _tips(real: Array, units: Array, added: Array, owners: Array) -> Array:
    """The added values that would, with the added owners, come to be used by five."""
    real, added = (pair_keys(values, np.zeros(len(values))) for values in (real, added))
    distinct, codes = np.unique(added, return_inverse=True)
    shared = pl.Series(real).is_in(distinct).to_numpy()
    before = reach(distinct.searchsorted(real[shared]), units[shared], len(distinct))
    return ((before < FEWEST) & (before + reach(codes, owners, len(distinct)) >= FEWEST))[codes]


def _in_the_tail(real: Array, units: Array, added: Array) -> Array:
    """Beyond the fifth largest account, where an added value would let the bound move out to a real one."""
    largest = np.zeros(units.max() + 1)
    np.maximum.at(largest, units, real)
    return added > np.sort(largest)[-FEWEST:][0]


def _joined(table: Table, columns: dict[str, Array], units: Array) -> Table:
    joined = {name: np.concatenate([values, columns[name]]) for name, values in table.columns.items()}
    return replace(table, columns=joined, units=np.concatenate([table.units, units]))
