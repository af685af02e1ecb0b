"""On which day an account's next free row falls, in a number of questions that grows with the log of the wait.

First "is it within the next 1, 1, 2, 4, ... days?", then "in the earlier half?". Each answer starts from the
chance that the account's remaining rows, spread over its remaining days by their weight, would give.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from counterfoil.arrays import Array
from counterfoil.generators.ledger.calendar import Days
from counterfoil.store.record import Record
from counterfoil.trees.boosting import Decisions, Training, affordable, boost
from counterfoil.trees.forest import Forest

NOT_YET = -1
QUESTION_FEATURES = 15
PERIODS = range(10, 36)
CERTAIN = 30.0


class Waits(NamedTuple):
    """For each account: the days to search, its last open day, and how many free rows it has left."""

    cursor: Array
    horizon: Array
    closed: Array
    left: Array
    rhythms: Array  # as in `memory.Memory`


def strongest_period(account: Array, day: Array) -> int:
    """The number of days, besides a week, after which accounts are most likely to be active again."""
    active = np.unique(account * (day.max(initial=0) + 100) + day)
    again = np.array([np.isin(active + lag, active, assume_unique=True).sum() for lag in range(PERIODS[-1] + 8)])
    # Against the same weekday a week before and after, so that the week's own rhythm does not count.
    return max(PERIODS, key=lambda lag: again[lag] - (again[lag - 7] + again[lag + 7]) / 2)


class Timing(Record):
    forest: Forest

    @classmethod
    def fit(cls, found: Array, waits: Waits, features: Array, days: Days, training: Training) -> "Timing":
        """`found` is the day of the next free row, or NOT_YET if there is none up to the horizon."""
        search, parts = _Search(waits), []
        while len(search.rows):
            own, margins = search.ask(days)
            answers = (found[search.rows] != NOT_YET) & (found[search.rows] <= search.through)
            open_ = np.abs(margins) < CERTAIN
            parts.append((search.rows[open_], own[:, open_], margins[open_], answers[open_]))
            search.answer(answers)
        if not parts:
            return cls(forest=Forest.empty(QUESTION_FEATURES + len(features)))
        rows, own, margins, answers = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        used = np.flatnonzero(weights := affordable(rows, answers, margins, features, training.rare))
        stacked = np.vstack([own[:, used], features[:, rows[used]]])
        decisions = Decisions(stacked, answers[used], margins[used], training.folds[rows[used]], weights[used])
        return cls(
            forest=boost(decisions, training, None if training.rare is None else QUESTION_FEATURES + training.rare)
        )

    def draw(self, waits: Waits, features: Array, days: Days, rng: np.random.Generator) -> Array:
        search = _Search(waits)
        while len(search.rows):
            own, margins = search.ask(days)
            learned = self.forest.margins(np.concatenate([own, features[:, search.rows]]))
            search.answer(margins + learned * (np.abs(margins) < CERTAIN) > rng.logistic(size=len(margins)))
        return search.found


class _Search:
    def __init__(self, waits: Waits) -> None:
        self.waits, self.found = waits, np.full(len(waits.cursor), NOT_YET)
        self.rows = np.flatnonzero((waits.left > 0) & (waits.cursor <= waits.horizon))
        self.first = waits.cursor.copy()
        self.last = np.full(len(waits.cursor), NOT_YET)  # set once the row is known to lie in first..last

    def ask(self, days: Days) -> tuple[Array, Array]:
        """Features and margins of "is it on or before `through`?"."""
        own, margins = np.empty((QUESTION_FEATURES, len(self.rows)), np.uint8), np.empty(len(self.rows), np.float32)
        self.through = np.empty(len(self.rows), np.int64)
        _ask(self.waits, self.rows, self.first, self.last, days.before, days.parts, self.through, own, margins)
        return own, margins

    def answer(self, yes: Array) -> None:
        self.rows = _answer(self.waits.horizon, self.rows, self.through, yes, self.first, self.last, self.found)


@njit(cache=True, nogil=True)
def _ask(
    waits: Waits,
    rows: Array,
    firsts: Array,
    lasts: Array,
    before: Array,
    calendar: Array,
    through: Array,
    out: Array,
    margins: Array,
) -> None:
    for i, row in enumerate(rows):
        first, last, left, waited = firsts[row], lasts[row], waits.left[row], firsts[row] - waits.cursor[row]
        halving = last != NOT_YET
        through[i] = (first + last) // 2 if halving else min(first + max(waited, 1) - 1, waits.horizon[row])
        end = before[waits.closed[row] + 1]
        remaining = max(end - before[first], 1e-12)
        none_by_then = ((end - before[through[i] + 1]) / remaining) ** left
        none_at_all = ((end - before[last + 1]) / remaining) ** left if halving else 0.0
        yes, no = 1 - none_by_then, none_by_then - none_at_all
        if before[through[i] + 1] == before[first]:
            margins[i] = -CERTAIN
        else:
            margins[i] = CERTAIN if no <= 0 else min(np.log(max(yes, 1e-9) / no), 8.0)
        out[0, i], out[1, i] = halving, min(max(128 + 8 * margins[i], 0), 255)
        out[2, i], out[3, i] = 6 * np.log2(1 + waited), 6 * np.log2(1 + through[i] - first)
        out[4, i], out[5, i] = calendar[0, first], calendar[1, first]
        out[6, i], out[7, i] = min(left, 8), min(max(128 + 6 * np.log2(left / remaining), 0), 255)
        out[8, i] = 4 * np.log2(1 + min(waits.horizon[row] - first, 40))
        rest = last if halving else through[i] + 35
        for at, counts in ((9, waits.rhythms[row, :7]), (12, waits.rhythms[row, 7:])):
            inside, peak = _on_the_beat(counts, first, through[i])
            outside, other_peak = _on_the_beat(counts, through[i] + 1, rest)
            out[at, i], out[at + 1, i] = 128 + 10 * np.log2(inside / outside), peak
            out[at + 2, i] = 128 + peak - other_peak


@njit(cache=True, nogil=True)
def _on_the_beat(counts: Array, first: int, last: int) -> tuple[float, float]:
    """The mean and the most of an account's earlier rows at these days' places in a period."""
    total, peak, days = 0.0, 0.0, min(last - first + 1, len(counts))
    for day in range(first, first + days):
        count = float(counts[day % len(counts)])
        total, peak = total + count, max(peak, count)
    return total / max(days, 1) + 0.3, peak


@njit(cache=True, nogil=True)
def _answer(horizon: Array, rows: Array, through: Array, yes: Array, first: Array, last: Array, found: Array) -> Array:
    going, count = np.empty_like(rows), 0
    for i, row in enumerate(rows):
        if yes[i]:
            last[row] = through[i]
        else:
            first[row] = through[i] + 1
        if first[row] == last[row]:
            found[row] = first[row]
        elif first[row] <= horizon[row]:
            going[count] = row
            count += 1
    return going[:count]
