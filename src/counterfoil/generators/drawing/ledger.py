"""Drawing the twin of a ledger. Balances are computed here, never drawn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.base import window_for
from counterfoil.generators.contract import Blocks
from counterfoil.generators.drawing.accounts import BLOCK_ROWS, AccountSampler, Count, rows_each
from counterfoil.generators.drawing.sampler import Batch, Sampler
from counterfoil.generators.drawing.time_order import InTimeOrder, with_sort_keys
from counterfoil.generators.methods import check_continues
from counterfoil.generators.request import Request, by_column
from counterfoil.prepare.book import Drawn, Window, balances
from counterfoil.prepare.preparation import Preparation
from counterfoil.prepare.table import SECONDS_A_DAY
from counterfoil.prepare.vocabulary import Keys
from counterfoil.prepare.where import allowed_values, among
from counterfoil.schema.ledger import from_ledger, in_file_order

if TYPE_CHECKING:
    from counterfoil.generators.ledger_twin import LedgerTwin

Draw = Callable[[int, Window, np.random.Generator], Drawn]


def ledger_sampler(twin: "LedgerTwin", request: Request) -> Sampler:
    blocks, allowed = Blocks.of(request.seed), allowed_values(request.check_for(twin.source), twin.preparation)
    draw, start = _way_to_draw(twin, request)
    own = Window(twin.start, twin.end)
    window = window_for(start, request.days[1], own)
    several = bool(request.num_rows) or (request.num_accounts or twin.accounts) > 1
    ledger = _Ledger(twin, draw, window, allowed, blocks.entropy, several)
    sampler = AccountSampler(
        ledger.draw,
        ledger.restore,
        request,
        blocks,
        twin.accounts,
        rows_each(twin.rows / twin.accounts, own, window),
        block_rows=getattr(twin.model, "block_rows", BLOCK_ROWS),
        alone=getattr(twin.model, "draws_alone", False),
    )
    return sampler if twin.form.by_account else InTimeOrder(sampler, ledger.with_row_identifiers)


def _way_to_draw(twin: "LedgerTwin", request: Request) -> tuple[Draw, int | None]:
    """The method's way to draw what was asked for, and the first day if one was given."""
    start, end = request.days
    if not request.first:
        return twin.model.draw, start
    check_continues(twin.method)
    from counterfoil.generators.sequence.first import first_of

    first = first_of(by_column("--first", request.first, twin.source), twin.source, twin.form, twin.preparation)
    if first.moment is not None:
        day = int(first.moment // SECONDS_A_DAY)
        if start not in (None, day) or (end is not None and end < day):
            raise CounterfoilError("A date in --first is the twin's start. It does not fit --start or --end.")
        start = day
    return partial(twin.model.draw, first=first), start


@dataclass(frozen=True)
class _Ledger:
    twin: "LedgerTwin"
    method: Draw
    window: Window
    allowed: dict[str, Array]
    salt: int
    several: bool  # accounts may be drawn

    def draw(self, accounts: int, rng: np.random.Generator) -> tuple[Array, Drawn]:
        drawn = self.method(accounts, self.window, rng)
        columns, meets = self._columns(drawn) if self.allowed else {}, np.ones(len(drawn.account), bool)
        for name, values in self.allowed.items():
            meets &= among(columns[name], values)
        drawn = drawn.of_accounts(np.unique(drawn.account[meets]))
        return drawn.account, drawn

    def restore(self, drawn: Drawn, rows: int, before: Count) -> Batch:
        """By account, the rows are finished. In time order they have sort keys, and still lack their identifiers."""
        if rows < len(drawn.account):
            drawn = drawn.of_accounts(np.arange(drawn.account[rows - 1] + 1), rows)
        schema, form, owners = self.twin.source, self.twin.form, before.accounts + drawn.account
        frame = self._without_row_identifiers(drawn, Keys(before.rows + np.arange(rows), owners, self.salt))
        if not form.by_account:  # while every row still has its time
            frame = with_sort_keys(frame, str(schema.roles.time), before.rows, form.newest_first)
        balance = balances(drawn.account, drawn.amount, drawn.opening) if schema.roles.balance else None
        frame = from_ledger(frame, drawn.amount, balance, form, schema)
        if not schema.roles.account and self.several:
            # One statement has no account column, and several accounts cannot do without.
            name = next(name for marks in count() if (name := "account" + "_" * marks) not in schema.names)
            frame = frame.insert_column(0, pl.Series(name, owners + 1))
            schema = schema.model_copy(update={"roles": schema.roles.model_copy(update={"account": name})})
        accounts = self._accounts_table(drawn, frame, before.accounts)
        if form.by_account:
            frame = self.with_row_identifiers(in_file_order(frame, form, schema), before.rows)
        return Batch(frame, accounts)

    def with_row_identifiers(self, frame: pl.DataFrame, before: int) -> pl.DataFrame:
        """They follow the rows' places in the file, so that ascending ones stay ascending."""
        keys = {name: key for name, key in self.twin.preparation.keys.items() if key.per == "row"}
        filled, places = {name: frame[name].to_numpy() for name in keys}, before + np.arange(len(frame))
        return frame.with_columns(Preparation(keys=keys).restore(filled, Keys(places, places, self.salt)).get_columns())

    def _without_row_identifiers(self, drawn: Drawn, keys: Keys) -> pl.DataFrame:
        """Typed columns but for the money. Those of row identifiers say only where they are filled."""
        columns, preparation = self._columns(drawn), self.twin.preparation
        of_accounts = {name: key for name, key in preparation.keys.items() if key.per == "account"}
        frame = preparation.model_copy(update={"keys": of_accounts}).restore(columns, keys)
        return frame.with_columns(pl.Series(name, columns[name] != 0) for name in preparation.keys.keys() - of_accounts)

    def _columns(self, drawn: Drawn) -> dict[str, Array]:
        columns, form = {name: values[drawn.account] for name, values in drawn.accounts.items()}, self.twin.form
        if amount := self.twin.source.roles.amount:  # a rule may add it up with another column
            columns[amount] = drawn.amount * (form.written_sign or np.sign(drawn.amount)) / 10**form.decimals
        return self.twin.preparation.complete(drawn.rows | columns)

    def _accounts_table(self, drawn: Drawn, ledger: pl.DataFrame, before: int) -> pl.DataFrame | None:
        if not self.twin.attributes:
            return None
        numbers = before + np.arange(len(drawn.opening))
        names = ledger[str(self.twin.source.roles.account)].gather(np.flatnonzero(np.diff(drawn.account, prepend=-1)))
        return self.twin.attributes.restore(drawn.accounts, names, Keys(numbers, numbers, self.salt))
