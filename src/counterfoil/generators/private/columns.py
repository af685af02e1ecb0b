"""From typed columns to cells, and from drawn cells back to typed columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.private.binning import fixed_bins, found_bins
from counterfoil.generators.private.budget import Budget, Counts, Units
from counterfoil.generators.private.codecs import (
    FIRST_MADE_UP,
    Bins,
    Categories,
    Codec,
    found_categories,
    listed_categories,
)
from counterfoil.generators.private.marginals import Axis, learn_network
from counterfoil.generators.private.network import Network
from counterfoil.prepare.table import SECONDS_A_DAY
from counterfoil.prepare.where import number_in, places_of, wanted_texts
from counterfoil.privacy.domain import cells_of
from counterfoil.schema import words
from counterfoil.schema.model import NUMERIC, TEMPORAL, Column
from counterfoil.store.record import Record

YEARS = np.arange("1900", "2101", dtype="datetime64[Y]").astype("datetime64[D]").astype(float)
HOURS = np.array([0, 1, *range(3600, SECONDS_A_DAY + 1, 3600)], float)  # midnight has a cell of its own
NUMBER_COST, CLOCK_COST, FOUND_COST = 4.0, 1.0, 2.0  # beside 1 for categories that are listed, not found


def clock_of(name: str) -> str:
    return f"\0clock of {name}"


class Part(Record):
    """Some columns and their joint distribution. The codecs are in the network's order."""

    codecs: dict[str, Codec]
    network: Network

    def draw(self, count: int, allowed: Mapping[str, Any], rng: np.random.Generator) -> dict[str, Array]:
        names = list(self.codecs)
        cells = self.network.draw(count, {names.index(name): own for name, own in allowed.items()}, rng)
        return dict(zip(names, cells, strict=True))

    def bins(self, name: str) -> Bins:
        codec = self.codecs[name]
        assert isinstance(codec, Bins)
        return codec

    def decode(self, cells: Mapping[str, Array], rng: np.random.Generator) -> dict[str, pl.Series]:
        return {name: self.codecs[name].decode(own, rng) for name, own in cells.items()}


@dataclass
class Learner:
    """Gathers the columns of a `Part`. All its values have a row for each of the rows of `units`."""

    units: Units
    budget: Budget
    codecs: dict[str, Categories | Bins] = field(default_factory=dict)
    axes: dict[str, Axis] = field(default_factory=dict)

    def add(self, name: str, values: pl.Series, codec: Categories | Bins, counts: Counts) -> None:
        self.codecs[name], self.axes[name] = codec, Axis(codec.encode(values).astype(np.int16), counts)

    def add_fixed(self, name: str, values: Any, edges: Any, share: float, *, wide: bool = False) -> None:
        """Whole numbers, in cells that are public."""
        numbers, edges = pl.Series(values, dtype=pl.Float64, nan_to_null=True), np.asarray(edges, float)
        self.add(name, numbers, *fixed_bins(numbers, 0, edges, self.units, self.budget, share, wide=wide))

    def add_column(self, values: pl.Series, column: Column, in_digits: bool, share: float) -> None:
        """`share` is for each point of the column's `cost`. An identifier gets no cells."""
        name, paying = column.name, (self.units, self.budget)
        if column.type in NUMERIC:
            bins = found_bins(values, column.decimals or 0, column.bounds, *paying, share * NUMBER_COST)
            self.add(name, values, *bins)
        elif column.type in TEMPORAL:
            days = values.dt.epoch("s") // SECONDS_A_DAY
            self.add(name, days, *found_bins(days, 0, None, *paying, share * NUMBER_COST, YEARS))
            self.add_clock(values, column, share)
        elif public := ["false", "true"] if column.type == "boolean" else column.categories:
            self.add(name, values, *listed_categories(values, public, *paying, share))
        elif column.type != "identifier":
            is_code = words.names_code(name)
            codec, counts = found_categories(values, in_digits or is_code, *paying, share * FOUND_COST)
            if is_code and not codec.values:
                column.type = "identifier"
            else:
                self.add(name, values, codec, counts)

    def add_clock(self, values: pl.Series, column: Column, share: float) -> None:
        """A timestamp's time of day. If that is nearly always midnight, the column becomes one of dates."""
        if column.type == "timestamp":
            seconds = (values.dt.epoch("s") % SECONDS_A_DAY).cast(pl.Float64)
            cells = cells_of(seconds.to_numpy(), HOURS)
            counts, deviation = self.budget.count(self.units, cells, len(HOURS), share * CLOCK_COST)
            if counts[0] > max(counts[1:-1].max(), counts[1:-1].sum() / 2, 3 * deviation):
                column.type = "date"
            else:
                codec = Bins(lows=HOURS[:-1].tolist(), highs=HOURS[1:].tolist())
                self.add(clock_of(column.name), seconds, codec, Counts(counts[:-1].clip(deviation / 10), deviation))

    def keep(self, rows: Array) -> None:
        self.units = self.units.take(rows)
        self.axes = {name: Axis(axis.cells[rows], axis.counts) for name, axis in self.axes.items()}

    def learn(self, anchor: str | None, share: float, rng: np.random.Generator) -> Part:
        place = list(self.axes).index(anchor) if anchor in self.axes else None
        network = learn_network(list(self.axes.values()), place, self.units, self.budget, share, rng)
        return Part(codecs=self.codecs, network=network)


def cost(column: Column) -> float:
    if column.type in (*NUMERIC, *TEMPORAL):
        return NUMBER_COST + CLOCK_COST * (column.type == "timestamp")
    return 1 if column.categories or column.type == "boolean" else FOUND_COST * (column.type != "identifier")


def restored(column: Column, decoded: Mapping[str, pl.Series], serial: Array, zone: str | None) -> pl.Series:
    """One typed column. An identifier is made from `serial`."""
    if (values := decoded.get(column.name)) is None:
        values = pl.Series(FIRST_MADE_UP + serial)
    elif column.type == "date":
        values = values.cast(pl.Int32).cast(pl.Date)
    elif column.type == "timestamp":
        seconds = values * SECONDS_A_DAY + decoded[clock_of(column.name)]
        values = in_zone((seconds.cast(pl.Int64) * 10**6).cast(pl.Datetime("us")), zone)
    elif column.type == "integer":
        values = values.cast(pl.Int64, strict=False)
    elif column.type in NUMERIC:
        values = values.round(column.decimals or 0)
    elif column.type == "boolean":
        values = values == "true"
    return values.alias(column.name)


def in_zone(times: pl.Series, zone: str | None) -> pl.Series:
    """A time that the clocks skipped becomes the first one after the gap."""
    own, later = (
        own.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for own in (times, times.dt.truncate("1h").dt.offset_by("1h"))
    )
    return own.fill_null(later)


def wanted_values(column: Column, codec: Categories | Bins | None, wanted: Any, zone: str | None) -> pl.Series:
    """A condition's values, as its codec would decode them. A timestamp is asked for by its day."""
    name, texts = column.name, wanted_texts(column.name, wanted)
    if codec is None:
        raise CounterfoilError(f"--where cannot set {name!r}: its values are made up or worked out, not drawn.")
    if isinstance(codec, Categories):
        known = [*codec.values, *codec.pool]
        places = [places_of(text, known, "boolean" if column.type == "boolean" else "float") for text in texts]
        if not all(map(len, places)):
            raise CounterfoilError(
                f"The model has no such value in {name!r}. Under --epsilon it knows only the values that are common, "
                "or that the schema lists."
            )
        return pl.Series(known, dtype=pl.String).gather(np.concatenate(places))
    numbers = pl.Series([number_in(name, text, column.type, zone) for text in texts]).fill_nan(None)
    if numbers.has_nulls() and not codec.blank:
        raise CounterfoilError(f"The model has no blanks in {name!r}.")
    if column.type in TEMPORAL and (numbers % SECONDS_A_DAY != 0).any():
        raise CounterfoilError(f"With a model under --epsilon, --where takes a day for {name!r}, not a time.")
    return numbers / SECONDS_A_DAY if column.type in TEMPORAL else numbers
