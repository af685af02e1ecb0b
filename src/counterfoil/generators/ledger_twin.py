"""The twin of a ledger: prepare, method, restore. Balances are computed here, never drawn."""

import logging
import time
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.generators.base import MOST_YEARS, Twin
from counterfoil.generators.drawing.ledger import ledger_sampler
from counterfoil.generators.drawing.sampler import Sampler
from counterfoil.generators.methods import DEFAULTS, model_class
from counterfoil.generators.request import Request
from counterfoil.generators.settings import FitSettings
from counterfoil.prepare.attributes import Attributes
from counterfoil.prepare.book import Book
from counterfoil.prepare.bookkeeping import book_of, thinned_ledger
from counterfoil.prepare.preparation import ColumnTreatment, Preparation
from counterfoil.prepare.rules import find_rules
from counterfoil.prepare.table import SECONDS_A_DAY
from counterfoil.prepare.thinning import Thinning, rows_to_learn
from counterfoil.progress import track
from counterfoil.schema.ledger import LedgerForm, to_ledger
from counterfoil.schema.model import Schema

logger = logging.getLogger(__name__)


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
        thinning: Thinning | None = None,
    ) -> "LedgerTwin":
        """With `thinning`, `frame` holds only the rows that it kept."""
        roles = schema.roles
        if not thinning and (thinning := _thinning(frame, schema, method, rng, settings)):
            frame = frame.filter(thinning.keeps(frame))
        if thinning and thinning.sampled_accounts < thinning.accounts:
            logger.info(thinning.describe())
        with track("Preparing the columns"):
            form, preparation, attributes, book = _prepared(frame, schema, accounts, thinning, rng)
        days = book.rows.columns[book.time] // SECONDS_A_DAY
        start, end = int(days.min()), int(days.max())
        if end - start > 366 * MOST_YEARS:
            raise CounterfoilError(
                f"The dates in {roles.time!r} span more than {MOST_YEARS} years. Check them for placeholders."
            )
        if settings.extend:
            book = settings.extend(book, preparation, attributes)
        model = model_class(method, "ledger").fit(book, rng, settings)
        # A method that makes up references of its own hands them over, since only the vocabularies spell codes.
        for code, stencil in getattr(model, "references", {}).items():
            preparation.vocabularies[str(book.party)].entries[code] = stencil
        return cls(
            source=schema,
            rows=thinning.rows if thinning else len(frame),
            preparation=preparation,
            treatment=_treatment(preparation, schema),
            method=method,
            model=model,
            form=form,
            accounts=thinning.accounts if thinning else frame[roles.account].n_unique() if roles.account else 1,
            start=start,
            end=end,
            attributes=attributes,
        )

    def sampler(self, request: Request) -> Sampler:
        return ledger_sampler(self, request)


def _thinning(
    frame: pl.DataFrame, schema: Schema, method: str, rng: np.random.Generator, settings: FitSettings
) -> Thinning | None:
    roles, keeps_frauds = schema.roles, method == DEFAULTS["ledger"] and not settings.extend
    if not (wanted := rows_to_learn(len(frame), schema, settings.work_deadline - time.monotonic(), keeps_frauds)):
        return None
    labels = frame[roles.label] if roles.label and keeps_frauds else None
    return Thinning.plan(lambda names: [pl.DataFrame([frame[name] for name in names])], roles, wanted, labels, rng)


def _prepared(
    frame: pl.DataFrame,
    schema: Schema,
    accounts: tuple[pl.DataFrame, Schema] | None,
    thinning: Thinning | None,
    rng: np.random.Generator,
) -> tuple[LedgerForm, Preparation, Attributes | None, Book]:
    roles = schema.roles
    if accounts and not roles.account:
        raise CounterfoilError("An accounts table needs a ledger with an account column. Name it with --account.")
    ledger, extras = thinned_ledger(frame, schema, thinning) if thinning else (to_ledger(frame, schema), None)
    as_filed = np.argsort(ledger.order)
    rows = frame.with_columns(ledger.rows[str(roles.time)].gather(as_filed))  # with undated rows' times filled in
    ledger.rows = ledger.rows.select(pl.nth(schema.names.index(roles.account or str(roles.time))))  # frees the rest
    preparation, table = Preparation.fit(
        rows,
        schema,
        ledger.account[as_filed],
        find_rules(rows, schema),
        rng,
        roles.money,
        thinning.values_of if thinning else lambda name: (),
    )
    attributes, of_accounts = None, None
    if accounts:
        keys = ledger.rows.to_series().unique(maintain_order=True)
        attributes, of_accounts = Attributes.fit(*accounts, keys, thinning is not None, rng)
    book = book_of(ledger, table.take(ledger.order), roles, of_accounts, rng)
    return ledger.form, preparation, attributes, replace(book, vocabularies=preparation.vocabularies, extras=extras)


def _treatment(preparation: Preparation, schema: Schema) -> list[ColumnTreatment]:
    money = [
        ColumnTreatment(
            name=name,
            action="worked out from the amounts" if name == schema.roles.balance else "drawn from rounded bins",
        )
        for name in schema.roles.money
    ]
    return sorted([*preparation.treatment, *money], key=lambda column: schema.names.index(column.name))
