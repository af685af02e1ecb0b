"""Working out which column is the account, the time, the label and so on, from names and values."""

import polars as pl

from counterfoil.schema import signs, words
from counterfoil.schema.given import Given
from counterfoil.schema.leaks import label_leaks
from counterfoil.schema.model import NUMERIC, TEMPORAL, Column, Roles, Schema, Shape, as_text
from counterfoil.schema.money_roles import find_money, follow_balances, prefer_booking_dates
from counterfoil.schema.sample import class_counts
from counterfoil.schema.search import Search
from counterfoil.schema.types import ENOUGH_ROWS
from counterfoil.schema.words import says

STATEMENT_ROWS_A_DAY = 20
STATEMENT_COLUMNS = 5
MAX_KINDS, MAX_UNNAMED_KINDS = 100, 30
MIN_CLASS_ROWS = 5
FEW_PARTIES = 5


def find_roles(frame: pl.DataFrame, columns: list[Column], given: Given) -> tuple[Roles, Shape]:
    """The roles and the shape, with those that were given as they are."""
    search = Search(frame, columns, given)
    search.fill("time", _time)
    search.fill("label", _named_label)
    find_money(search, given.shape)
    search.fill("account", _account)
    prefer_booking_dates(search)
    reconciles = follow_balances(search)
    search.fill("party", _party)
    shape = given.shape or ("ledger" if reconciles or _is_ledger(search) else "table")
    if shape == "ledger":
        search.fill("kind", _kinds)
    else:
        search.fill("label", _last_column_label)
        for role in {"debit", "credit", "balance"} - given.settled:
            setattr(search.roles, role, None)
    return search.roles, shape


def positive_class(label: pl.Series) -> str | None:
    """The class of interest in a two-class label: the one that reads as yes, or else the rarer."""
    counts = class_counts(label, 2) or {}
    classes = [as_text(value) for value in sorted(sorted(counts, reverse=True), key=counts.__getitem__)]
    if len(classes) != 2:
        return None
    agreeing = [value for value in classes if words.YES.fullmatch(words.plain(value)) and not value.startswith("-")]
    return str(agreeing[0] if len(agreeing) == 1 and "2" not in classes else classes[0])


def _time(search: Search) -> str | None:
    dated = [name for name in search.free(*TEMPORAL) if not says(name, words.PERSONAL_DATE)]
    # An opening date repeats on each row of its account; the time of the rows has far more values.
    most = max((_days(search, name) for name in dated), default=0)
    lively = (name for name in dated if search.distinct(name) >= most / 2)
    return search.best(lively, words.RECORD) or search.best(n for n in search.free(*NUMERIC) if says(n, words.ELAPSED))


def _days(search: Search, name: str) -> int:
    return search.sample[name].cast(pl.Date).n_unique()


def _has_two_classes(search: Search, name: str) -> bool:
    classes = class_counts(search.sample[name])
    if classes is not None and len(classes) < 2:  # the other may be rare
        classes = class_counts(search.whole[name])
    return len({as_text(value).lower() for value in classes or ()}) == 2


def _named_label(search: Search) -> str | None:
    for meaning in (words.FRAUD, words.LABEL):
        named = [name for name in search.free("category", "integer", "boolean") if says(name, meaning)]
        if found := [name for name in reversed(named) if _has_two_classes(search, name)]:
            return min(found, key=lambda name: len(words.plain(name).split()))
    return None


def _last_column_label(search: Search) -> str | None:
    name = search.columns[-1].name
    if name not in search.free("category", "integer", "boolean") or not _has_two_classes(search, name):
        return None
    return name if min((class_counts(search.whole[name]) or {0: 0}).values()) >= MIN_CLASS_ROWS else None


def _account(search: Search) -> str | None:
    owners = words.ACCOUNT, words.CUSTOMER
    keys = [name for name in search.free("identifier") if not says(name, words.PARTY, words.PLACE)]
    named = [name for name in keys if says(name, *owners)]
    named += [name for name in search.free("category", "text") if search.is_dated and _is_owner_name(name)]
    # Cards that are numbered 0, 1, 2 within each customer do not tell accounts apart.
    customers = (n for n in named if says(n, words.CUSTOMER) and not says(n, words.FREE_TEXT) and search.repeats(n))
    fewest = max(map(search.distinct, customers), default=0) / 2
    named = [name for name in named if search.distinct(name) >= fewest]
    unnamed = [name for name in keys if not says(name, words.RECORD, words.FREE_TEXT, words.CODE)]
    for names in (named, unnamed if search.is_dated and search.has_money else []):
        if found := search.best((n for n in names if search.repeats(n) and not _is_payees(search, n)), *owners):
            return found
    return None


def _is_owner_name(name: str) -> bool:
    rest = [word for word in words.plain(name).split() if word != "name"]
    return len(rest) == 1 and says(rest[0], words.ACCOUNT, words.CUSTOMER)


def _is_payees(search: Search, name: str) -> bool:
    """Whether these are the other side's account numbers: one for each payee."""
    distinct, rows = search.distinct(name), len(search.sample)
    payees = (n for n in search.free("category", "text") if says(n, words.PARTY) and not says(n, words.PLACE))
    most = distinct + 0.2 * min(distinct, rows - distinct)
    return 1 < distinct < rows and any(search.sample.select(name, payee).n_unique() <= most for payee in payees)


def _party(search: Search) -> str | None:
    if not search.is_dated:
        return None
    best, rows = search.best, len(search.sample)

    def usable(*types: str) -> list[str]:
        plain = (n for n in search.free(*types) if not says(n, words.PLACE, words.KIND, words.CODE, words.CUSTOMER))
        return [name for name in plain if rows == 1 or search.distinct(name) > 1]

    texts = sorted(usable("text", "category"), key=lambda name: search.distinct(name) < min(FEW_PARTIES, rows))
    keys = usable("identifier")
    payees = [name for name in keys if says(name, words.PARTY)]
    return (
        best((name for name in texts if says(name, words.PARTY)), words.FREE_TEXT)
        or best(name for name in payees if not search.is_sparse(name))
        or best(name for name in texts if says(name, words.FREE_TEXT) and not says(name, words.ACCOUNT))
        or best(payees)
        or best(usable("text"))
        or best(name for name in search.free("category") if says(name, words.PARTY) and says(name, words.FREE_TEXT))
        or best(n for n in keys if search.roles.account and says(n, words.ACCOUNT) and search.varies_within_accounts(n))
        or best(n for n in search.free("text", "category") if search.has_money and _reads_like_names(search.sample[n]))
    )


def _reads_like_names(values: pl.Series) -> bool:
    """Words that differ from row to row. In a short statement, they are too few to be typed as text."""
    if values.dtype != pl.String or len(values) > MAX_KINDS or says(values.name, words.PLACE, words.CUSTOMER):
        return False
    distinct = values.drop_nulls().unique()
    names = sum(len(value) > 3 and not signs.direction_in(value) for value in distinct)
    return len(distinct) > 1 and names > len(values) / 2


def _is_ledger(search: Search) -> bool:
    """Without balances to show it: accounts with several rows each, or what reads as one account's statement."""
    roles, sample = search.roles, search.sample
    if not search.is_dated:
        return False
    if roles.account:
        return search.repeats(roles.account)
    if not search.has_money or len(sample) > STATEMENT_ROWS_A_DAY * _days(search, roles.time or ""):
        return False
    if any(_has_a_row_each(search, name) for name in search.free("identifier")):
        return False
    two_way = not roles.amount or roles.money_in or (sample[roles.amount] < 0).any()
    if two_way or signs.with_sign_convention(sample, roles).money_in:
        return True
    return roles.party is not None and len(search.columns) <= STATEMENT_COLUMNS


def _has_a_row_each(search: Search, name: str) -> bool:
    """Whether the rows are of different customers or accounts, rather than one account's."""
    owners = says(name, words.ACCOUNT, words.CUSTOMER) and not says(name, words.PARTY, words.FREE_TEXT)
    return owners and search.distinct(name) >= max(ENOUGH_ROWS, 0.9 * len(search.sample))


def _kinds(search: Search) -> list[str]:
    def is_kind(name: str) -> bool:
        limit = MAX_KINDS if says(name, words.KIND) else MAX_UNNAMED_KINDS
        others = words.PLACE, words.CURRENCY, words.FREE_TEXT, words.ACCOUNT, words.PARTY, words.KEY
        elsewhere = says(name, words.FRAUD) or (says(name, *others) and not says(name, words.KIND))
        return not elsewhere and search.distinct(name) <= limit and search.varies_within_accounts(name)

    numbered = [name for name in search.free("integer") if says(name, words.KIND)]
    found = set(filter(is_kind, [*search.free("category", "boolean"), *numbered]))
    candidates = Schema(shape="ledger", columns=[c for c in search.columns if c.name in found], roles=search.roles)
    leaks = label_leaks(search.whole, candidates) if found else []
    return [name for name in candidates.names if name not in leaks]
