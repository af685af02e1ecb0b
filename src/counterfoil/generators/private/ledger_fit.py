"""Learning a ledger as two tables: its accounts, and their items, each a series or an occasional payment."""

from dataclasses import replace

import numpy as np
import polars as pl

from counterfoil.generators.private import names
from counterfoil.generators.private.accounts import accounts_of
from counterfoil.generators.private.base import Typed, too_few, treatment_of
from counterfoil.generators.private.binning import COUNTS, MAGNITUDES, around, found_bins, occupied
from counterfoil.generators.private.budget import Counts, Units, numbered
from counterfoil.generators.private.codecs import SURE, Bins, Categories
from counterfoil.generators.private.columns import Learner, cost
from counterfoil.generators.private.ledger import PrivateLedger
from counterfoil.generators.private.marginals import Axis
from counterfoil.generators.private.roles import may_be_kind, names_a_row
from counterfoil.generators.private.series import CADENCES, LAST_OF_MONTH, as_items, with_series
from counterfoil.generators.private.sorts import Sort, add_sorts, kinds_of, settle_directions
from counterfoil.prepare.preparation import ColumnTreatment
from counterfoil.prepare.table import SECONDS_A_DAY
from counterfoil.privacy import noise
from counterfoil.privacy.domain import cells_of
from counterfoil.progress import track
from counterfoil.schema import signs, words
from counterfoil.schema.model import Column
from counterfoil.schema.types import MAX_MONEY_DECIMALS

# Parts of the budget that is left when a ledger's own work starts. The rest is for pairs of columns.
PERIOD, CONSTANCY, COLUMNS, SIZES, SORTS, DIRECTIONS, HABITS, ACCOUNTS = 0.04, 0.03, 0.14, 0.07, 0.1, 0.03, 0.06, 0.2
ITEM_PAIRS = 0.8  # of that rest
MOST_KINDS, MOST_KIND_VALUES = 3, 30
MONTHS = np.arange("1900-01", "2100-02", dtype="datetime64[M]").astype("datetime64[D]").astype(float)
SHORT_PERIOD = 93  # days; a shorter period is measured to the day
VARYING = 0.25  # of the accounts, for a column not to be an attribute of them
PERCENTS = (0, 1, 20, 40, 60, 80, 100)
SERIES_COUNTS = (0, 1, 2, 3, 4, 6, 9, 14)


def fit_ledger(data: Typed, rng: np.random.Generator) -> PrivateLedger:
    with track("Learning the accounts' habits"):
        return _Fitting(data).run(rng)


class _Fitting:
    def __init__(self, data: Typed) -> None:
        self.data, self.budget, self.whole = data, data.budget, data.budget.left
        self.schema, self.roles = data.schema, data.schema.roles
        self.sides = [name for name in (self.roles.amount, self.roles.debit, self.roles.credit) if name]
        self.decimals = min(max(self.schema[name].decimals or 0 for name in self.sides), MAX_MONEY_DECIMALS)
        if self.roles.balance:
            balance = self.schema[self.roles.balance]
            if self.decimals > (balance.decimals or 0):
                balance.type, balance.decimals = "money", self.decimals
        taken = self.roles.account, self.roles.time, self.roles.balance, *self.sides
        self.others = [column for column in self.schema.columns if column.name not in taken]

    def run(self, rng: np.random.Generator) -> PrivateLedger:
        rows = self._rows()
        start, end = self._period(rows)
        constant = self._constant(rows)
        items = as_items(rows)
        learner = self._describe_items(items, constant)
        sorts, places = add_sorts(learner, items, self._take_kinds(items, learner), self.sides, SORTS * self.whole)
        items = items.with_columns(sort=places)
        if self.roles.balance:
            settle_directions(sorts, learner, items, rows, self.decimals, DIRECTIONS * self.whole)
        accounts = self._describe_accounts(rows, items, sorts, constant, (start, end), learner.codecs[names.SIZE])
        # An account's items are drawn given its level. They weigh accounts otherwise, so its counts are only a hint.
        level, counts = accounts.axes[names.LEVEL]
        learner.codecs[names.LEVEL] = accounts.codecs[names.LEVEL]
        of_items = level[items["owner"].rle_id().to_numpy()]
        learner.axes[names.LEVEL] = Axis(of_items, Counts(counts.values, counts.values.sum()))
        learner.keep(np.flatnonzero(places >= 0))
        codecs = kinds_of(sorts) | learner.codecs | accounts.codecs
        return PrivateLedger(
            source=self.schema,
            rows=self.data.rows,
            treatment=[self._treatment(column, codecs) for column in self.schema.columns],
            guarantee=self.data.guarantee,
            zones=self.data.zones,
            count=max(round(self.data.count), 1),
            start=start,
            end=end,
            decimals=self.decimals,
            sorts=sorts,
            constant=constant,
            items=learner.learn(names.SORT, self.budget.left * ITEM_PAIRS, rng),
            accounts=accounts.learn(None, self.budget.left, rng),
        )

    def _rows(self) -> pl.DataFrame:
        """The dated rows of each account, oldest first. `place` leads back to the typed rows."""
        frame, roles = self.data.frame, self.roles
        first, last = (frame[name].fill_null(0) for name in (self.sides[0], self.sides[-1]))
        written = first.zip_with(first != 0, last)
        named = roles.kind or [c.name for c in self.others if c.type == "category" and words.says(c.name, words.KIND)]
        side = (first == 0).cast(pl.Int8) * (len(self.sides) - 1)
        alike = [side, written < 0, *(frame[name] for name in named)]
        if roles.party:  # a reference may change its numbers from month to month
            parties, places = numbered(frame[roles.party])
            alike.append(parties.cast(pl.String).str.replace_all(r"\d+", "").hash().gather(places))
        inward = frame.select(signs.direction(roles) + pl.repeat(0, pl.len())).to_series() > 0
        rows = pl.DataFrame(
            {
                "place": np.arange(len(frame)),
                "owner": self.data.units.owner,
                "time": frame[str(roles.time)].dt.epoch("s"),
                "size": (written.abs() * 10**self.decimals).round(),
                "side": side,
                "negative": written < 0,
                "inward": first == 0 if roles.debit else inward != (written < 0),
                "balance": frame[roles.balance] * 10**self.decimals if roles.balance else None,
                "key": pl.DataFrame({str(place): own for place, own in enumerate(alike)}).hash_rows(),
            }
        ).drop_nulls("time")
        newest_first = (pl.first("time") > pl.last("time")).over("owner")
        rows = rows.sort("owner", "time", pl.when(newest_first).then(-pl.col("place")).otherwise("place"))
        return with_series(rows.with_columns(day=(pl.col("time") // SECONDS_A_DAY).cast(pl.Int32)).drop("time"))

    def _values(self, name: str, rows: pl.DataFrame) -> pl.Series:
        return self.data.frame[name].gather(rows["place"])

    def _period(self, rows: pl.DataFrame) -> tuple[int, int]:
        """The first and last day of the months, or in a short ledger the days, that many accounts were active in."""
        units, days, edges = self.data.units.take(rows["place"].to_numpy()), rows["day"].to_numpy(), MONTHS
        for _ in range(2):
            counts, deviation = self.budget.count(units, cells_of(days, edges), len(edges) - 1, PERIOD * self.whole)
            seeds = occupied(Counts(counts, deviation)) & (counts > min(SURE * deviation, counts.max()))
            if len(active := np.flatnonzero(around(seeds, counts, deviation))):
                start, stop = int(edges[active[0]]), int(edges[active[-1] + 1])
            elif edges is MONTHS:
                raise too_few("the period that they cover")
            if stop - start >= SHORT_PERIOD:
                break
            edges = np.arange(start, stop + 1.0)
        return start, stop - 1

    def _constant(self, rows: pl.DataFrame) -> list[str]:
        """The columns that most accounts never change, such as a date of birth."""
        roles = self.roles
        of_rows = roles.party, roles.label, *roles.kind
        asked = [c.name for c in self.others if c.name not in of_rows and not names_a_row(c.name)]
        constant = []
        for name in asked:
            values = pl.DataFrame({"owner": rows["owner"], "value": self._values(name, rows)})
            # A column that is nearly always blank is no attribute either.
            varies = values.group_by("owner").agg((pl.n_unique("value") > 1) | (pl.count("value") == 0))["value"]
            share = CONSTANCY * self.whole / len(asked)
            counts, _ = self.budget.count(Units(self.data.count), varies.to_numpy().astype(int), 2, share)
            constant += [name] * bool(counts[1] < VARYING * counts.sum())
        return constant

    def _add_columns(self, learner: Learner, rows: pl.DataFrame, columns: list[Column]) -> None:
        each = COLUMNS * self.whole / max(sum(map(cost, self.others)), 6)
        for column in columns:
            learner.add_column(self._values(column.name, rows), column, column.name in self.data.in_digits, each)

    def _describe_items(self, items: pl.DataFrame, constant: list[str]) -> Learner:
        # Hundreds of purchases must not drown an account's few series.
        occasional = pl.col("habit") == 0
        weight = items.select(pl.when(occasional).then(occasional.sum().over("owner") ** -0.5).otherwise(1.0))
        units = replace(self.data.units.take(items["place"].to_numpy()), weight=weight.to_series().to_numpy())
        learner = Learner(units, self.budget)
        self._add_columns(learner, items, [column for column in self.others if column.name not in constant])
        limits = [self.schema[name].bounds for name in self.sides]
        most = max(abs(bound) for own in limits if own for bound in own) if all(limits) else None
        bounds = (0, most * 10**self.decimals) if most else None
        sizes = found_bins(items["size"], 0, bounds, learner.units, self.budget, SIZES * self.whole)
        if not sizes[0].lows:
            raise too_few("their amounts")
        learner.add(names.SIZE, items["size"], *sizes)
        time, share = self.schema[str(self.roles.time)], HABITS * self.whole / 5
        learner.add_clock(self._values(time.name, items), time, share)
        zeros = sum((items["size"] % 10**power == 0).cast(pl.Int8) for power in range(1, self.decimals + 4))
        learner.add_fixed(names.ZEROS, zeros, range(self.decimals + 5), share, wide=True)
        learner.add_fixed(names.MONTHDAY, items["monthday"], range(1, LAST_OF_MONTH + 2), share)
        learner.add_fixed(names.WEEKDAY, items["weekday"], range(8), share)
        learner.add_fixed(names.HABIT, items["habit"], range(2 * len(CADENCES) + 2), share, wide=True)
        return learner

    def _take_kinds(self, items: pl.DataFrame, learner: Learner) -> dict[str, pl.Series]:
        """The columns with few values, taken out of `learner`."""

        def is_few(name: str) -> bool:
            codec = learner.codecs.get(name)
            return isinstance(codec, Categories) and len(codec.values) + len(codec.pool) <= MOST_KIND_VALUES

        roles, kinds = self.roles, {}
        if "kind" not in self.data.settled:
            found = [c.name for c in self.others if c.name not in (roles.party, roles.label) and may_be_kind(c.name)]
            found = sorted(filter(is_few, found), key=lambda name: not words.says(name, words.KIND))[:MOST_KINDS]
            roles.kind = [name for name in self.schema.names if name in (*found, *roles.kind)]
        for name in filter(is_few, roles.kind):
            del learner.codecs[name], learner.axes[name]
            kinds[name], public = self._values(name, items), self.schema[name].categories
            if public:
                kinds[name] = kinds[name].set(~kinds[name].is_in(public).fill_null(True), None)
        return kinds

    def _describe_accounts(
        self,
        rows: pl.DataFrame,
        items: pl.DataFrame,
        sorts: list[Sort],
        constant: list[str],
        period: tuple[int, int],
        sizes: Categories | Bins,
    ) -> Learner:
        assert isinstance(sizes, Bins)
        accounts = accounts_of(rows, items, sorts, *period)
        learner = Learner(Units(self.data.count), self.budget)
        self._add_columns(learner, accounts, [self.schema[name] for name in constant])
        recurring = [place for place, sort in enumerate(sorts) if sort.recurs]
        share = ACCOUNTS * self.whole / (5 + 3 * bool(self.roles.balance) + len(recurring))
        top, coarse = sizes.highs[-1], MAGNITUDES[MAGNITUDES > 0]
        money = np.array([1, *coarse[(coarse > top / 2000) & (coarse < 20 * top) & (coarse > 1)]])
        learner.add_fixed(names.LEVEL, accounts["level"], money, share, wide=True)
        learner.add_fixed(names.RATE, accounts["rate"], [0, *COUNTS[1::2]], 2 * share, wide=True)
        learner.add_fixed(names.LATE, accounts["late"], PERCENTS, share, wide=True)
        learner.add_fixed(names.EARLY, accounts["early"], PERCENTS, share, wide=True)
        if self.roles.balance:
            for name, values in ((names.OPENING, accounts["opening"]), (names.USUAL, accounts["usual"])):
                learner.add_fixed(name, values, [*(1 - money[::-1]), *money], share, wide=True)
            learner.add_fixed(names.OVERDRAWN, accounts["overdrawn"], range(3), share, wide=True)
        for place in recurring:
            # A series that ran for part of the account's life is counted with that chance.
            count = np.floor(accounts[names.series_of(place)].to_numpy() + noise.uniform(len(accounts)))
            learner.add_fixed(names.series_of(place), count, SERIES_COUNTS, share, wide=True)
        return learner

    def _treatment(self, column: Column, codecs: dict[str, Categories | Bins]) -> ColumnTreatment:
        if column.name in self.sides:
            return treatment_of(column, codecs[names.SIZE])
        own = {self.roles.balance: "worked out from the amounts", self.roles.time: "drawn from noisy habits"}
        if column.name in own:
            return ColumnTreatment(name=column.name, action=own[column.name])
        return treatment_of(column, codecs.get(column.name))
