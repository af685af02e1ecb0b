"""A real ledger taken apart into accounts, series and free rows, in the order in which a simulation draws them."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.ledger.cadence import MONTH
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.ledger.catalog import Catalog, codes_of
from counterfoil.generators.ledger.history import MIDDAY, History
from counterfoil.generators.ledger.profile import Accounts, open_spans
from counterfoil.generators.ledger.recurrence import Series, find_series
from counterfoil.generators.ledger.standing import Dues, Standing
from counterfoil.prepare.book import Book, Window


def series_in(book: Book, day: Array, entry: Array, catalog: Catalog, window: Window) -> Series:
    opened, closed, _ = open_spans(book.account, day, np.ones(len(day), bool), window)
    # Two rows that happen to be a month apart would look like a series if only their own weeks counted.
    span = np.maximum(closed - opened + 1, np.minimum(window.end - opened + 1, 4 * MONTH))
    return find_series(
        book.account, entry, catalog.group[entry], day, np.abs(book.amount), span, np.full_like(closed, window.end)
    )


def history_of(
    book: Book,
    day: Array,
    entry: Array,
    label: Array,
    found: Series,
    standing: Standing,
    accounts: Accounts,
    days: Days,
    lateness: Array,
) -> tuple[History, tuple[Dues, Array]]:
    """The events, and the due dates that were met, with how many days late. `lateness` is by entry."""
    due_rows, series = np.flatnonzero(found.of_row >= 0), found.of_row[found.of_row >= 0]
    steps = found.dues()
    dues = standing.dues(steps, days)
    paid = (np.cumsum(steps) - steps)[series] + found.step_of_row[due_rows]
    missed = np.setdiff1d(np.arange(len(dues.day)), paid)
    skipping, none = dues.series[missed], np.zeros(len(missed), np.int64)

    stream, cadence = len(steps) + codes_of([book.account, entry])[0], np.zeros(len(day), np.int64)
    stream[due_rows], cadence[due_rows] = series, standing.cadence[series] + 1
    history = History(
        account=np.append(book.account, standing.account[skipping]),
        day=np.append(day, dues.day[missed]),
        entry=np.append(entry, standing.entry[skipping]),
        stream=np.append(stream, skipping),
        cadence=np.append(cadence, standing.cadence[skipping] + 1),
        happens=np.arange(len(day) + len(missed)) < len(day),
        amount=np.append(book.amount, none).astype(np.float64),
        label=np.append(label, none),
        row=np.append(np.arange(len(day)), found.first_row[skipping]),
    )
    place = np.where(history.cadence > 0, lateness[history.entry], MIDDAY)
    place[np.flatnonzero(np.diff(book.account, prepend=-1))[accounts.opens]] = -1
    offsets = Dues(series, dues.day[paid]), day[due_rows] - dues.day[paid]
    return history.take(np.lexsort((place, history.day, history.account))), offsets
