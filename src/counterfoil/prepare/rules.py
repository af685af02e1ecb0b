"""Exact rules in the data: one column fixes another, a <= b, and a + b = c."""

from dataclasses import dataclass
from functools import cache
from itertools import permutations

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.prepare.bins import MOST_LISTED
from counterfoil.prepare.numbers import NUMBER_TYPES, as_floats
from counterfoil.prepare.rarity import FEWEST
from counterfoil.prepare.table import Order
from counterfoil.schema.model import Schema

# A rule counts only if unrelated columns would have broken it this often.
LEAST_SURPRISE = 15
SCREENED_ROWS = 2_000
LEAST_LISTED_SHARE = 0.99


@dataclass(frozen=True)
class Fixes:
    parent: str
    child: str
    pairs: pl.DataFrame

    def describe(self) -> str:
        return f"{self.parent} fixes {self.child}"

    def holds(self, frame: pl.DataFrame) -> pl.Series:
        """A parent value that the real data does not have breaks nothing."""
        rows = frame.select(parent=pl.nth(frame.columns.index(self.parent)), found=frame[self.child])
        pairs = self.pairs.with_columns(seen=True).cast({"parent": rows["parent"].dtype})
        joined = rows.join(pairs, on="parent", how="left", nulls_equal=True, maintain_order="left")
        # A private child is replaced in a twin, so there it need only stay the same.
        steady = (pl.col("found").n_unique().over("parent") == 1) & ~pl.col("public")
        return joined.select(
            pl.col("seen").is_null() | pl.col("found").eq_missing(pl.col("child")) | steady
        ).to_series()


@dataclass(frozen=True)
class AtMost:
    order: Order

    def describe(self) -> str:
        return f"{self.order.lesser} {'<' if self.order.strict else '<='} {self.order.greater}"

    def holds(self, frame: pl.DataFrame) -> pl.Series:
        names = self.order.lesser, self.order.greater
        return pl.Series(self.order.holds({name: as_floats(frame[name]) for name in names}))


@dataclass(frozen=True)
class AddsUp:
    first: str
    second: str
    total: str

    def describe(self) -> str:
        return f"{self.first} + {self.second} = {self.total}"

    def holds(self, frame: pl.DataFrame) -> pl.Series:
        return pl.Series(_adds_up(*(as_floats(frame[name]) for name in (self.first, self.second, self.total))))


Rule = Fixes | AtMost | AddsUp


def find_rules(frame: pl.DataFrame, schema: Schema) -> list[Rule]:
    """Rules that hold in every row and are too unlikely to be chance. No column is derived twice."""
    roles = schema.roles
    # A ledger's own columns follow its own rules: they may fix other columns, but are never derived.
    own = {roles.account, roles.time, roles.amount, roles.debit, roles.credit, roles.balance, roles.party, roles.label}
    drawn = own | {*roles.kind, roles.money_in and roles.money_in[0]} if schema.shape == "ledger" else set()
    skipped = {roles.account, roles.balance, roles.debit, roles.credit} if schema.shape == "ledger" else set()
    columns = [column for column in schema.columns if column.name not in skipped]
    numbers = {column.name: as_floats(frame[column.name]) for column in columns if column.type in NUMBER_TYPES}
    dates = {column.name for column in columns if column.type in ("date", "timestamp")}

    sums = _sums({name: values for name, values in numbers.items() if name not in dates}, drawn)
    in_sums = {name for rule in sums for name in (rule.first, rule.second, rule.total)}
    totals = {rule.total for rule in sums}
    # Text with numbers in it is made anew for each row, so it can neither fix nor be fixed.
    steady = [column.name for column in columns if column.type != "text" and column.name not in totals]
    lookups = _lookups(frame, schema, [name for name in steady if name not in drawn & numbers.keys()], drawn | in_sums)
    # Only a table's rows can be drawn again where a derived column breaks an order.
    fixed = {rule.child for rule in lookups} if schema.shape == "ledger" else set()
    orders = _orders({name: values for name, values in numbers.items() if name not in fixed}, dates, sums)
    wanted = [rule for rule in orders if not {rule.order.lesser, rule.order.greater} <= drawn]
    if schema.shape == "ledger":
        wanted = [rule for rule in wanted if not totals & {rule.order.lesser, rule.order.greater}]
    return [*lookups, *sums, *wanted]


def _adds_up(first: Array, second: Array, total: Array) -> Array:
    """A blank total breaks nothing, and beside a total a blank part counts as 0."""
    first, second = np.nan_to_num(first), np.nan_to_num(second)
    return np.isnan(total) | (np.abs(first + second - total) <= 1e-9 * (np.abs(first) + np.abs(second)))


def _sums(numbers: dict[str, Array], drawn: set[str | None]) -> list[AddsUp]:
    names = [name for name, values in numbers.items() if np.count_nonzero(np.nan_to_num(values)) >= LEAST_SURPRISE]
    if len(names) < 3:
        return []
    screened = np.array([numbers[name][:SCREENED_ROWS] for name in names])
    present, filled = ~np.isnan(screened), np.nan_to_num(screened)
    mixed = np.random.default_rng(0).uniform(1, 2, screened.shape[1]) * present
    # One random mix of each column, over the rows that a total fills, finds the pairs that add up to it.
    mixes, sizes = mixed @ filled.T, mixed @ np.abs(filled).T
    rules: list[AddsUp] = []
    for c, total in enumerate(names):
        near = np.abs(mixes[c, :, None] + mixes[c] - mixes[c, c]) <= 1e-9 * (sizes[c, :, None] + sizes[c])
        for a, b in np.argwhere(np.triu(near, 1)):
            rule = AddsUp(names[a], names[b], total)
            if (
                c not in (a, b)
                and total not in drawn
                and total not in _inputs(rule, rules)
                and _adds_up(numbers[rule.first], numbers[rule.second], numbers[total]).all()
                and _witnesses(rule, numbers) >= LEAST_SURPRISE
            ):
                rules.append(rule)
                break
    return sorted(rules, key=lambda rule: len(_inputs(rule, rules)))


def _witnesses(rule: AddsUp, numbers: dict[str, Array]) -> int:
    """How many rows have a total and the rarer of its parts. With none, the total is a mere copy of the other."""
    filled = ~np.isnan(numbers[rule.total])
    return min(int(np.count_nonzero(np.nan_to_num(numbers[part][filled]))) for part in (rule.first, rule.second))


def _inputs(rule: AddsUp, rules: list[AddsUp]) -> set[str]:
    parts = {rule.first, rule.second}
    return parts.union(*(_inputs(other, rules) for other in rules if other.total in parts))


def _lookups(frame: pl.DataFrame, schema: Schema, names: list[str], underived: set[str | None]) -> list[Fixes]:
    sizes = {name: frame[name].n_unique() for name in names}
    names = sorted((name for name in names if 1 < sizes[name] <= len(frame) / 2), key=lambda name: -sizes[name])
    codes = {name: frame[name].rank("dense").fill_null(0).to_numpy().astype(np.int64) for name in names}
    counts = {name: np.bincount(codes[name]) for name in names}
    account = schema.roles.account
    units = frame[account] if account else pl.int_range(len(frame), eager=True)
    rules: list[Fixes] = []
    for parent in names:
        listed = counts[parent][counts[parent] >= FEWEST].sum() >= LEAST_LISTED_SHARE * len(frame)
        if any(rule.child == parent for rule in rules) or (
            schema[parent].type in NUMBER_TYPES and not (listed and sizes[parent] <= MOST_LISTED)
        ):
            continue
        example = np.empty(len(counts[parent]), np.int64)
        example[codes[parent]] = np.arange(len(frame))
        screened = example[codes[parent][:SCREENED_ROWS]]
        for child in names:
            values = codes[child]
            if (
                child != parent
                and child not in underived
                and not any(child in (rule.parent, rule.child) for rule in rules)
                and (values[:SCREENED_ROWS] == values[screened]).all()
                and (values == values[example[codes[parent]]]).all()
                and _expected_breaks(values[_first_uses(units, codes[parent]) | (parent == account)], sizes[parent])
                >= LEAST_SURPRISE
            ):
                rows = pl.DataFrame({"parent": frame[parent], "child": frame[child], "unit": units})
                public = (pl.col("unit").n_unique().over("child") >= FEWEST) & (schema[child].type != "identifier")
                rules.append(Fixes(parent, child, rows.select("parent", "child", public=public).unique("parent")))
    return rules


def _first_uses(units: pl.Series, parent: Array) -> Array:
    """Rows of one account agree for reasons of their own, so each account is one witness."""
    return pl.DataFrame({"unit": units, "parent": parent}).to_struct().is_first_distinct().to_numpy()


def _expected_breaks(child: Array, parents: int) -> float:
    return (len(child) - parents) * (1 - np.bincount(child).max() / len(child))


def _orders(numbers: dict[str, Array], dates: set[str], sums: list[AddsUp]) -> list[AtMost]:
    head = {name: values[:SCREENED_ROWS] for name, values in numbers.items()}
    ascending = cache(lambda name: np.sort(numbers[name][~np.isnan(numbers[name])]))
    rules = []
    for lesser, greater in permutations(numbers, 2):
        if (lesser in dates) != (greater in dates) or (head[lesser] > head[greater]).any():
            continue
        if ascending(greater).searchsorted(ascending(lesser)[-1:]).sum() < LEAST_SURPRISE:  # they hardly overlap
            continue
        both = ~np.isnan(numbers[lesser] + numbers[greater])
        a, b = numbers[lesser][both], numbers[greater][both]
        if not len(a) or (a > b).any() or _follows_from_a_sum(lesser, greater, sums):
            continue
        ordered = np.sort(b)
        ties = (ordered.searchsorted(a, "right") - ordered.searchsorted(a)).mean()
        if ordered.searchsorted(a).mean() >= LEAST_SURPRISE:
            strict = bool(ties >= LEAST_SURPRISE and (a < b).all())
            rules.append(AtMost(Order(lesser=lesser, greater=greater, strict=strict)))
    return rules


def _follows_from_a_sum(lesser: str, greater: str, sums: list[AddsUp]) -> bool:
    return any(rule.total == greater and lesser in (rule.first, rule.second) for rule in sums)
