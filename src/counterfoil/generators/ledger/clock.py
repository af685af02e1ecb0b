"""Time of day. A series and a day's first free row draw a time; later rows draw a pause, which makes bursts."""

from dataclasses import replace

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.columns.number import Known, NumberModel
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.ledger.catalog import GROUP, IDENTITY, Catalog
from counterfoil.generators.ledger.history import History
from counterfoil.prepare.bins import NumberBins
from counterfoil.prepare.table import SECONDS_A_DAY, Grid
from counterfoil.store.record import Record
from counterfoil.trees.boosting import Training

HABIT = 0.2  # the weight of a day's first time in the account's usual one


class _Layout:
    """For each row, the earlier rows that its time depends on (or -1), and its features."""

    def __init__(self, history: History, ordinary: int, catalog: Catalog, days: Days) -> None:
        count, free = len(history.day), np.flatnonzero(history.cadence == 0)
        today = np.cumsum(np.diff(history.account[free] * (days.last + 1) + history.day[free], prepend=-1) != 0) - 1
        place = np.arange(len(free)) - np.flatnonzero(np.diff(today, prepend=-1))[today]
        self.before, self.left, so_far = np.full(count, -1), np.zeros(count), np.zeros(count)
        self.before[free] = np.where(place > 0, np.roll(free, 1), -1)
        self.left[free], so_far[free] = np.bincount(today)[today] - place - 1, place
        self.leads = self.before < 0
        # A leading row follows the last one of its series, or the account's last first row of a day.
        leading = np.flatnonzero(self.leads)
        chain = np.where(history.cadence > 0, history.stream, -1 - history.account)[leading]
        self.before[leading] = np.where((earlier := previous_in(chain)) >= 0, leading[earlier], -1)
        following = np.arange(count)
        following[self.before[~self.leads]] = np.flatnonzero(~self.leads)
        own = [
            history.cadence,
            *(history.label[rows] != ordinary for rows in (np.arange(count), self.before, following)),
            catalog.group[history.entry[self.before]],
            history.stream == history.stream[self.before],
            *(_byte(6 * np.log2(1 + values)) for values in (self.left, so_far, np.abs(history.amount))),
            days.parts[0, history.day],
        ]
        own[2], own[4], own[5] = (values * (self.before >= 0) for values in (own[2], own[4], own[5]))
        self.features = np.vstack([catalog.traits[:, history.entry], *map(_byte, own)])

    def waves(self) -> list[Array]:
        """Rows in groups, each after the group with the rows that it depends on."""
        depth, pointer = (self.before >= 0).astype(np.int64), self.before.copy()
        while len(rows := np.flatnonzero(pointer >= 0)):
            depth[rows], pointer[rows] = depth[rows] + depth[pointer[rows]], pointer[pointer[rows]]
        order = np.argsort(depth, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(depth[order])) + 1)

    def update_habit(self, rows: Array, seconds: Array, habit: Array) -> None:
        earlier = habit[self.before[rows]]
        habit[rows] = np.where(np.isnan(earlier), seconds[rows], earlier + HABIT * (seconds[rows] - earlier))

    def for_time(self, rows: Array, seconds: Array, habit: Array) -> Known:
        earlier = seconds[self.before[rows]]
        return Known(self.features[:, rows], [earlier, habit[self.before[rows]]], [earlier])

    def for_pause(self, rows: Array, seconds: Array, grid: Grid) -> Known:
        before = self.before[rows]
        room = SECONDS_A_DAY - grid.values(np.array(1)) - seconds[before]
        last_pause = np.where(self.leads[before], np.nan, seconds[before] - seconds[self.before[before]])
        features = np.vstack([self.features[:, rows], (seconds[before] // 900).astype(np.uint8)])
        return Known(features, [room, room / (self.left[rows] + 2), last_pause], high=room)


class Clock(Record):
    time: NumberModel
    pause: NumberModel

    @classmethod
    def fit(
        cls,
        seconds: Array,
        history: History,
        learned: Array,
        ordinary: int,
        catalog: Catalog,
        days: Days,
        grid: Grid,
        training: Training,
    ) -> "Clock":
        layout = _Layout(history, ordinary, catalog, days)
        seconds, habit = np.append(seconds, np.nan), np.full(len(seconds) + 1, np.nan)  # -1 points at a blank
        for rows in layout.waves():
            layout.update_habit(rows, seconds, habit)
        training = replace(training, contexts=[GROUP, IDENTITY], rare=len(catalog.traits) + 1)

        def model(rows: Array, values: Array, known: Known) -> NumberModel:
            return NumberModel.fit(
                values, known, NumberBins.fit(values, history.account[rows], grid), training.take(rows)
            )

        first, later = np.flatnonzero(layout.leads & learned), np.flatnonzero(~layout.leads & learned)
        return cls(
            time=model(first, seconds[first], layout.for_time(first, seconds, habit)),
            pause=model(
                later, (seconds[later] - seconds[layout.before[later]]).clip(0), layout.for_pause(later, seconds, grid)
            ),
        )

    def draw(self, history: History, ordinary: int, catalog: Catalog, days: Days, rng: np.random.Generator) -> Array:
        layout, grid = _Layout(history, ordinary, catalog, days), self.time.bins.grid
        seconds, habit = np.full((2, len(history.day) + 1), np.nan)
        for rows in layout.waves():
            if len(first := rows[layout.leads[rows]]):
                seconds[first] = self.time.draw(layout.for_time(first, seconds, habit), rng)
                layout.update_habit(first, seconds, habit)
            if len(later := rows[~layout.leads[rows]]):
                pause = self.pause.draw(layout.for_pause(later, seconds, grid), rng)
                seconds[later] = seconds[layout.before[later]] + np.nan_to_num(pause)
        return seconds[:-1]


def _byte(values: Array) -> Array:
    return np.clip(values, 0, 255).astype(np.uint8)


def previous_in(keys: Array) -> Array:
    """The last earlier row with the same key, or -1."""
    order = np.argsort(keys, kind="stable")
    previous = np.full(len(keys), -1)
    previous[order[1:]] = np.where(np.diff(keys[order]) == 0, order[:-1], -1)
    return previous
