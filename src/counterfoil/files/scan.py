"""Data that is too large to hold, gone through a batch at a time.

A first pass picks an excerpt. Every later batch is parsed together with that excerpt, which settles what the batch
alone could not, such as the order of day and month. If a batch changes how the excerpt reads, that is an error.
"""

import logging
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.files import limits, read
from counterfoil.files.excerpt import Picker
from counterfoil.files.layout import Layout
from counterfoil.files.options import Options, conventions
from counterfoil.files.place import Place
from counterfoil.files.read import Piece
from counterfoil.files.source import Source, inferred, parsed
from counterfoil.progress import quiet, track
from counterfoil.schema import words
from counterfoil.schema.given import Given, gather
from counterfoil.schema.infer import conform_all, describe_roles, in_one_case
from counterfoil.schema.types import is_by_day

logger = logging.getLogger(__name__)

BATCH_ROWS, BATCH_CELLS = 500_000, 4_000_000  # a batch ends once it has either
EXCERPT_ROWS, EXCERPT_CELLS = 100_000, 1_500_000

_REMARKS = "counterfoil.files", "counterfoil.schema"


@dataclass
class _Excerpt:
    raw: pl.DataFrame
    layout: Layout  # before any parsing, but with the decimal mark and date order settled
    places: Array  # of its rows in the data
    given: Given
    parsed: pl.DataFrame
    source: Source


class Scan:
    """Parquet, Arrow or delimited text, in one file or in parts. Make one with `open`."""

    def __init__(self, place: Place, paths: list[Path], options: Options) -> None:
        self.place, self._paths, self._options, self._asked = place, paths, options, conventions(options)

    @classmethod
    def open(cls, data: Any, **options: Unpack[Options]) -> "Scan | None":
        """None for frames, for other formats, and for what `load` would refuse at once."""
        place = Place.named_by(data, options)
        with quiet(*_REMARKS):
            paths = read.streamable_files(place) if place else []
        return cls(place, paths, options) if place and paths else None

    @cached_property
    def rows(self) -> int:
        """An estimate, or exact for one Parquet file and after `glimpse`."""
        with quiet(*_REMARKS):
            return read.estimated_rows(self._paths)

    def glimpse(self) -> Source:
        """Some rows from all over the data, with its types and roles. The first call goes through it once."""
        return self._excerpt.source

    def batches(self, like: Source, columns: list[str] | None = None) -> Iterator[pl.DataFrame]:
        """The rows in file order, with the types of the glimpse `like`."""
        names = like.schema.names if columns is None else columns
        for raw, places in self._again(names):
            yield self._typed(raw, places, like, names)

    def load(self, like: Source, columns: list[str], keep: Callable[[pl.DataFrame], pl.Series]) -> Source:
        """The rows that `keep` marks in each batch of `columns`.

        The shape, account, time and label are those of `like`. The rest is inferred again, since it has more to go by.
        """
        excerpt, names, kept = self._excerpt, like.schema.names, []
        for raw, places in self._again(names):
            marks = keep(self._typed(raw, places, like, columns)).fill_null(False).to_numpy()
            if marks.any():
                kept.append(_copied(self._parsed(raw.filter(marks), places[marks], names)))
        if not kept:
            raise CounterfoilError(f"No row of {self.place} was chosen.")
        frame = pl.concat(kept, rechunk=False)
        given = replace(_with_main_roles(excerpt.given, like, frame), share=len(frame) / self.rows)
        source = inferred(frame, excerpt.source.layout.model_copy(deep=True), given, self.place)
        logger.info(
            f"Read {len(frame):,} of the {self.rows:,} rows of {self.place.name} as a {source.schema.shape}. "
            f"Roles: {describe_roles(source.schema)}."
        )
        return source

    @cached_property
    def _excerpt(self) -> _Excerpt:
        (_, raw, layout), places, given = self._picked()
        spelled, own = layout.model_copy(deep=True), deepcopy(given)
        frame = parsed(raw, spelled, own, self._asked, places)
        layout.decimal, layout.date_order = spelled.decimal, spelled.date_order
        with quiet(*_REMARKS):  # `load` makes them
            source = inferred(frame, spelled, own, self.place)
        # The parsers go by a few stretches of rows, and each of those should stand for all the data.
        mixed = np.random.default_rng(0).permutation(len(raw))
        return _Excerpt(raw[mixed], layout, places[mixed], given, frame[mixed], source)

    def _picked(self) -> tuple[Piece, Array, Given]:
        """The first pass: the rows of the excerpt, their places, and what is known before any inference."""
        limits.check_rows(self.rows, self.place)
        pieces, places, seen = [], [], 0
        with track(f"Looking through {self.place.name}", self.rows) as advance:
            for batch in self._raw(None):
                if not seen:
                    given, picker = self._planned(batch)
                taken = picker.places_in(batch.frame.drop(given.roles.ignore))
                pieces.append(batch._replace(frame=_copied(batch.frame[taken])))
                places.append(taken + seen)
                limits.check_rows(seen := seen + len(batch.frame), self.place)
                advance(len(batch.frame))
        whole, self.rows = read.joined(pieces, self.place), seen
        return (
            whole,
            np.concatenate(places),
            replace(given, share=len(whole.frame) / seen, repeating=picker.repeating()),
        )

    def _planned(self, first: Piece) -> tuple[Given, Picker]:
        limits.check_columns(first.frame.width, self.place)
        given = gather(self._options, first.frame.columns)
        wanted = min(EXCERPT_ROWS, EXCERPT_CELLS // first.frame.width)
        account = given.roles.account or self._likely_account(first, given, wanted)
        return given, Picker(min(1.0, wanted / max(self.rows, len(first.frame))), account)

    def _likely_account(self, first: Piece, given: Given, rows: int) -> str | None:
        """Going by the first rows, in which an account need not have come up twice, nor a day after the 12th."""
        raw, layout, given = first.frame.head(rows), first.layout.model_copy(deep=True), deepcopy(given)
        layout.decimal, layout.date_order = layout.decimal or ".", "dmy"
        given.roles.positive = given.roles.money_in = None
        with quiet(*_REMARKS):
            frame = parsed(raw, layout, given, self._asked)
            given.repeating = [
                values.name
                for values in frame
                if words.says(values.name, words.ACCOUNT, words.CUSTOMER) or values.n_unique() < len(values)
            ]
            return inferred(frame, layout, given, None).schema.roles.account

    def _raw(self, names: list[str] | None) -> Iterator[Piece]:
        waiting: list[Piece] = []
        rows = 0
        for piece in read.pieces(self.place, self._options, names):
            waiting.append(piece)
            if (rows := rows + len(piece.frame)) >= min(BATCH_ROWS, BATCH_CELLS // piece.frame.width):
                batch, waiting, rows = read.joined(waiting, self.place), [], 0
                yield batch
        if waiting:
            yield read.joined(waiting, self.place)

    def _again(self, names: list[str]) -> Iterator[tuple[pl.DataFrame, Array]]:
        """A pass after the first, whose remarks on the files are not repeated. Batches come with their rows' places."""
        batches, seen = self._raw(self._held_in(names)), 0
        with track(f"Reading {self.place.name}", self.rows) as advance:
            while True:
                with quiet(*_REMARKS):
                    batch = next(batches, None)
                if batch is None:
                    break
                yield batch.frame, np.arange(seen, seen := seen + len(batch.frame))
                advance(len(batch.frame))
        if seen != self.rows:
            raise CounterfoilError(f"{self.place} changed while it was being read.")

    def _held_in(self, names: list[str]) -> list[str]:
        """The data's own columns, in which a time of day may stand apart from its date."""
        columns = self._excerpt.source.layout.columns
        return [name for name, column in columns.items() if name in names or column.clock_of in names]

    def _parsed(self, raw: pl.DataFrame, places: Array, names: list[str]) -> pl.DataFrame:
        excerpt, held = self._excerpt, self._held_in(names)
        given, layout = deepcopy(excerpt.given), excerpt.layout.model_copy(deep=True)
        # Text stays text, even in a batch where all of it looks like numbers.
        given.text += [name for name in names if excerpt.parsed[name].dtype == pl.String]
        both = read.stacked([excerpt.raw.select(held), raw.select(held)], self.place)
        with quiet(*_REMARKS):
            frame = parsed(both, layout, given, self._asked, np.concatenate([excerpt.places, places]))
        frame = pl.DataFrame([_in_zone_of(frame[name], excerpt.parsed[name]) for name in names])
        for values in frame.head(len(excerpt.raw)):
            if not values.equals(excerpt.parsed[values.name], check_dtypes=True):
                raise self._changed(values.name, places)
        return frame.slice(len(excerpt.raw))

    def _typed(self, raw: pl.DataFrame, places: Array, like: Source, names: list[str]) -> pl.DataFrame:
        frame = self._parsed(raw, places, names)
        typed, label = conform_all(frame, [like.schema[name] for name in names]), like.schema.roles.label
        for values in typed:
            lost_times = values.dtype == pl.Date and not is_by_day(frame[values.name])
            if lost_times or values.dtype != like.frame[values.name].dtype:
                raise self._changed(values.name, places)
        return typed.with_columns(in_one_case(typed[label], like.frame[label])) if label in names else typed

    def _changed(self, name: str, places: Array) -> CounterfoilError:
        return CounterfoilError(
            f"Column '{name}' of {self.place} has another type or spelling somewhere in data rows {places[0] + 1:,} to "
            f"{places[-1] + 1:,}. Write it in one way throughout, or settle it with --decimal, --date-order or --text."
        )


def _with_main_roles(given: Given, like: Source, frame: pl.DataFrame) -> Given:
    """The roles by which rows were chosen, which the choice itself would blur."""
    roles, main = like.schema.roles, {"account", "time", "label"}
    has_positives = roles.label and (frame[roles.label].cast(pl.String) == roles.positive).any()
    pinned = roles.model_dump(include=main) | {"positive": roles.positive if has_positives else None}
    return replace(
        given, roles=given.roles.model_copy(update=pinned), settled=given.settled | main, shape=like.schema.shape
    )


def _in_zone_of(values: pl.Series, other: pl.Series) -> pl.Series:
    """Times of one season fit a zone without summer time as well."""
    zone, other_zone = (getattr(times.dtype, "time_zone", None) for times in (values, other))
    return values.dt.convert_time_zone(other_zone) if zone and other_zone else values


def _copied(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows that were taken from a batch still point into it, and would keep all of its text in memory."""
    return pl.DataFrame([values + "" if values.dtype == pl.String else values.shrink_to_fit() for values in rows])
