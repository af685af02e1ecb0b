"""Working out which column is the account, the time, the amount and so on, from names and values."""

import re
from collections.abc import Callable, Collection, Iterable
from itertools import combinations, permutations

import numpy as np
import polars as pl

from counterfoil.schema import signs, words
from counterfoil.schema.leaks import label_leaks
from counterfoil.schema.model import NUMERIC, TEMPORAL, Column, Roles, Schema, Shape, as_text
from counterfoil.schema.sample import class_counts, spread
from counterfoil.schema.types import ENOUGH_ROWS
from counterfoil.schema.words import says

COLUMN_ROLES = ("account", "time", "amount", "debit", "credit", "balance", "party", "label")

ROWS_PER_ACCOUNT = 2
MAX_BLANK_SHARE = 0.2
STATEMENT_ROWS_A_DAY = 20
STATEMENT_COLUMNS = 5
RECONCILED = 0.5  # of rows, in the file's own same-day order
CLEARLY_BETTER = 0.05
ONE_SIDED = 0.9  # of rows use just one of the debit and credit columns
MAX_TRIED = 4  # columns tried in a role against the balances
TRIAL_ROWS = 20_000
MAX_KINDS, MAX_UNNAMED_KINDS = 100, 30
MIN_CLASS_ROWS = 5
FEW_PARTIES = 5


class RoleFinder:
    """Fills in the roles that were not given. `settled` names those that were, if only as having no column."""

    def __init__(self, frame: pl.DataFrame, columns: list[Column], given: Roles, settled: Collection[str]) -> None:
        self.whole, self.frame, self.columns, self.settled = frame, spread(frame), columns, set(settled)
        self.roles = given.model_copy(deep=True)

    def find(self, shape: Shape | None) -> tuple[Roles, Shape]:
        self._fill("time", self._time)
        self._fill("label", self._named_label)
        self._find_money(shape)
        self._fill("account", self._account)
        self._prefer_booking_dates()
        reconciles = self._check_against_balances()
        self._fill("party", self._party)
        shape = shape or ("ledger" if self._is_ledger(reconciles) else "table")
        if shape == "ledger":
            self._fill("kind", self._kinds)
        else:
            self._fill("label", self._last_column_label)
            for role in {"debit", "credit", "balance"} - self.settled:
                setattr(self.roles, role, None)
        return self.roles, shape

    def _fill(self, role: str, find: Callable[[], object]) -> None:
        if role not in self.settled and not getattr(self.roles, role):
            setattr(self.roles, role, find())

    def _free(self, *types: str) -> list[str]:
        """Columns of these types that have values and no role yet."""
        taken = {getattr(self.roles, role) for role in COLUMN_ROLES} | {*self.roles.kind}
        typed = (column.name for column in self.columns if column.type in types and column.name not in taken)
        return [name for name in typed if self._blank_share(name) < 1]

    def _blank_share(self, name: str) -> float:
        return self.whole[name].null_count() / len(self.whole)

    def _best(self, names: Iterable[str], *preferred: re.Pattern[str]) -> str | None:
        """The best filled of `names`, by the first preferred meaning that it has, then by its place in the file."""

        def faults(name: str) -> tuple[bool, ...]:
            sparse = self._blank_share(name) > MAX_BLANK_SHARE
            return sparse, says(name, words.SECONDARY), *(not says(name, meaning) for meaning in preferred)

        return min(names, key=faults, default=None)

    def _time(self) -> str | None:
        dated = [name for name in self._free(*TEMPORAL) if not says(name, words.PERSONAL_DATE)]
        # An opening date repeats on each row of its account; the time of the rows has far more values.
        most = max((self.frame[name].cast(pl.Date).n_unique() for name in dated), default=0)
        lively = (name for name in dated if self.frame[name].n_unique() >= most / 2)
        return self._best(lively, words.RECORD) or self._best(n for n in self._free(*NUMERIC) if says(n, words.ELAPSED))

    def _has_two_classes(self, name: str) -> bool:
        classes = class_counts(self.frame[name])
        if classes is not None and len(classes) < 2:  # the other may be rare
            classes = class_counts(self.whole[name])
        return len({as_text(value).lower() for value in classes or ()}) == 2

    def _named_label(self) -> str | None:
        for meaning in (words.FRAUD, words.LABEL):
            named = [name for name in self._free("category", "integer", "boolean") if says(name, meaning)]
            if found := [name for name in reversed(named) if self._has_two_classes(name)]:
                return min(found, key=lambda name: len(words.plain(name).split()))
        return None

    def _last_column_label(self) -> str | None:
        name = self.columns[-1].name
        if name not in self._free("category", "integer", "boolean") or not self._has_two_classes(name):
            return None
        return name if min((class_counts(self.whole[name]) or {0: 0}).values()) >= MIN_CLASS_ROWS else None

    def _numbers(self, meaning: re.Pattern[str]) -> list[str]:
        return [n for n in self._free(*NUMERIC) if says(n, meaning) and not says(n, words.RATE, words.KIND)]

    def _find_money(self, shape: Shape | None) -> None:
        roles = self.roles
        self._fill("balance", lambda: self._best(self._numbers(words.BALANCE)))
        if not roles.amount and not roles.money_in:
            self._find_sides()
        if not roles.debit and not roles.credit:
            named = self._numbers(words.AMOUNT)
            # Numbered amounts (bill_1, bill_2) are a row's attributes, not its amount.
            single = [name for name in named if not re.search(r"\d$", name) or len(named) == 1]
            self._fill("amount", lambda: self._best(single) or self._unnamed_amount(shape))

    def _unnamed_amount(self, shape: Shape | None) -> str | None:
        """Money, that with both signs first. In what is known to be a ledger, other numbers will do."""
        if not self._is_dated():
            return None
        others = [n for n in self._free("float", "integer") if not says(n, words.RATE, words.QUANTITY, words.KIND)]
        signed = {name for name in (*self._free("money"), *others) if (self.frame[name] < 0).any()}
        others = [
            name for name in others if shape == "ledger" and (name in signed or self.frame[name].dtype.is_float())
        ]
        return self._best(sorted(self._free("money") or others, key=lambda name: name not in signed))

    def _find_sides(self) -> None:
        """Debit and credit columns: named so, and never both used in a row."""
        roles = self.roles
        empty = [column.name for column in self.columns if self._blank_share(column.name) == 1]
        sides = [
            [given] if given else self._numbers(meaning) + [name for name in empty if says(name, meaning)]
            for given, meaning in ((roles.debit, words.DEBIT), (roles.credit, words.CREDIT))
        ]
        pairs = [(debit, credit) for debit in sides[0] for credit in sides[1] if debit != credit]
        if self._is_dated() and not self._numbers(words.AMOUNT):
            gappy = [name for name in self._free(*NUMERIC) if not self._used(name).all() and self._could_be_money(name)]
            for first, second in combinations(gappy[:MAX_TRIED], 2):
                # Debits come first, unless the second column has far more rows.
                swapped = self._used(second).sum() > 2 * self._used(first).sum() + signs.BY_CHANCE
                pairs.append((second, first) if swapped else (first, second))
        for debit, credit in pairs:
            out, into = self._used(debit), self._used(credit)
            one, both = int((out ^ into).sum()), int((out & into).sum())
            named = (
                says(debit, words.DEBIT) and says(credit, words.CREDIT) and not self._has_single_amount(debit, credit)
            )
            if one >= (ONE_SIDED / 2 if named else ONE_SIDED) * len(self.frame) and both <= (1 - ONE_SIDED) * one:
                self._fill("debit", lambda: debit)  # noqa: B023 - called at once
                self._fill("credit", lambda: credit)  # noqa: B023
                return

    def _could_be_money(self, name: str) -> bool:
        """Whole numbers are not if they are flags, or if their name says what they are."""
        is_plain = self.frame[name].has_nulls() and not says(name, words.RATE, words.QUANTITY, words.KIND, words.NUMBER)
        return name in self._free("money") or (is_plain and bool((self.frame[name].abs() > 1).any()))

    def _has_single_amount(self, *sides: str) -> bool:
        return any(name not in sides and self._blank_share(name) == 0 for name in self._numbers(words.AMOUNT))

    def _used(self, name: str) -> pl.Series:
        return self.frame[name].cast(pl.Float64, strict=False).fill_null(0) != 0

    def _is_dated(self) -> bool:
        return self.roles.time is not None and self.frame[self.roles.time].dtype.is_temporal()

    def _repeats(self, name: str) -> bool:
        if self._blank_share(name) > MAX_BLANK_SHARE:
            return False
        distinct = self.frame[name].n_unique()
        if distinct == 1 or len(self.frame) >= ROWS_PER_ACCOUNT * distinct:
            return True
        # Few of an account's rows may be in the sample.
        in_doubt = distinct < len(self.frame) < len(self.whole)
        return in_doubt and len(self.whole) >= ROWS_PER_ACCOUNT * self.whole[name].n_unique()

    def _account(self) -> str | None:
        owners = words.ACCOUNT, words.CUSTOMER
        keys = [name for name in self._free("identifier") if not says(name, words.PARTY, words.PLACE)]
        named = [name for name in keys if says(name, *owners)]
        named += [n for n in self._free("category", "text") if self._is_owner_name(n)]
        # Cards that are numbered 0, 1, 2 within each customer do not tell accounts apart.
        customers = (n for n in named if says(n, words.CUSTOMER) and not says(n, words.FREE_TEXT) and self._repeats(n))
        fewest = max((self.frame[name].n_unique() for name in customers), default=0) / 2
        named = [name for name in named if self.frame[name].n_unique() >= fewest]
        unnamed = [name for name in keys if not says(name, words.RECORD, words.FREE_TEXT, words.CODE)]
        for names in (named, unnamed if self._is_dated() and self._has_money() else []):
            if found := self._best((n for n in names if self._repeats(n) and not self._is_payees(n)), *owners):
                return found
        return None

    def _is_owner_name(self, name: str) -> bool:
        rest = [word for word in words.plain(name).split() if word != "name"]
        return self._is_dated() and len(rest) == 1 and says(rest[0], words.ACCOUNT, words.CUSTOMER)

    def _is_payees(self, name: str) -> bool:
        """Whether these are the other side's account numbers: one for each payee."""
        distinct = self.frame[name].n_unique()
        payees = (n for n in self._free("category", "text") if says(n, words.PARTY) and not says(n, words.PLACE))
        most = distinct + 0.2 * min(distinct, len(self.frame) - distinct)
        return distinct > 1 and any(self.frame.select(name, payee).n_unique() <= most for payee in payees)

    def _has_money(self) -> bool:
        return bool(self.roles.amount or self.roles.debit or self.roles.credit)

    def _reconciled_share(self, roles: Roles) -> float:
        names = {getattr(roles, role) for role in COLUMN_ROLES} - {None}
        rows = self.whole.head(TRIAL_ROWS).select(names)
        rows = signs.in_time_order(rows, roles, signs.is_newest_first(rows, roles))
        followers = len(rows) - (rows[roles.account].n_unique() if roles.account else 1)
        return np.count_nonzero(signs.balance_votes(rows, roles)) / max(followers, 1)

    def _prefer_booking_dates(self) -> None:
        """Of several dates, the balances follow that of the booking, whatever it is called."""
        roles, others = self.roles, self._free(*TEMPORAL)[:MAX_TRIED]
        if "time" in self.settled or not (others and roles.balance and self._has_money() and self._is_dated()):
            return
        needed = max(RECONCILED, self._reconciled_share(roles) + CLEARLY_BETTER)
        for name in others:
            if (share := self._reconciled_share(roles.model_copy(update={"time": name}))) > needed:
                roles.time, needed = name, share

    def _check_against_balances(self) -> bool:
        """Let running balances overrule names: take the account, amount and balance under which most rows add up."""
        roles = self.roles
        likely = [roles.amount, roles.balance, *self._free("money", "float"), *self._free("integer")]
        numbers = [name for name in likely if name and self.frame[name].dtype.is_numeric()][:MAX_TRIED]
        if not self._is_dated() or len(numbers) + bool(roles.debit) < 2:
            return False
        if roles.balance and self._has_money() and self._reconciled_share(roles) >= RECONCILED:
            return True
        keys = [name for name in self._free("identifier", "integer", "category") if self._repeats(name)]
        pairs = [(None, name) for name in numbers] if roles.debit else permutations(numbers, 2)
        trials = [
            roles.model_copy(update={"account": account, "amount": amount, "balance": balance})
            for amount, balance in pairs
            for account in dict.fromkeys([roles.account, None, *keys[:MAX_TRIED]])
            if account is None or account not in (amount, balance)
            if self._could_run(amount, balance)
        ]
        allowed = [t for t in trials if all(getattr(t, role) == getattr(roles, role) for role in self.settled)]
        share, best = max(((self._reconciled_share(t), t) for t in allowed), key=lambda s: s[0], default=(0, roles))
        if share >= RECONCILED:
            self.roles = best
        return share >= RECONCILED

    def _could_run(self, amount: str | None, balance: str) -> bool:
        """A quick sieve: a running balance takes a new value on most rows."""
        known = self.frame[balance].head(TRIAL_ROWS).drop_nulls()
        return known.n_unique() > len(known) / 4 and not (
            amount and says(balance, words.AMOUNT) and says(amount, words.BALANCE)
        )

    def _party(self) -> str | None:
        if not self._is_dated():
            return None

        def usable(*types: str) -> list[str]:
            plain = (n for n in self._free(*types) if not says(n, words.PLACE, words.KIND, words.CODE, words.CUSTOMER))
            return [name for name in plain if len(self.frame) == 1 or self.frame[name].n_unique() > 1]

        texts, keys = sorted(usable("text", "category"), key=self._has_few_values), usable("identifier")
        payees = [name for name in keys if says(name, words.PARTY)]
        return (
            self._best((name for name in texts if says(name, words.PARTY)), words.FREE_TEXT)
            or self._best(name for name in payees if self._blank_share(name) <= MAX_BLANK_SHARE)
            or self._best(name for name in texts if says(name, words.FREE_TEXT) and not says(name, words.ACCOUNT))
            or self._best(payees)
            or self._best(usable("text"))
            or self._best(n for n in self._free("category") if says(n, words.PARTY) and says(n, words.FREE_TEXT))
            or self._best(name for name in keys if self.roles.account and self._is_other_account(name))
            or self._best(name for name in self._free("text", "category") if self._reads_like_names(name))
        )

    def _has_few_values(self, name: str) -> bool:
        return self.frame[name].n_unique() < min(FEW_PARTIES, len(self.frame))

    def _reads_like_names(self, name: str) -> bool:
        """Words that differ from row to row. In a short statement, they are too few to be typed as text."""
        if (
            self.frame[name].dtype != pl.String
            or len(self.frame) > MAX_KINDS
            or says(name, words.PLACE, words.CUSTOMER)
        ):
            return False
        values = self.frame[name].drop_nulls().unique()
        names = sum(len(value) > 3 and not signs.direction_in(value) for value in values)
        return len(values) > 1 and names > len(self.frame) / 2 and self._has_money()

    def _is_other_account(self, name: str) -> bool:
        return says(name, words.ACCOUNT) and self._varies_within_accounts(name)

    def _varies_within_accounts(self, name: str) -> bool:
        account = self.roles.account
        if account is None:
            return self.frame[name].n_unique() > 1
        return self.frame.select(account, name).n_unique() > self.frame[account].n_unique()

    def _is_ledger(self, reconciles: bool) -> bool:
        roles = self.roles
        if not self._is_dated():
            return False
        if reconciles or roles.account:
            return reconciles or self._repeats(roles.account or "")
        days = self.frame[roles.time or ""].cast(pl.Date).n_unique()
        if not self._has_money() or len(self.frame) > STATEMENT_ROWS_A_DAY * days:
            return False
        if any(map(self._has_a_row_each, self._free("identifier"))):
            return False
        two_way = not roles.amount or roles.money_in or (self.frame[roles.amount] < 0).any()
        if two_way or signs.with_sign_convention(self.frame, roles).money_in:
            return True
        return roles.party is not None and len(self.columns) <= STATEMENT_COLUMNS

    def _has_a_row_each(self, name: str) -> bool:
        """Whether the rows are of different customers or accounts, rather than one account's."""
        owners = says(name, words.ACCOUNT, words.CUSTOMER) and not says(name, words.PARTY, words.FREE_TEXT)
        return owners and self.frame[name].n_unique() >= max(ENOUGH_ROWS, 0.9 * len(self.frame))

    def _kinds(self) -> list[str]:
        def is_kind(name: str) -> bool:
            limit = MAX_KINDS if says(name, words.KIND) else MAX_UNNAMED_KINDS
            others = words.PLACE, words.CURRENCY, words.FREE_TEXT, words.ACCOUNT, words.PARTY, words.KEY
            elsewhere = says(name, words.FRAUD) or (says(name, *others) and not says(name, words.KIND))
            return not elsewhere and self.frame[name].n_unique() <= limit and self._varies_within_accounts(name)

        numbered = [name for name in self._free("integer") if says(name, words.KIND)]
        found = {name for name in [*self._free("category", "boolean"), *numbered] if is_kind(name)}
        candidates = Schema(shape="ledger", columns=[c for c in self.columns if c.name in found], roles=self.roles)
        leaks = label_leaks(self.whole, candidates) if found else []
        return [name for name in candidates.names if name not in leaks]


def positive_class(label: pl.Series) -> str | None:
    """The class of interest in a two-class label: the one that reads as yes, or else the rarer."""
    counts = class_counts(label, 2) or {}
    classes = [as_text(value) for value in sorted(sorted(counts, reverse=True), key=counts.__getitem__)]
    if len(classes) != 2:
        return None
    agreeing = [value for value in classes if words.YES.fullmatch(words.plain(value)) and not value.startswith("-")]
    return str(agreeing[0] if len(agreeing) == 1 and "2" not in classes else classes[0])
