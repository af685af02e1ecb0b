"""Finding recurring series among each account's payments to each party.

A series is a run of rows on due dates that is far likelier under a cadence than by chance at the
account's own rate of such payments. The best-scoring runs are taken first.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from counterfoil.arrays import Array
from counterfoil.generators.ledger.cadence import (
    CADENCES,
    EXACT,
    LOOSE,
    MONTH,
    MOST_OFFSET,
    RULES,
    due_day,
    month_position,
    month_starts,
)
from counterfoil.generators.ledger.catalog import codes_of
from counterfoil.prepare.rarity import FEWEST, reach

# Log-likelihood ratios, in nats.
ON_THE_DAY, NEAR_THE_DAY, LOOSELY = np.log(0.85), np.log(0.012), np.log(0.13)
SAME_AMOUNT, MISSED = 0.7, -2.5
CONVINCING, CONVINCING_IF_CUT_SHORT = 5.0, 3.0
MOST_MISSES = 2
MOSTLY_RECURRING = 0.75
SCORE, CADENCE, RULE, POSITION = range(4)
ANY_CADENCE, NO_CADENCE = -1, -2


@dataclass(frozen=True)
class Series:
    """Found series, and each row's series (or -1) and number of steps from that series' first due date."""

    first_row: Array
    cadence: Array
    rule: Array
    position: Array
    of_row: Array
    step_of_row: Array

    def dues(self) -> Array:
        """How many due dates each series spans."""
        counts, rows = np.zeros(len(self.first_row), np.int64), self.of_row >= 0
        np.maximum.at(counts, self.of_row[rows], self.step_of_row[rows] + 1)
        return counts


def find_series(account: Array, entry: Array, group: Array, day: Array, size: Array, span: Array, end: Array) -> Series:
    """`day` and each account's `end` count from 1970; `span` is how many days each account was seen for."""
    stream = codes_of([account, entry])[0]
    same_size = codes_of([stream, np.unique(size, return_inverse=True)[1]])[0]
    # How surprising it is to find a row of this stream, or one of this very size, on a given day.
    surprise = [np.log(np.maximum(span[account], MONTH) / np.bincount(code)[code]) for code in (stream, same_size)]
    needed = CONVINCING + np.log(np.bincount(stream))[stream]  # the more rows, the more runs by chance
    # Among more than a row a day, only its size can set a series apart.
    stream = stream * (len(day) + 1) + (1 + same_size) * (surprise[0] < 0)
    order = np.lexsort((day, stream))
    account, entry, group, day, size, *surprise = (
        part[order] for part in (account, entry, group, day, size, *surprise)
    )
    bounds = np.append(np.flatnonzero(np.diff(stream[order], prepend=-1)), len(day))
    rows = day, month_position(day), size.astype(np.float64), *surprise, end[account], needed[order]
    starts = month_starts(int(day.max()))
    leader, step, terms = np.full(len(day), -1), np.zeros(len(day), np.int64), np.zeros((len(day), 4))
    _claim(starts, rows, bounds, np.where(surprise[1] < 0, NO_CADENCE, ANY_CADENCE), leader, step, terms)

    # What nearly always recurs also does where it was seen too briefly to tell.
    popular = reach(entry, account, entry.max() + 1)[entry] >= FEWEST
    peers = np.where(popular, entry, entry.max() + 1 + group)
    found, size_of = leader >= 0, len(CADENCES)
    counts = np.bincount(
        peers[found] * size_of + terms[leader[found], CADENCE].astype(int), minlength=(peers.max() + 1) * size_of
    )
    counts = counts.reshape(-1, size_of)
    usual = np.where(counts.sum(axis=1) >= MOSTLY_RECURRING * np.bincount(peers), counts.argmax(axis=1), NO_CADENCE)
    _claim(starts, rows, bounds, np.where(surprise[0] < 0, NO_CADENCE, usual[peers]), leader, step, terms)

    leaders, back = np.flatnonzero(leader == np.arange(len(day))), np.argsort(order)
    of_row = np.where(leader >= 0, leaders.searchsorted(leader), -1)
    cadence, rule, position = terms[leaders, CADENCE:].astype(np.int64).T.copy()
    return Series(order[leaders], cadence, rule, position, of_row[back], step[back])


@njit(cache=True, nogil=True)
def _claim(
    starts: Array, rows: tuple[Array, ...], bounds: Array, expected: Array, leader: Array, step: Array, terms: Array
) -> None:
    """Give unclaimed rows to series, led by their first row. With an `expected` cadence, no evidence is needed."""
    day, in_months, convincing = rows[0], rows[1], rows[6]
    members = np.empty((len(day), 2), np.int64)
    for stream in range(len(bounds) - 1):
        first, end = bounds[stream], bounds[stream + 1]
        wanted = expected[first]
        if wanted == NO_CADENCE or (wanted == ANY_CADENCE and end - first < 2):
            continue
        needed = convincing[first] if wanted == ANY_CADENCE else -1.0
        for seed in range(first, end):
            if leader[seed] >= 0:
                continue
            terms[seed, SCORE] = -np.inf
            for cadence in range(len(CADENCES)):
                if wanted != ANY_CADENCE and cadence != wanted:
                    continue
                here = in_months[seed] if CADENCES[cadence, 0] else day[seed]
                for rule in range(RULES if CADENCES[cadence, 0] else EXACT + 1):
                    for position in range(here - MOST_OFFSET, here + MOST_OFFSET + 1):
                        offset = abs(due_day(starts, cadence, rule, position) - day[seed])
                        if offset > (MOST_OFFSET if rule == LOOSE else 0):
                            continue
                        score = _follow(starts, rows, leader, seed, end, cadence, rule, position, needed, members)[0]
                        # Between equals: the plainest rule, the seed's own day, and month ends.
                        score += 0.01 * (position % MONTH == MONTH - 1) - 0.02 * rule - 0.001 * offset
                        if score > terms[seed, SCORE]:
                            terms[seed, SCORE], terms[seed, CADENCE] = score, cadence
                            terms[seed, RULE], terms[seed, POSITION] = rule, position
        while True:
            seed = -1
            for row in range(first, end):
                if leader[row] < 0 and terms[row, SCORE] > (-np.inf if seed < 0 else terms[seed, SCORE]):
                    seed = row
            if seed < 0:
                break
            cadence, rule, position = int(terms[seed, CADENCE]), int(terms[seed, RULE]), int(terms[seed, POSITION])
            score, count = _follow(starts, rows, leader, seed, end, cadence, rule, position, needed, members)
            if score < terms[seed, SCORE] - 1:  # a better series has taken some of its rows
                terms[seed, SCORE] = score
                continue
            for i in range(count):
                leader[members[i, 0]], step[members[i, 0]] = seed, members[i, 1]


@njit(cache=True, nogil=True)
def _follow(
    starts: Array,
    rows: tuple[Array, ...],
    leader: Array,
    seed: int,
    end: int,
    cadence: int,
    rule: int,
    position: int,
    needed: float,
    members: Array,
) -> tuple[float, int]:
    """The score (minus infinity if too low) and length of the best run from `seed`; its rows go into `members`."""
    day, _, size, surprise, surprise_of_size, account_end, _ = rows
    members[0, 0], members[0, 1] = seed, 0
    score = best = 0.0
    count = best_count = 1
    misses = steps = 0
    last, row, steady, cut_short = seed, seed + 1, True, False
    while misses <= MOST_MISSES and (count < 6 or score > 0.5 * count):
        steps += 1
        due = due_day(starts, cadence, rule, position + steps * CADENCES[cadence, 1])
        if due > account_end[seed] + MOST_OFFSET:
            cut_short = misses == 0
            break
        while row < end and day[row] < due - MOST_OFFSET:
            row += 1
        match, gain, other = -1, MISSED, row
        while other < end and day[other] <= due + MOST_OFFSET:
            if leader[other] < 0:
                fit = LOOSELY if rule == LOOSE else ON_THE_DAY if day[other] == due else NEAR_THE_DAY
                if size[other] == size[last] or size[other] == size[seed]:
                    fit += surprise_of_size[other] + SAME_AMOUNT
                else:
                    fit += surprise[other] - min(abs(np.log((size[other] + 1) / (size[last] + 1))), 2.5) * (needed > 0)
                if fit > gain:
                    match, gain = other, fit
            other += 1
        score += gain
        misses = misses + 1 if match < 0 else 0
        if match >= 0:
            members[count, 0], members[count, 1] = match, steps
            steady = steady and size[match] == size[seed]
            count, last = count + 1, match
            if score > best:
                best, best_count = score, count
    if needed > 0 and steady and cut_short and rule != LOOSE:
        needed = CONVINCING_IF_CUT_SHORT
    if needed > 0 and best_count > 2:  # an odd row just before a steady run is not part of it
        second, third = size[members[1, 0]], size[members[2, 0]]
        if second == third and abs(np.log((size[seed] + 1) / (second + 1))) > 1:
            return -np.inf, 1
    enough = best >= needed and (needed < 0 or best_count > 2 or steady)
    return best if enough else -np.inf, best_count
