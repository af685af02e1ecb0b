"""What the methods that draw whole rows share: each column's own distribution, the label, blanks and orders.

Such a method learns only how the columns' bins go together, given the class of the label.
"""

from collections.abc import Callable

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.columns.association import behaviour_order, coarse
from counterfoil.generators.columns.marginal import Marginal
from counterfoil.generators.columns.matching import meeting
from counterfoil.generators.settings import Columns
from counterfoil.prepare.bins import CodeBins, NumberBins
from counterfoil.prepare.rarity import FEWEST, reach
from counterfoil.prepare.table import Codes, Conditions, Grid, Order, Table, same
from counterfoil.prepare.where import among
from counterfoil.store.record import Record, Stored

MOST_CLASSES = 10
MOST_CODE_BINS = 64
MOST_REASONS = 32  # with more codes than this, a column could explain blanks by chance
STUDIED_ROWS, STUDIED_COLUMNS, GLANCED_ROWS = 20_000, 24, 2_000

# Given each row's class, the values of every column in `Margins.columns`.
Draw = Callable[[Array], Columns]


def blank_flag(name: str) -> str:
    return f"\0blank {name}"


class Label(Record):
    """It is drawn first and at its own rates. A class of too few units is drawn like the commonest."""

    name: str | None
    values: Stored
    shares: Stored
    classes: Stored  # of each value

    @classmethod
    def of(cls, table: Table) -> "Label":
        name = table.label if len(table.columns) > 1 else None
        values, index = np.unique(table.columns[name] if name else np.zeros(len(table)), return_inverse=True)
        if name and (values == values).sum() > (MOST_CLASSES if isinstance(table.fields[name], Codes) else 2):
            name, values, index = None, np.zeros(1), np.zeros(len(table), np.int64)
        counts = np.bincount(index)
        own = np.where(reach(index, table.units, len(values)) >= FEWEST, np.arange(len(values)), counts.argmax())
        return cls(name=name, values=values, shares=counts / len(table), classes=np.unique(own, return_inverse=True)[1])

    def __len__(self) -> int:
        return int(self.classes.max()) + 1

    def classes_in(self, table: Table) -> Array:
        if self.name is None:
            return np.zeros(len(table), np.int64)
        return self.classes[same(table.columns[self.name][:, None], self.values).argmax(axis=1)]

    def draw(self, count: int, conditions: Conditions, rng: np.random.Generator) -> tuple[Columns, Array]:
        shares = self.shares * among(self.values, conditions.allowed.get(self.name or "", self.values))
        shares = shares if shares.any() else self.shares  # such rows are then turned down
        index = rng.choice(len(shares), count, p=shares / shares.sum())
        return {self.name: self.values[index]} if self.name else {}, self.classes[index]


class Blanks(Record):
    """A number is blank where another column has one of these codes."""

    column: str
    codes: Stored


class Margins(Record):
    label: Label
    columns: dict[str, Marginal]  # all but the label, and a flag for the blanks that no column explains
    blanks: dict[str, Blanks]
    orders: list[Order]

    @classmethod
    def of(cls, table: Table, rng: np.random.Generator) -> "Margins":
        label, studied = Label.of(table), rng.permutation(len(table))[:STUDIED_ROWS]
        blanks, flags = _blanks_in(table, label.name)
        columns, fields = table.columns | flags, table.fields | dict.fromkeys(flags, Codes(size=2))
        guides = dict.fromkeys([*([label.name] if label.name else []), *list(columns)[:STUDIED_COLUMNS]])
        levels = {name: coarse(columns[name][studied], fields[name]) for name in guides}
        marginals = {}
        for name, values in columns.items():
            bins: NumberBins | CodeBins
            if name == label.name:
                continue
            if isinstance(field := fields[name], Grid):
                bins = NumberBins.fit(values, table.units, field, listed=name in table.listed)
            else:
                others = [level for other, level in levels.items() if other != name]
                order = behaviour_order(values[studied], field.size, others)
                bins = CodeBins.fit(values, table.units, order, most=MOST_CODE_BINS)
            marginals[name] = Marginal.of(bins, np.bincount(bins.index(values) + 1, minlength=len(bins) + 1)[1:])
        orders = [order for order in table.orders if {order.lesser, order.greater} <= marginals.keys()]
        return cls(label=label, columns=marginals, blanks=blanks, orders=orders)

    def bins_in(self, table: Table) -> Columns:
        """Each row's bin in each column; -1 for a blank."""
        flags = {blank_flag(name): np.isnan(table.columns[name]).astype(np.int64) for name in self.blanks}
        columns = table.columns | flags
        return {name: marginal.bins.index(columns[name]) for name, marginal in self.columns.items()}

    def draw(self, draw: Draw, count: int, conditions: Conditions, rng: np.random.Generator) -> Columns:
        def rows(size: int) -> Columns:
            label, classes = self.label.draw(size, conditions, rng)
            return self.finish(draw(classes) | label, rng)

        return meeting(rows, self.columns, count, conditions, rng) if conditions else rows(count)

    def finish(self, columns: Columns, rng: np.random.Generator) -> Columns:
        """Put the blanks in, and mend broken orders: turning such rows down would favour those with a blank."""
        for name, blanks in self.blanks.items():
            columns[name] = np.where(np.isin(columns[blanks.column], blanks.codes), np.nan, columns[name])
        for order in self.orders:
            broken, marginal = ~order.holds(columns), self.columns[order.greater]
            assert isinstance(marginal.bins, NumberBins)
            least, was = (
                marginal.quantiles_of(marginal.bins.grid.ticks(columns[name][broken]) + 1)
                for name in (order.lesser, order.greater)
            )
            columns[order.greater][broken] = marginal.values_at(
                rng.uniform(least, (2 * least - was).clip(least, 1)), rng
            )
        flags = set(map(blank_flag, self.blanks))
        return {name: values for name, values in columns.items() if name not in flags}


def _blanks_in(table: Table, label: str | None) -> tuple[dict[str, Blanks], Columns]:
    """Why each number is blank, and a new flag for those whose blanks no category and no earlier flag explains."""
    coded = {name: table.columns[name] for name, field in table.fields.items() if isinstance(field, Codes)}
    reasons, blanks = {name: codes for name, codes in coded.items() if codes.max() < MOST_REASONS}, {}
    for name, values in table.columns.items():
        if name not in coded and name != label and (blank := np.isnan(values)).any():
            column = next((other for other, codes in reasons.items() if _explains(codes, blank)), blank_flag(name))
            codes = reasons.setdefault(column, blank.astype(np.int64))
            blanks[name] = Blanks(column=column, codes=np.unique(codes[blank]))
    return blanks, {name: flag for name, flag in reasons.items() if name not in coded}


def _explains(codes: Array, blank: Array) -> bool:
    """Whether no code has both blank and filled rows. The first rows mostly settle it, which spares a wide table."""
    parts = slice(GLANCED_ROWS), slice(None)
    return not any(np.isin(codes[rows][~blank[rows]], codes[rows][blank[rows]]).any() for rows in parts)
