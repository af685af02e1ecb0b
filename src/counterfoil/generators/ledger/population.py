"""What every ledger method learns of the accounts themselves: how busy each day is, and their profiles."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.ledger.calendar import Calendar
from counterfoil.generators.ledger.catalog import Catalog
from counterfoil.generators.ledger.profile import Accounts, Profiles, open_spans
from counterfoil.prepare.book import Book, Window
from counterfoil.prepare.table import SECONDS_A_DAY


def fit_population(
    book: Book, catalog: Catalog, entry: Array, free: Array, eagerness: float, rng: np.random.Generator, deadline: float
) -> tuple[Calendar, Profiles, Accounts]:
    """An account's pace counts its `free` rows."""
    account, day = book.account, (book.rows.columns[book.time] // SECONDS_A_DAY).astype(np.int64)
    window, sampled = Window(int(day.min()), int(day.max())), book.sampled
    opened, closed, opens = open_spans(account, day, free, window)
    later = free & (np.diff(account, prepend=-1) == 0) & sampled[account]
    calendar = Calendar.fit(
        window, account[later], day[later], opened[sampled], closed[sampled], dated=book.originals is None
    )
    spans, days = (opened - window.start, closed - window.start, opens), calendar.over(window)
    profiles, accounts = Profiles.fit(
        book, days, spans, day - window.start, entry, free, catalog, eagerness, rng, deadline
    )
    return calendar, profiles, accounts
