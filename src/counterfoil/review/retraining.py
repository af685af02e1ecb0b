"""Fitting a twin to real data and a review's marks."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.generators.ledger_twin import LedgerTwin
from counterfoil.generators.methods import model_class
from counterfoil.generators.settings import FitSettings
from counterfoil.generators.table_twin import TableTwin
from counterfoil.generators.twin import learn
from counterfoil.prepare.attributes import Attributes
from counterfoil.prepare.book import Book
from counterfoil.prepare.preparation import Preparation
from counterfoil.prepare.rarity import FEWEST
from counterfoil.prepare.table import Table
from counterfoil.review.adding import add_rows, add_statements
from counterfoil.review.encoding import Encoded, Shown, encode_samples, prepared_name, shown_columns
from counterfoil.review.file import ReviewFile
from counterfoil.review.flaws import Yardstick
from counterfoil.review.lessons import Lessons
from counterfoil.review.resuming import as_learned
from counterfoil.review.samples import SAMPLE, Mark, Pointer, attribute_name
from counterfoil.review.search import NOWHERE, Evidence
from counterfoil.schema.given import listed
from counterfoil.schema.model import Schema

FURTHER_EPOCHS = 2
BEYOND_CHANCE = 0.5

AnyTwin = TableTwin | LedgerTwin
Accounts = tuple[pl.DataFrame, Schema] | None


@dataclass(frozen=True)
class Marked:
    """The marked samples of all rounds, in the order of `marks`."""

    frame: pl.DataFrame
    marks: list[Mark]
    blank: Lessons = field(repr=False)

    @classmethod
    def read(cls, file: ReviewFile, real: pl.DataFrame, schema: Schema, accounts: Accounts) -> "Marked":
        if not (marks := dict(sorted(file.marks().items()))):
            raise CounterfoilError(f"{file.path} has no marks yet. Mark some samples with `counterfoil review`.")
        types = dict(real.schema) | {SAMPLE: pl.Int64()}
        if accounts:
            key = str(schema.roles.account).lower()
            types |= {attribute_name(name): kind for name, kind in accounts[0].schema.items() if name.lower() != key}
        parts = [part.filter(part[SAMPLE].is_in(list(marks))) for part in file.typed()]
        parts = [part for part in parts if len(part)]
        if missing := [name for name in types if any(name not in part for part in parts)]:
            raise CounterfoilError(
                f"The samples in {file.path} lack {listed(missing)}. Give the data and options of the reviewed model."
            )
        try:
            frame = pl.concat(pl.DataFrame([part[name].cast(kind) for name, kind in types.items()]) for part in parts)
        except pl.exceptions.PolarsError:
            raise CounterfoilError(f"The samples in {file.path} have other types than the data.") from None
        blank = Lessons(review_id=file.id, file_name=file.path.name, rounds=file.rounds(), added=0, flaws=[])
        return cls(frame, list(marks.values()), blank)

    def are_among(self, real: pl.DataFrame, schema: Schema) -> bool:
        """Whether accepted samples have been put among real rows: far more of them match than real rows do."""
        names = [column.name for column in schema.columns if column.type != "identifier"] or schema.names
        authentic = np.array([mark.authentic for mark in self.marks])[self.frame[SAMPLE].rle_id().to_numpy()]
        own, hashes = (pl.DataFrame([part[name] for name in names]).hash_rows() for part in (self.frame, real))
        matches = own.filter(pl.Series(authentic)).is_in(hashes.implode()).to_numpy()
        return len(matches) >= FEWEST and bool(
            matches.mean() > hashes.is_duplicated().to_numpy().mean() + BEYOND_CHANCE
        )


@dataclass
class _Teacher:
    """Steps in between preparation and method, so that what is public is settled by real rows alone."""

    marked: Marked
    schema: Schema
    rng: np.random.Generator
    lessons: Lessons

    def __call__(self, real: Table | Book, preparation: Preparation, attributes: Attributes | None = None) -> Any:
        seen = encode_samples(self.marked.frame, self.schema, real, preparation, attributes, self.rng)
        shown = shown_columns(self.schema, preparation, attributes)
        evidence = self._evidence(seen, shown)
        self.lessons.flaws = Yardstick(real, preparation, shown).flaws(seen.rows, evidence)
        overlooked = [seen.rows.owner[flaw.found_in(seen.rows)] for flaw in self.lessons.flaws]
        accepted = np.setdiff1d(np.flatnonzero(evidence.accepted), np.concatenate([[], *overlooked]))
        if isinstance(real, Table):
            table, self.lessons.added = add_rows(real, seen.rows.columns, accepted)
            return table
        assert seen.statements
        self.lessons.written_amount = real.written_amount
        book, self.lessons.added = add_statements(real, seen.statements, accepted)
        return book

    def _evidence(self, seen: Encoded, shown: dict[str, Shown]) -> Evidence:
        owner, marks, places = seen.rows.owner, self.marked.marks, np.argsort(seen.places)
        samples, rows, columns = [], [], []
        for sample, mark in enumerate(marks):
            for name, row in () if mark.authentic else mark.wrong or (Pointer(),):
                column = prepared_name(name, self.schema, shown) if name else None
                if column or not name:  # else it is an identifier, or a column that is now ignored
                    samples.append(sample)
                    rows.append(places[owner.searchsorted(sample) + row - 1] if row else NOWHERE)
                    columns.append(column)
        accepted = np.array([mark.authentic for mark in marks])
        return Evidence(owner, accepted, np.array(samples, np.int64), np.array(rows, np.int64), columns, len(shown))


def retrain(
    frame: pl.DataFrame, schema: Schema, accounts: Accounts, marked: Marked, start: AnyTwin | None, **settings: Any
) -> tuple[AnyTwin, Lessons]:
    """Fit a twin afresh, or train `start` further. `settings` are those of `learn`."""
    rng = np.random.default_rng(settings.get("seed")).spawn(1)[0]
    teacher = _Teacher(marked, schema, rng, marked.blank.model_copy())
    if start is None:
        return learn(frame, schema, accounts=accounts, extend=teacher, **settings), teacher.lessons
    further = FitSettings(
        epochs=settings.get("epochs", FURTHER_EPOCHS), device=settings.get("device"), start=start.model
    )
    further = replace(further, deadline=time.monotonic() + settings.get("max_time", np.inf))
    # The real rows stay in: a network that sees only a hundred of its own forgets the rest.
    real = as_learned(start, frame, accounts[0] if accounts else None, rng)
    data = teacher(real, start.preparation, getattr(start, "attributes", None))
    model = model_class(start.method, schema.shape).fit(data, rng, further)
    return start.model_copy(update={"model": model}), teacher.lessons
