"""The state of a search for roles: those found so far, and what can be asked of the columns that are left."""

import re
from collections.abc import Callable, Iterable

import polars as pl

from counterfoil.schema import words
from counterfoil.schema.given import Given
from counterfoil.schema.model import COLUMN_ROLES, Column
from counterfoil.schema.sample import spread
from counterfoil.schema.words import says

ROWS_PER_ACCOUNT = 2
MAX_BLANK_SHARE = 0.2


class Search:
    """`sample` is all of `whole`, or a spread of its rows if it is large."""

    def __init__(self, frame: pl.DataFrame, columns: list[Column], given: Given) -> None:
        self.whole, self.sample, self.columns = frame, spread(frame), columns
        self.roles, self.settled, self._repeating = given.roles.model_copy(deep=True), given.settled, given.repeating
        self.blank_share = {values.name: values.null_count() / len(frame) for values in frame}
        self._distinct: dict[str, int] = {}

    def fill(self, role: str, find: Callable[["Search"], object]) -> None:
        """Look for a role, unless it was found or the user gave it, if only as having no column."""
        if role not in self.settled and not getattr(self.roles, role):
            setattr(self.roles, role, find(self))

    def free(self, *types: str) -> list[str]:
        """Columns of these types that have values and no role yet."""
        taken = {getattr(self.roles, role) for role in COLUMN_ROLES} | {*self.roles.kind}
        typed = (column.name for column in self.columns if column.type in types and column.name not in taken)
        return [name for name in typed if self.blank_share[name] < 1]

    def best(self, names: Iterable[str], *preferred: re.Pattern[str]) -> str | None:
        """The best filled of `names`, by the first preferred meaning that it has, then by its place in the file."""

        def faults(name: str) -> tuple[bool, ...]:
            return self.is_sparse(name), says(name, words.SECONDARY), *(not says(name, each) for each in preferred)

        return min(names, key=faults, default=None)

    def is_sparse(self, name: str) -> bool:
        return self.blank_share[name] > MAX_BLANK_SHARE

    def distinct(self, name: str) -> int:
        """The number of values in the sample."""
        if name not in self._distinct:
            self._distinct[name] = self.sample[name].n_unique()
        return self._distinct[name]

    def repeats(self, name: str) -> bool:
        """Whether each value has enough rows to be an account."""
        if self.is_sparse(name):
            return False
        distinct = self.distinct(name)
        if name in self._repeating or distinct == 1 or len(self.sample) >= ROWS_PER_ACCOUNT * distinct:
            return True
        # Few of an account's rows may be in the sample.
        in_doubt = len(self.sample) < len(self.whole) and (
            distinct < len(self.sample) or says(name, words.ACCOUNT, words.CUSTOMER)
        )
        return in_doubt and len(self.whole) >= ROWS_PER_ACCOUNT * self.whole[name].n_unique()

    def varies_within_accounts(self, name: str) -> bool:
        if (account := self.roles.account) is None:
            return self.distinct(name) > 1
        return self.sample.select(account, name).n_unique() > self.distinct(account)

    @property
    def is_dated(self) -> bool:
        return self.roles.time is not None and self.sample[self.roles.time].dtype.is_temporal()

    @property
    def has_money(self) -> bool:
        return bool(self.roles.amount or self.roles.debit or self.roles.credit)
