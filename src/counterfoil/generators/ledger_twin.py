"""The twin of a ledger: prepare, method, restore. Balances are computed here, never drawn."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.base import MOST_YEARS, Twin, window_for
from counterfoil.generators.contract import Blocks
from counterfoil.generators.methods import check_continues, model_class
from counterfoil.generators.request import Request, by_column
from counterfoil.generators.sequence.first import first_of
from counterfoil.generators.settings import FitSettings
from counterfoil.parallel import in_order
from counterfoil.prepare.attributes import Attributes
from counterfoil.prepare.book import Drawn, Window, balances
from counterfoil.prepare.bookkeeping import book_of
from counterfoil.prepare.preparation import ColumnTreatment, Preparation
from counterfoil.prepare.rarity import FEWEST
from counterfoil.prepare.rules import find_rules
from counterfoil.prepare.table import SECONDS_A_DAY
from counterfoil.prepare.vocabulary import Keys
from counterfoil.prepare.where import allowed_values, among
from counterfoil.progress import track
from counterfoil.schema.ledger import LedgerForm, from_ledger, in_file_order, to_ledger
from counterfoil.schema.model import Schema
from counterfoil.stats.split import hold_out

logger = logging.getLogger(__name__)

BLOCK_ROWS = 100_000
FEWEST_IN_BLOCK, MOST_IN_BLOCK = 64, 30_000  # accounts
ROWS_A_SECOND, ALWAYS_LEARNED_ROWS = 25_000, 50_000  # for --max-time: the work that cannot be cut short
# A condition is given up on once this many blocks' rows have been drawn for each account that met it.
MOST_BLOCKS_PER_MATCH = 3

Draw = Callable[[int, Window, np.random.Generator], Drawn]


class LedgerTwin(Twin):
    shape: Literal["ledger"] = "ledger"
    form: LedgerForm
    accounts: int
    start: int
    end: int
    attributes: Attributes | None

    @classmethod
    def fit(
        cls,
        frame: pl.DataFrame,
        schema: Schema,
        accounts: tuple[pl.DataFrame, Schema] | None,
        method: str,
        rng: np.random.Generator,
        settings: FitSettings,
    ) -> "LedgerTwin":
        roles, ledger = schema.roles, to_ledger(_affordable(frame, schema, settings.work_deadline, rng), schema)
        as_filed = np.argsort(ledger.order)
        money = [name for name in (roles.amount, roles.debit, roles.credit, roles.balance) if name]
        rows = ledger.rows[as_filed]
        preparation, table = Preparation.fit(
            rows, schema, ledger.account[as_filed], find_rules(rows, schema), rng, money
        )
        attributes, of_accounts = None, None
        if accounts:
            if not roles.account:
                raise CounterfoilError(
                    "An accounts table needs a ledger with an account column. Name it with --account."
                )
            attributes, of_accounts = Attributes.fit(
                *accounts, ledger.rows[roles.account].unique(maintain_order=True), rng
            )
        book = book_of(ledger, table.take(ledger.order), roles, of_accounts, rng)
        book = replace(book, vocabularies=preparation.vocabularies)
        days = book.rows.columns[book.time] // SECONDS_A_DAY
        start, end = int(days.min()), int(days.max())
        if end - start > 366 * MOST_YEARS:
            raise CounterfoilError(
                f"The dates in {roles.time!r} span more than {MOST_YEARS} years. Check them for placeholders."
            )
        actions = dict.fromkeys(money, "drawn from rounded bins") | {roles.balance: "worked out from the amounts"}
        treatment = [*preparation.treatment, *(ColumnTreatment(name=name, action=actions[name]) for name in money)]
        if settings.extend:
            book = settings.extend(book, preparation, attributes)
        model = model_class(method, "ledger").fit(book, rng, settings)
        # A method that makes up references of its own hands them over, since only the vocabularies spell codes.
        for code, stencil in getattr(model, "references", {}).items():
            preparation.vocabularies[str(book.party)].entries[code] = stencil
        return cls(
            source=schema,
            rows=len(frame),
            preparation=preparation,
            treatment=sorted(treatment, key=lambda column: schema.names.index(column.name)),
            method=method,
            model=model,
            form=ledger.form,
            accounts=frame[roles.account].n_unique() if roles.account else 1,
            start=start,
            end=end,
            attributes=attributes,
        )

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        return (ledger for ledger, _ in self.batches_with_accounts(request))

    def batches_with_accounts(self, request: Request) -> Iterator[tuple[pl.DataFrame, pl.DataFrame | None]]:
        """Parts of the ledger, each with its rows of the accounts table if one was learned."""
        blocks = Blocks.of(request.seed)
        parts = self._drawn(request, blocks)
        if not self.form.by_account:  # a file in time order can only be written once every account is there
            parts = iter([Drawn.joined(list(parts))])
        several = bool(request.num_rows) or (request.num_accounts or self.accounts) > 1
        rows = accounts = 0
        for drawn in parts:
            yield self._restore(drawn, rows, accounts, blocks.entropy, several)
            rows, accounts = rows + len(drawn.account), accounts + len(drawn.opening)

    def _drawn(self, request: Request, blocks: Blocks) -> Iterator[Drawn]:
        """Blocks of accounts that have rows and meet the conditions, until there are as many as were asked for."""
        allowed = allowed_values(request.check_for(self.source), self.preparation)
        draw, window = self._drawing(request)
        # A network fills the cores by itself and reports its own progress, so its blocks come one after another.
        alone = getattr(self.model, "draws_alone", False)
        each = map if alone else in_order
        rows_each = max(self.rows / self.accounts * (window.end - window.start + 1) / (self.end - self.start + 1), 1)
        block_rows = getattr(self.model, "block_rows", BLOCK_ROWS)
        size = int(np.clip(block_rows / rows_each, FEWEST_IN_BLOCK, MOST_IN_BLOCK))
        missing = int(request.num_rows or request.num_accounts or self.accounts)
        tried = kept = numbered = 0
        with nullcontext(lambda _: None) if alone else track("Drawing accounts", missing) as advance:
            while missing:
                if tried * rows_each > MOST_BLOCKS_PER_MATCH * block_rows * (kept + 1):
                    raise CounterfoilError(
                        f"Only {kept:,} of {tried:,} accounts drawn meet the conditions. Ask for something commoner."
                    )
                wanted = missing / rows_each if request.num_rows else missing
                wanted = int(np.ceil(wanted * (1.5 * (tried + 1) / (kept + 1) if tried else 1)))
                wanted = min(wanted, size if alone else 4 * size) if allowed else wanted
                count = -(-wanted // size)
                jobs = [(numbered + block, -(-wanted // count)) for block in range(count)]
                tried, numbered = tried + wanted, numbered + count
                for drawn in each(partial(self._block, draw, window, allowed, blocks), jobs):
                    kept += len(drawn.opening)
                    drawn = drawn.head(rows=missing) if request.num_rows else drawn.head(accounts=missing)
                    if made := len(drawn.account if request.num_rows else drawn.opening):
                        advance(made)
                        yield drawn
                    if not (missing := missing - made):
                        break

    def _drawing(self, request: Request) -> tuple[Draw, Window]:
        """The method's way to draw what was asked for, and the days to draw."""
        start, end = request.days
        if not request.first:
            return self.model.draw, window_for(start, end, Window(self.start, self.end))
        check_continues(self.method)
        first = first_of(by_column("--first", request.first, self.source), self.source, self.form, self.preparation)
        if first.moment is not None:
            day = int(first.moment // SECONDS_A_DAY)
            if start not in (None, day) or (end is not None and end < day):
                raise CounterfoilError("A date in --first is the twin's start. It does not fit --start or --end.")
            start = day
        return partial(self.model.draw, first=first), window_for(start, end, Window(self.start, self.end))

    def _block(
        self, draw: Draw, window: Window, allowed: dict[str, Array], blocks: Blocks, job: tuple[int, int]
    ) -> Drawn:
        drawn = draw(job[1], window, blocks.rng(job[0]))
        columns, meets = self._columns(drawn) if allowed else {}, np.ones(len(drawn.account), bool)
        for name, values in allowed.items():
            meets &= among(columns[name], values)
        return drawn.of_accounts(np.unique(drawn.account[meets]))

    def _columns(self, drawn: Drawn) -> dict[str, Array]:
        columns = {name: values[drawn.account] for name, values in drawn.accounts.items()}
        if amount := self.source.roles.amount:  # a rule may add it up with another column
            sign = self.form.written_sign or np.sign(drawn.amount)
            columns[amount] = drawn.amount * sign / 10**self.form.decimals
        return self.preparation.complete(drawn.rows | columns)

    def _restore(
        self, drawn: Drawn, rows: int, accounts: int, salt: int, several: bool
    ) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        schema, columns = self.source, self._columns(drawn)
        places = np.arange(len(drawn.account))
        if not self.form.by_account:
            places = np.argsort(np.argsort(columns[str(schema.roles.time)], kind="stable"))
        frame = self.preparation.restore(columns, Keys(rows + places, accounts + drawn.account, salt))
        balance = balances(drawn.account, drawn.amount, drawn.opening) if schema.roles.balance else None
        frame = from_ledger(frame, drawn.amount, balance, self.form, schema)
        if not schema.roles.account and several:
            # One statement has no account column, and several accounts cannot do without.
            name = next(
                name
                for name in ("account" + "_" * count for count in range(len(schema.names) + 1))
                if name not in schema.names
            )
            frame = frame.insert_column(0, pl.Series(name, accounts + drawn.account + 1))
            schema = schema.model_copy(update={"roles": schema.roles.model_copy(update={"account": name})})
        table = None
        if self.attributes:
            numbers = accounts + np.arange(len(drawn.opening))
            names = frame[str(schema.roles.account)].gather(np.flatnonzero(np.diff(drawn.account, prepend=-1)))
            table = self.attributes.restore(drawn.accounts, names, Keys(numbers, numbers, salt))
        return in_file_order(frame, self.form, schema), table


def _affordable(frame: pl.DataFrame, schema: Schema, deadline: float, rng: np.random.Generator) -> pl.DataFrame:
    """The ledger, or as many whole accounts as can be learned from before the deadline."""
    share = max((deadline - time.monotonic()) * ROWS_A_SECOND, ALWAYS_LEARNED_ROWS) / len(frame)
    if share >= 1 or not schema.roles.account or share * frame[schema.roles.account].n_unique() < 4 * FEWEST:
        return frame
    logger.info(f"To keep --max-time, the model learns from {share:.0%} of the accounts.")
    return hold_out(frame, schema, share, int(rng.integers(2**32)))[1]
