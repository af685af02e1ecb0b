"""Choosing the order of the columns, and what each one is drawn from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.chain.steps import Baseline, Plan
from counterfoil.generators.chain.views import Bins
from counterfoil.generators.columns.association import behaviour_order, coarse, mutual_information
from counterfoil.prepare.bins import CodeBins, NumberBins
from counterfoil.prepare.numbers import grid_of
from counterfoil.prepare.rarity import FEWEST, count_units
from counterfoil.prepare.table import Codes, Grid, Table

STUDIED_ROWS = 20_000
MOST_INPUTS = 24
MOST_ANCHORS = 3
MOST_COPIES = 3
ORDERING_COLUMNS = 8
LEAST_COPIED = 0.02
RARE_CLASS = 0.05
# A number is modelled as its distance from another when that varies this much less than the number does.
CLOSE_NUMBERS, CLOSE_DATES = 0.02, 0.3


class Planner:
    """The relations between a table's columns, from a sample of its rows."""

    def __init__(self, table: Table, rng: np.random.Generator) -> None:
        self.table, self.names = table, list(table.columns)
        studied = rng.permutation(len(table))[:STUDIED_ROWS]
        self.sample = {name: values[studied] for name, values in table.columns.items()}
        self.spreads = {name: _spread(self.sample[name]) for name in self.names if isinstance(table.fields[name], Grid)}
        self.levels = {name: coarse(table.columns[name], table.fields[name]).astype(np.uint8) for name in self.names}
        matrix = mutual_information([self.levels[name][studied].astype(np.int64) for name in self.names])
        self.shared = {a: dict(zip(self.names, row, strict=True)) for a, row in zip(self.names, matrix, strict=True)}

    def add(self, name: str, codes: Array) -> None:
        """A hidden column of codes, which every later column is drawn from."""
        field = Codes(size=int(codes.max()) + 1)
        self.table = replace(
            self.table, columns=self.table.columns | {name: codes}, fields=self.table.fields | {name: field}
        )
        self.levels[name] = coarse(codes, field).astype(np.uint8)
        self.shared = {other: row | {name: np.inf} for other, row in self.shared.items()}
        self.shared[name] = {other: row[other] for other, row in self.shared.items()}

    def order(self, first: Sequence[str]) -> list[str]:
        """After `first`, always the column that the ones so far say most about. A common label comes last."""
        table, order = self.table, list(first)
        last = [table.label] if table.label and table.label not in order else []
        waiting = [name for name in self.names if name not in order + last]
        # To begin with, what a column shares with all the others stands in for what it shares with those so far.
        told = {name: max((self.shared[name][other] for other in order), default=0.0) for name in waiting}
        start = {name: sum(self.shared[name].values()) - self.shared[name][name] for name in waiting}
        while waiting:
            known = told if order else start
            shares = [known[name] / (self.shared[name][name] + 1e-9) for name in waiting]
            order.append(waiting.pop(int(np.argmax(shares))))
            told = {name: max(told[name], self.shared[name][order[-1]]) for name in waiting}
        return order + last

    def plan(self, name: str, earlier: list[str]) -> Plan:
        inputs = self._related(name, earlier)[:MOST_INPUTS]
        label = self.table.label
        inputs += [label] if label in earlier and label not in inputs else []
        plan = Plan(name=name, bins=self.bins(name), inputs=inputs)
        if isinstance(grid := self.table.fields[name], Codes):
            return plan
        pairs = [{name, other} for other in earlier]
        plan.orders = [order for order in self.table.orders if {order.lesser, order.greater} in pairs]
        alike = [other for other in self._related(name, earlier) if _alike(self.table.fields[other], grid)]
        if name not in self.table.listed:
            plan.baseline = self._distance_from(name, alike[:MOST_INPUTS], grid)
            plan.copies = [] if plan.baseline else self._copied(name, alike)
        plan.anchors = [other for other in alike if self._on_one_scale(name, other)][:MOST_ANCHORS]
        return plan

    def bins(self, name: str) -> Bins:
        values, field, units = self.table.columns[name], self.table.fields[name], self.table.units
        if isinstance(field, Grid):
            return NumberBins.fit(values, units, field, listed=name in self.table.listed)
        others = self._related(name, [other for other in self.names if other != name])[:ORDERING_COLUMNS]
        return CodeBins.fit(
            values, units, behaviour_order(values, field.size, [self.levels[other] for other in others])
        )

    def _related(self, name: str, others: list[str]) -> list[str]:
        return sorted(others, key=lambda other: -self.shared[name][other])

    def _on_one_scale(self, name: str, other: str) -> bool:
        a, b = self.spreads[name], self.spreads[other]
        return a[0] <= b[1] and b[0] <= a[1] and self.shared[name][other] > 0.02

    def _copied(self, name: str, others: list[str]) -> list[str]:
        """The columns that it equals far more often than chance has it."""
        values = self.sample[name]
        if len(np.unique(values)) < 30:  # each of so few values has a bin, which does as well
            return []
        unexplained = np.ones(len(values), bool)
        copies: list[str] = []
        equal = {other: (values == self.sample[other]) & (values != 0) for other in others}
        chance = {other: ((values == np.roll(self.sample[other], 1)) & (values != 0)).mean() for other in others}
        while equal and len(copies) < MOST_COPIES:
            best = max(equal, key=lambda other: (equal[other] & unexplained).mean() - 2 * chance[other])
            gain = (equal[best] & unexplained).mean() - 2 * chance[best]
            if gain < max(LEAST_COPIED, FEWEST / len(values)):
                break
            copies.append(best)
            unexplained &= ~equal.pop(best)
        return copies

    def _distance_from(self, name: str, others: list[str], grid: Grid) -> Baseline | None:
        columns, values = self.table.columns, self.sample[name]
        usable = [other for other in others if not (np.isnan(columns[other]) & ~np.isnan(columns[name])).any()]
        widths = {other: np.ptp(_spread(values - self.sample[other])) for other in usable}
        limit = (CLOSE_DATES if grid.calendar else CLOSE_NUMBERS) * np.ptp(self.spreads[name])
        if not widths or not widths[base := min(widths, key=widths.__getitem__)] < limit:
            return None
        other = self.table.fields[base]
        if other != grid and not (isinstance(other, Grid) and grid.calendar):
            return None
        finest = max(grid.decimals, other.decimals) if isinstance(other, Grid) else grid.decimals
        distance = columns[name] - columns[base]
        bins = NumberBins.fit(distance, self.table.units, grid_of(distance, self.table.units, finest))
        return Baseline(column=base, bins=bins)


def has_rare_class(table: Table) -> bool:
    if table.label is None:
        return False
    _, classes, counts = np.unique(table.columns[table.label], return_inverse=True, return_counts=True)
    # A model of their own would give back the rows of too few people.
    enough = count_units(table.units[classes != counts.argmax()]) >= FEWEST
    return enough and len(counts) <= 10 and bool(counts.min() < RARE_CLASS * len(table))


def _alike(field: Codes | Grid, grid: Grid) -> bool:
    return isinstance(field, Grid) and field.calendar == grid.calendar


def _spread(values: Array) -> Array:
    """The 5th and 95th percentiles."""
    present = values[~np.isnan(values)]
    return np.quantile(present, [0.05, 0.95]) if len(present) else np.full(2, np.nan)
