"""Categories, texts and repeated identifiers: into codes, and back as public or invented values."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.prepare import invention, patterns, stencils
from counterfoil.prepare.identifiers import Identifiers
from counterfoil.prepare.rarity import FEWEST, reach
from counterfoil.prepare.scramble import scramble
from counterfoil.store.record import Record, Stored

# With fewer slots than this, a name made up while sampling could turn out to be the real one.
FEWEST_SLOTS = 5
FEWEST_IN_A_LONG_TAIL = 20
_DTYPES = {"text": pl.String, "integer": pl.Int64, "float": pl.Float64, "boolean": pl.Boolean}

Secrecy = Literal["none", "rare", "all"]  # which values are replaced


@dataclass(frozen=True)
class Keys:
    """Numbers that tell apart the rows of a whole sample, and their owners. `salt` differs between samples."""

    rows: Array
    owners: Array
    salt: int


def places_in(distinct: pl.Series, values: pl.Series) -> pl.Series:
    """Where each value stands in `distinct`, or null if it is not there."""
    places = distinct.to_frame("value").with_row_index()
    return values.to_frame("value").join(places, "value", "left", nulls_equal=True, maintain_order="left")["index"]


class Vocabulary(Record):
    """What each code is written as. A value that only one owner used is made up anew for each owner in the twin."""

    dtype: Literal["text", "integer", "float", "boolean"]
    entries: list[str | None]  # stencils, see `stencils`
    public: Stored
    personal: Stored
    identifiers: Identifiers | None = None
    date_slots: list[str] = []

    @classmethod
    def fit(
        cls,
        series: pl.Series,
        units: Array,
        owners: Array | None,
        secrecy: Secrecy,
        rng: np.random.Generator,
        others: Iterable[pl.Series] = (),
    ) -> tuple["Vocabulary", Array]:
        """The vocabulary and each row's code. Without `owners`, every invented name is fixed.

        `others` are further real values, which new identifiers must differ from.
        """
        dtype = next(name for name, polars_type in _DTYPES.items() if series.dtype == polars_type)
        # Shuffled, since alphabetical order would hint at the private values.
        distinct = series.unique().sort()
        distinct = distinct.gather(rng.permutation(len(distinct)))
        codes = places_in(distinct, series).to_numpy().astype(np.int64)
        users, entries = reach(codes, units, len(distinct)), distinct.cast(pl.String)
        empty = (entries.str.strip_chars() == "").fill_null(True).to_numpy()
        public = empty | (secrecy == "none") | ((secrecy == "rare") & (users >= FEWEST))
        personal = ~public & (owners is not None and reach(codes, owners, len(distinct)) == 1)
        personal &= personal.sum() >= FEWEST_IN_A_LONG_TAIL
        private = np.flatnonzero(~public)

        identifiers = Identifiers.fit(distinct.filter(~empty), others) if secrecy == "all" and len(private) else None
        if identifiers:
            identifiers.ascending = False
            names = identifiers.spell(np.arange(len(private)), 0).cast(pl.String)
        elif len(private):
            uses = pl.DataFrame({"text": series.cast(pl.String), "unit": units}).drop_nulls().unique()
            blanked = pl.Series(invention.stencils_for(entries.gather(private).to_list(), uses))
            personal[private] &= blanked.str.count_matches(stencils.OWN_SLOTS).to_numpy() >= FEWEST_SLOTS
            shared = np.flatnonzero(~personal[private])
            invented = invention.invent(blanked.gather(shared).to_list(), entries.drop_nulls().to_list(), rng)
            names = blanked.scatter(shared, pl.Series(invented, dtype=pl.String))
        if len(private):
            entries = entries.scatter(private, names)
        slots = sorted(set(entries.str.extract(f"[{chr(stencils.FIRST_DATE)}-\ue1ff]", 0).drop_nulls()))
        vocabulary = cls.model_validate(
            {"dtype": dtype, "entries": entries.to_list(), "public": public, "personal": personal}
            | {"identifiers": identifiers, "date_slots": slots}
        )
        return vocabulary, codes

    def __len__(self) -> int:
        return len(self.entries)

    def decode(self, codes: Array, keys: Keys, dates: pl.Series | None = None) -> pl.Series:
        used = np.flatnonzero(is_used := np.bincount(codes, minlength=len(self)) > 0)
        entries = pl.Series([self.entries[code] for code in used.tolist()], dtype=pl.String)
        texts = entries.gather(places := (np.cumsum(is_used) - 1)[codes])
        changing = self.personal[used] | entries.str.contains(stencils.ROW_SLOTS).fill_null(False).to_numpy()
        if len(rows := np.flatnonzero(changing[places])):
            owners = scramble(scramble(keys.owners[rows], keys.salt), codes[rows])
            if self.identifiers:
                spare = max(min(shape.room for shape in self.identifiers.shapes) - len(self), len(self))
                made = self.identifiers.spell(int((~self.public).sum()) + owners % spare, 0).cast(pl.String)
            else:
                made = pl.Series(
                    stencils.fill(texts.gather(rows).to_list(), owners, scramble(keys.rows[rows], keys.salt))
                )
            texts = texts.scatter(rows, made)
        if dates is not None:
            texts = patterns.write_dates(texts, dates, self.date_slots)
        return texts == "true" if self.dtype == "boolean" else texts.cast(_DTYPES[self.dtype])
