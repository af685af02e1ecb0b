"""Typed rows in the terms of a preparation that was fitted without them."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.prepare import stencils
from counterfoil.prepare.attributes import PREFIX as ATTRIBUTE
from counterfoil.prepare.attributes import Attributes
from counterfoil.prepare.book import Book, Drawn
from counterfoil.prepare.numbers import NumberCodec, as_floats
from counterfoil.prepare.preparation import Preparation, text_date
from counterfoil.prepare.table import SECONDS_A_DAY, Table
from counterfoil.prepare.vocabulary import Vocabulary, places_in
from counterfoil.review.rows import AMOUNT, BALANCE, Rows, of_ledger
from counterfoil.review.samples import SAMPLE, attribute_name
from counterfoil.schema.ledger import to_ledger
from counterfoil.schema.model import Schema

UNKNOWN = -1  # the code of a value that the data has nothing like
MOST_PATTERNS = 500


@dataclass(frozen=True)
class Shown:
    """A prepared column as reviewers saw it. It has a vocabulary or a codec, unless it is a ledger's money."""

    name: str
    vocabulary: Vocabulary | None = None
    codec: NumberCodec | None = None

    @property
    def is_date(self) -> bool:
        return bool(self.codec and self.codec.grid.calendar)


def shown_columns(schema: Schema, preparation: Preparation, attributes: Attributes | None) -> dict[str, Shown]:
    """By prepared name. Identifiers are left out: they are made up afterwards, so nothing about them can be learned."""
    shown = {name: Shown(name, vocabulary=vocabulary) for name, vocabulary in preparation.vocabularies.items()}
    shown |= {name: Shown(name, codec=codec) for name, codec in preparation.numbers.items()}
    if schema.shape == "ledger" and (amount := schema.roles.amount or schema.roles.debit or schema.roles.credit):
        shown[AMOUNT] = Shown(amount if schema.roles.amount else "the amount")
    if schema.shape == "ledger" and schema.roles.balance:
        shown[BALANCE] = Shown(schema.roles.balance)
    if attributes:
        for name, column in shown_columns(attributes.source, attributes.preparation, None).items():
            shown[ATTRIBUTE + name] = replace(column, name=attribute_name(name))
    return shown


def prepared_name(column: str, schema: Schema, shown: dict[str, Shown]) -> str | None:
    roles = schema.roles
    if schema.shape == "ledger" and column in (roles.amount, roles.debit, roles.credit):
        return AMOUNT
    return next((name for name, found in shown.items() if found.name == column), None)


def encode(frame: pl.DataFrame, preparation: Preparation, rng: np.random.Generator) -> dict[str, Array]:
    """Every column that the preparation knows, derived ones too."""
    columns = {
        name: codec.grid.snap(codec.encode(as_floats(frame[name]))) for name, codec in preparation.numbers.items()
    }
    columns |= {name: frame[name].is_not_null().to_numpy().astype(np.int64) for name in preparation.keys}
    for name, vocabulary in preparation.vocabularies.items():
        columns[name] = _codes(frame[name].cast(pl.String), vocabulary, rng)
        if vocabulary.date_slots:
            dated = pl.Series(vocabulary.entries, dtype=pl.String).str.contains_any(vocabulary.date_slots)
            days = columns[str(preparation.time)] // SECONDS_A_DAY * SECONDS_A_DAY
            columns[text_date(name)] = np.where(dated.fill_null(False).to_numpy()[columns[name]], days, np.nan)
    for rule in preparation.sums:
        if rule.filled:
            columns[rule.filled] = frame[rule.total].is_not_null().to_numpy().astype(np.int64)
    return columns


@dataclass(frozen=True)
class Encoded:
    """Reviewed samples, numbered from 0 by `rows.owner`. `places` has each row's place in the frame that was shown."""

    rows: Rows
    places: Array
    statements: Drawn | None = None


def encode_samples(
    frame: pl.DataFrame,
    schema: Schema,
    real: Table | Book,
    preparation: Preparation,
    attributes: Attributes | None,
    rng: np.random.Generator,
) -> Encoded:
    if isinstance(real, Table):
        return Encoded(Rows(encode(frame, preparation, rng), np.arange(len(frame))), np.arange(len(frame)))
    by_sample = schema.model_copy(update={"roles": schema.roles.model_copy(update={"account": SAMPLE})})
    ledger = to_ledger(frame, by_sample, quiet=True)
    columns, first = encode(ledger.rows, preparation, rng), np.flatnonzero(np.diff(ledger.account, prepend=-1))
    if attributes:
        names = [name for name in attributes.source.names if name != attributes.key]
        own = pl.DataFrame([ledger.rows[attribute_name(name)].alias(name) for name in names])
        columns |= {ATTRIBUTE + name: values for name, values in encode(own, attributes.preparation, rng).items()}
    statements = Drawn(
        {name: columns[name] for name in real.rows.columns},
        {name: columns[name][first] for name in real.accounts.columns},
        ledger.account,
        ledger.amount,
        np.zeros(len(first), np.int64) if ledger.balance is None else (ledger.balance - ledger.amount)[first],
    )
    rows = of_ledger(statements, preparation, real.decimals, real.written_amount).changed(columns)
    return Encoded(rows, ledger.order, statements)


def _codes(texts: pl.Series, vocabulary: Vocabulary, rng: np.random.Generator) -> Array:
    """A public value gets its own code. Any other gets that of some private value of about its length."""
    entries, distinct = pl.Series(vocabulary.entries, dtype=pl.String), texts.unique().sort()
    public = np.flatnonzero(vocabulary.public)
    found = places_in(entries.gather(public), distinct).cast(pl.Int64).fill_null(UNKNOWN).to_numpy()
    codes = np.append(public, UNKNOWN)[found]
    has_slots = entries.str.contains(stencils.RESERVED).fill_null(False).to_numpy()
    for code in public[has_slots[public]][:MOST_PATTERNS]:
        fits = distinct.str.contains(_pattern(entries[int(code)])).fill_null(False).to_numpy()
        codes[fits & (codes == UNKNOWN)] = code
    if len(private := np.flatnonzero(~vocabulary.public)):
        lengths = entries.gather(private).str.len_chars().to_numpy()
        private, lengths = private[np.argsort(lengths, kind="stable")], np.sort(lengths)
        wanted = distinct.str.len_chars().fill_null(0).to_numpy()
        nearest = lengths[lengths.searchsorted(wanted).clip(max=len(lengths) - 1)]
        alike = private[rng.integers(lengths.searchsorted(nearest), lengths.searchsorted(nearest, "right"))]
        codes = np.where(codes == UNKNOWN, alike, codes)
    return codes[places_in(distinct, texts).to_numpy()]


def _pattern(stencil: str) -> str:
    dates = re.sub(f"[{chr(stencils.FIRST_DATE)}-\ue1ff]", ".+", pl.escape_regex(stencil))
    return f"^{re.sub(stencils.RESERVED, '[0-9A-Z]', dates)}$"
