"""Finding the columns of money, and letting running balances overrule what names suggest."""

import re
from collections.abc import Iterator
from itertools import combinations, islice, permutations

import numpy as np
import polars as pl

from counterfoil.schema import signs, words
from counterfoil.schema.model import COLUMN_ROLES, NUMERIC, TEMPORAL, Roles, Shape
from counterfoil.schema.order import time_order
from counterfoil.schema.search import Search
from counterfoil.schema.words import says

RECONCILED = 0.5  # of rows, in the file's own same-day order
CLEARLY_BETTER = 0.05
ONE_SIDED = 0.9  # of rows use just one of the debit and credit columns
MAX_TRIED = 4  # columns tried in a role against the balances
MAX_PAIRED = 20  # columns named like debits, and like credits
TRIAL_ROWS = 20_000


def find_money(search: Search, shape: Shape | None) -> None:
    roles = search.roles
    search.fill("balance", lambda _: search.best(_numbers(search, words.BALANCE)))
    if not roles.amount and not roles.money_in and (sides := _sides(search)):
        search.fill("debit", lambda _: sides[0])
        search.fill("credit", lambda _: sides[1])
    if not roles.debit and not roles.credit:
        named = _numbers(search, words.AMOUNT)
        # Numbered amounts (bill_1, bill_2) are a row's attributes, not its amount.
        single = [name for name in named if not re.search(r"\d$", name) or len(named) == 1]
        search.fill("amount", lambda _: search.best(single) or _unnamed_amount(search, shape))


def prefer_booking_dates(search: Search) -> None:
    """Of several dates, the balances follow that of the booking, whatever it is called."""
    roles, others = search.roles, search.free(*TEMPORAL)[:MAX_TRIED]
    if "time" in search.settled or not (others and roles.balance and search.has_money and search.is_dated):
        return
    needed = max(RECONCILED, _reconciled_share(search, roles) + CLEARLY_BETTER)
    for name in others:
        if (share := _reconciled_share(search, roles.model_copy(update={"time": name}))) > needed:
            roles.time, needed = name, share


def follow_balances(search: Search) -> bool:
    """Take the account, amount and balance under which most rows add up, and say whether there are such."""
    roles = search.roles
    likely = [roles.amount, roles.balance, *search.free("money", "float"), *search.free("integer")]
    numbers = [name for name in likely if name and search.sample[name].dtype.is_numeric()][:MAX_TRIED]
    if not search.is_dated or len(numbers) + bool(roles.debit) < 2:
        return False
    if roles.balance and search.has_money and _reconciled_share(search, roles) >= RECONCILED:
        return True
    keys = list(islice(filter(search.repeats, search.free("identifier", "integer", "category")), MAX_TRIED))
    pairs = [(None, name) for name in numbers] if roles.debit else permutations(numbers, 2)
    trials = [
        roles.model_copy(update={"account": account, "amount": amount, "balance": balance})
        for amount, balance in pairs
        if _could_run(search, amount, balance)
        for account in dict.fromkeys([roles.account, None, *keys])
        if account is None or account not in (amount, balance)
    ]
    allowed = [t for t in trials if all(getattr(t, role) == getattr(roles, role) for role in search.settled)]
    share, best = max(((_reconciled_share(search, t), t) for t in allowed), key=lambda s: s[0], default=(0, roles))
    if share >= RECONCILED:
        search.roles = best
    return share >= RECONCILED


def _numbers(search: Search, meaning: re.Pattern[str]) -> list[str]:
    return [name for name in search.free(*NUMERIC) if says(name, meaning) and not says(name, words.RATE, words.KIND)]


def _unnamed_amount(search: Search, shape: Shape | None) -> str | None:
    """Money, that with both signs first. In what is known to be a ledger, other numbers will do."""
    if not search.is_dated:
        return None
    others = [n for n in search.free("float", "integer") if not says(n, words.RATE, words.QUANTITY, words.KIND)]
    signed = {name for name in (*search.free("money"), *others) if (search.sample[name] < 0).any()}
    others = [n for n in others if shape == "ledger" and (n in signed or search.sample[n].dtype.is_float())]
    return search.best(sorted(search.free("money") or others, key=lambda name: name not in signed))


def _sides(search: Search) -> tuple[str, str] | None:
    """Debit and credit columns: named so, and never both used in a row."""
    empty = [name for name, share in search.blank_share.items() if share == 1]
    debits, credits = (
        [given] if given else _numbers(search, meaning) + [name for name in empty if says(name, meaning)]
        for given, meaning in ((search.roles.debit, words.DEBIT), (search.roles.credit, words.CREDIT))
    )
    pairs = [(debit, credit) for debit in debits[:MAX_PAIRED] for credit in credits[:MAX_PAIRED] if debit != credit]
    return next((pair for pair in (*pairs, *_unnamed_sides(search)) if _are_sides(search, *pair)), None)


def _unnamed_sides(search: Search) -> Iterator[tuple[str, str]]:
    if not search.is_dated or _numbers(search, words.AMOUNT):
        return
    money = set(search.free("money"))
    gappy = (name for name in search.free(*NUMERIC) if not _used(search, name).all())
    likely = (name for name in gappy if name in money or _could_be_money(search.sample[name]))
    for first, second in combinations(islice(likely, MAX_TRIED), 2):
        # Debits come first, unless the second column has far more rows.
        swapped = _used(search, second).sum() > 2 * _used(search, first).sum() + signs.BY_CHANCE
        yield (second, first) if swapped else (first, second)


def _are_sides(search: Search, debit: str, credit: str) -> bool:
    out, into = _used(search, debit), _used(search, credit)
    one, both = int((out ^ into).sum()), int((out & into).sum())
    amounts = (name for name in _numbers(search, words.AMOUNT) if name not in (debit, credit))
    named = says(debit, words.DEBIT) and says(credit, words.CREDIT) and all(search.blank_share[n] for n in amounts)
    return one >= (ONE_SIDED / 2 if named else ONE_SIDED) * len(search.sample) and both <= (1 - ONE_SIDED) * one


def _could_be_money(values: pl.Series) -> bool:
    """Whole numbers are not if they are flags, or if their name says what they are."""
    is_plain = values.has_nulls() and not says(values.name, words.RATE, words.QUANTITY, words.KIND, words.NUMBER)
    return is_plain and bool((values.abs() > 1).any())


def _used(search: Search, name: str) -> pl.Series:
    return search.sample[name].cast(pl.Float64, strict=False).fill_null(0) != 0


def _reconciled_share(search: Search, roles: Roles) -> float:
    names = {getattr(roles, role) for role in COLUMN_ROLES} - {None}
    rows = search.whole.head(TRIAL_ROWS).select(names)
    rows = rows[time_order(rows, roles).places]
    followers = len(rows) - (rows[roles.account].n_unique() if roles.account else 1)
    return np.count_nonzero(signs.balance_votes(rows, roles)) / max(followers, 1)


def _could_run(search: Search, amount: str | None, balance: str) -> bool:
    """A quick sieve: a running balance takes a new value on most rows."""
    known = search.sample[balance].head(TRIAL_ROWS).drop_nulls()
    swapped = amount and says(balance, words.AMOUNT) and says(amount, words.BALANCE)
    return known.n_unique() > len(known) / 4 and not swapped
