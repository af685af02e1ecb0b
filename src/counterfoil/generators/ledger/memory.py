"""What an account remembers of its past, and the features made from that.

Training replays real rows through the same functions that a simulation calls. A stream is an account's
rows with one catalog entry, or one recurring series. Every feature is a byte on a fixed scale.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from counterfoil.arrays import Array
from counterfoil.generators.ledger.catalog import GROUP, IDENTITY, LOYALTY, POPULARITY

LONG_AGO = -(10**6)
WATCHED_GROUPS = 12
MOST_SEARCHED = 400  # of an account's streams in one group, the most recent first
SETTLED_DAYS, SETTLED_COUNT = 240, 30  # beyond these, age and counts say no more, so that nothing drifts

# An account's fields; those from LAST_DAY on are days.
(BALANCE, BALANCE_DAYS, OPENED, FREE_ROWS, STREAMS, TODAY, RECENT, LAST_GROUP, LAST_FREE_GROUP, LAST_IDENTITY) = range(
    10
)
(LAST_SIZE, LAST_INCOME, MEAN_SIZE, ROUND_SHARE, REPEAT_SHARE, FLAG_RUN, FLAGS, LAST_WAS_DUE) = range(10, 18)
# The net of all rows still to come, as far as it is known, and the due dates of series that have not begun.
(OUTLOOK, UNBOOKED_OUT, UNBOOKED_IN) = range(18, 21)
(LAST_DAY, LAST_FREE_DAY, LAST_INCOME_DAY, LAST_FLAG_DAY, ACCOUNT_FIELDS) = range(21, 26)
# A stream's fields. NEXT is the next most recent stream of its account and group, plus 1.
(
    ENTRY,
    NEXT,
    ROWS,
    DAY,
    LAST,
    BEFORE,
    USUAL,
    STEADY,
    LEVEL,
    SAME_RUN,
    BALANCE_DAYS_THEN,
    YIELD,
    DUES,
    STREAM_FIELDS,
) = range(14)

# The account features that are read by name; the last counts the flagged rows just before. And one of a stream.
FREE_GROUP_BEFORE, GROUP_BEFORE, SINCE_FREE_ROW, IN_EPISODE = 0, 1, 8, 23
ROWS_BEFORE = 0
NEW, MOST_RECENT, NEXT_RECENT, FAVOURITE, OTHER = range(5)
ACCOUNT_FEATURES, CHOICE_FEATURES, STREAM_FEATURES = 28 + 2 * WATCHED_GROUPS, 19, 15
# The sizes that a new amount is compared with.
(S_LAST, S_BEFORE, S_USUAL, S_PREVIOUS, S_BASE, S_YIELD, S_ALLOWED, S_FAIR, S_BALANCE, SIZES) = range(10)


class Memory(NamedTuple):
    accounts: Array
    groups: Array  # (accounts, watched groups, 2): free rows, and the last one's day
    rhythms: Array  # (accounts, 7 + period): days with a free row, by their place in the week and in the period
    heads: Array  # (accounts, groups): the most recent stream, plus 1
    streams: Array
    watched: Array  # each group's place in `groups`, or -1
    traits: Array
    sign: Array
    calendar: Array
    unit: float  # a size too small to matter
    keeps_balance: bool


@njit(cache=True, nogil=True)
def _log(value: float, per_doubling: float) -> int:
    return min(int(per_doubling * np.log2(1 + max(value, 0.0))), 255)


@njit(cache=True, nogil=True)
def _ratio(a: float, b: float, unit: float) -> int:
    return min(max(int(128 + 8 * np.log2((max(a, 0.0) + unit) / (max(b, 0.0) + unit))), 0), 255)


@njit(cache=True, nogil=True)
def _zeros(size: float) -> int:
    whole, zeros = np.int64(size), 0
    while whole > 0 and whole % 10 == 0:
        whole, zeros = whole // 10, zeros + 1
    return zeros


@njit(cache=True, nogil=True)
def _balance_days(me: Array, day: int) -> float:
    return me[BALANCE_DAYS] + me[BALANCE] * (day - max(me[LAST_DAY], me[OPENED]))


@njit(cache=True, nogil=True)
def describe_accounts(memory: Memory, accounts: Array, days: Array, out: Array) -> None:
    unit = memory.unit
    for i in range(len(accounts)):
        me, day, row = memory.accounts[accounts[i]], days[i], out[i]
        balance, free_rows = me[BALANCE], max(me[FREE_ROWS], 1.0)
        row[0], row[1], row[2], row[3] = me[LAST_FREE_GROUP], me[LAST_GROUP], me[LAST_IDENTITY], me[LAST_WAS_DUE]
        for part in range(3):
            row[4 + part] = memory.calendar[part, day]
        for clock in range(4):
            row[7 + clock] = _log(day - me[LAST_DAY + clock], 6.0)
        row[11] = _log(min(day - me[OPENED], SETTLED_DAYS), 4.0)
        row[12] = _log(min(me[FREE_ROWS], SETTLED_COUNT), 4.0)
        row[13] = _log(me[TODAY] * (day == me[LAST_DAY]), 6.0)
        row[14] = _log(me[RECENT] * np.exp((me[LAST_FREE_DAY] - day) / 14), 6.0)
        row[15] = 128 + np.sign(balance) * min(_log(abs(balance) / unit, 6.0), 127)
        row[16] = _ratio(balance, me[LAST_INCOME], unit) * memory.keeps_balance
        row[17] = _log(me[LAST_INCOME] / unit, 6.0)
        row[18] = _log(me[LAST_SIZE] / unit, 6.0)
        row[19] = min(10 * me[MEAN_SIZE], 255.0)
        row[20], row[21] = 16 * me[ROUND_SHARE], 32 * me[REPEAT_SHARE]
        row[22] = 32 * me[STREAMS] / free_rows
        row[IN_EPISODE], row[24] = min(me[FLAG_RUN], 30.0), _log(me[FLAGS], 6.0)
        row[25] = _ratio(balance, _balance_days(me, day) / max(day - me[OPENED], 1.0), unit) * memory.keeps_balance
        rhythm = memory.rhythms[accounts[i]]
        row[26], row[27] = min(rhythm[day % 7], 12), min(rhythm[7 + day % (len(rhythm) - 7)], 12)
        for place in range(WATCHED_GROUPS):
            row[28 + 2 * place] = np.ceil(32 * memory.groups[accounts[i], place, 0] / free_rows)
            row[29 + 2 * place] = _log(min(day - memory.groups[accounts[i], place, 1], 100.0), 3.0)


@njit(cache=True, nogil=True)
def describe_choices(
    memory: Memory, accounts: Array, groups: Array, days: Array, chance: Array, out: Array, options: Array
) -> None:
    """The account's own streams that it may return to, by kind of choice; -1 where there is none."""
    streams = memory.streams
    for i in range(len(accounts)):
        option, row, day = options[i], out[i], days[i]
        for choice in range(OTHER + 1):
            option[choice] = -1
        stream, count, rows, weights, luck = memory.heads[accounts[i], groups[i]] - 1, 0, 0.0, 0.0, chance[i]
        while stream >= 0 and count < MOST_SEARCHED:
            count, rows, passed = count + 1, rows + streams[stream, ROWS], stream
            if count <= FAVOURITE:
                option[count] = stream
            else:
                if streams[stream, ROWS] > streams[option[FAVOURITE], ROWS]:
                    passed, option[FAVOURITE] = option[FAVOURITE], stream
                # One of the rest, by use and recency, picked in a single pass.
                loyalty = memory.traits[LOYALTY, int(streams[passed, ENTRY])]
                weight = (streams[passed, ROWS] - 0.7 + 0.1 * loyalty) / (1 + (day - streams[passed, DAY]) / 60)
                weights += weight
                share = weight / weights
                if luck < share:
                    option[OTHER], luck = passed, luck / share
                else:
                    luck = (luck - share) / (1 - share)
            stream = int(streams[stream, NEXT]) - 1
        row[0], row[1], row[2], row[3] = groups[i], _log(count, 4.0), 32 * count / max(rows, 1.0), _log(weights, 4.0)
        for choice in range(MOST_RECENT, OTHER):
            at, stream = 5 * choice - 1, option[choice]
            if stream >= 0:
                entry = int(streams[stream, ENTRY])
                row[at], row[at + 1] = _log(streams[stream, ROWS], 4.0), 32 * streams[stream, ROWS] / rows
                row[at + 2] = _log(day - streams[stream, DAY], 4.0)
                row[at + 3], row[at + 4] = memory.traits[POPULARITY, entry], memory.traits[LOYALTY, entry]


@njit(cache=True, nogil=True)
def find_streams(memory: Memory, accounts: Array, entries: Array) -> Array:
    """Each account's free stream with an entry, or -1."""
    found = np.empty(len(accounts), np.int64)
    for i in range(len(accounts)):
        stream = memory.heads[accounts[i], memory.traits[GROUP, entries[i]]] - 1
        while stream >= 0 and memory.streams[stream, ENTRY] != entries[i]:
            stream = int(memory.streams[stream, NEXT]) - 1
        found[i] = stream
    return found


@njit(cache=True, nogil=True)
def describe_streams(memory: Memory, accounts: Array, streams: Array, days: Array, out: Array, sizes: Array) -> None:
    unit = memory.unit
    for i in range(len(accounts)):
        me, it, row, size = memory.accounts[accounts[i]], memory.streams[streams[i]], out[i], sizes[i]
        base = it[USUAL] if it[STEADY] else np.expm1(it[LEVEL])
        # What interest at the last rate would come to.
        held = _balance_days(me, days[i]) - it[BALANCE_DAYS_THEN]
        accrued = it[YIELD] * held
        size[S_LAST], size[S_BEFORE], size[S_USUAL], size[S_PREVIOUS] = it[LAST], it[BEFORE], it[USUAL], me[LAST_SIZE]
        size[S_BASE], size[S_YIELD], size[S_BALANCE] = base, accrued, me[BALANCE]
        # For a series' first payment: the size at which it alone, or all those not yet begun, would even things out.
        sign = memory.sign[int(it[ENTRY])]
        unbooked = me[UNBOOKED_OUT + (sign > 0)] if it[DUES] and not it[ROWS] else np.inf
        size[S_FAIR] = -sign * me[OUTLOOK] / unbooked
        size[S_ALLOWED] = -sign * me[OUTLOOK] / it[DUES] if unbooked < np.inf else 0.0
        row[12], row[13] = (
            32 * it[DUES] / unbooked,
            32 * me[UNBOOKED_OUT + (sign <= 0)] / (unbooked + me[UNBOOKED_OUT + (sign <= 0)]),
        )
        for which in range(S_BALANCE):
            if not size[which] > 0:
                size[which] = np.nan
        row[0], row[1] = _log(min(it[ROWS], 8.0), 4.0), _log(days[i] - it[DAY], 4.0) if it[ROWS] else 255
        row[2], row[3] = min(it[SAME_RUN], 12.0), it[STEADY]
        row[4] = (it[BEFORE] > 0) + 2 * (it[LAST] == it[USUAL]) + 4 * (it[LAST] == me[LAST_SIZE])
        row[5], row[6], row[7] = _log(it[LAST] / unit, 6.0), _zeros(it[LAST]), _zeros(it[BEFORE])
        row[8], row[9] = _ratio(it[LAST], it[BEFORE], unit), _ratio(it[LAST], base, unit)
        row[10] = _ratio(me[BALANCE], base, unit) * memory.keeps_balance
        row[11], row[14] = _log(held / (30 * unit), 8.0), _log(held / (30 * max(base, 1.0)), 16.0)


@njit(cache=True, nogil=True)
def remember(
    memory: Memory, accounts: Array, streams: Array, days: Array, amounts: Array, flags: Array, due: Array
) -> None:
    for i in range(len(accounts)):
        account, day, size = accounts[i], days[i], abs(amounts[i])
        me, it = memory.accounts[account], memory.streams[streams[i]]
        group = memory.traits[GROUP, int(it[ENTRY])]
        if due[i] and not it[ROWS]:  # a series' first payment books all of them
            me[OUTLOOK] += amounts[i] * it[DUES]
            me[UNBOOKED_OUT + (memory.sign[int(it[ENTRY])] > 0)] -= it[DUES]
        if not due[i]:
            _to_front(memory, account, group, streams[i])
            me[FREE_ROWS] += 1
            me[STREAMS] += it[ROWS] == 0
            weight = max(1 / me[FREE_ROWS], 0.05)
            me[MEAN_SIZE] += weight * (np.log1p(size) - me[MEAN_SIZE])
            me[ROUND_SHARE] += weight * (min(_zeros(size), 5) - me[ROUND_SHARE])
            me[REPEAT_SHARE] += weight * ((size == it[LAST]) - me[REPEAT_SHARE])
            me[RECENT] = 1 + me[RECENT] * np.exp((me[LAST_FREE_DAY] - day) / 14)
            if day != me[LAST_FREE_DAY]:
                _beat(memory.rhythms[account, :7], day)
                _beat(memory.rhythms[account, 7:], day)
            me[LAST_FREE_DAY], me[LAST_FREE_GROUP] = day, group + 1
            me[FLAG_RUN] = me[FLAG_RUN] + 1 if flags[i] else 0
            place = memory.watched[group]
            if place >= 0:
                memory.groups[account, place, 0] += 1
                memory.groups[account, place, 1] = day
        if flags[i]:
            me[FLAGS] = me[FLAGS] + 1 if day - me[LAST_FLAG_DAY] <= 7 else 1
            me[LAST_FLAG_DAY] = day
        if amounts[i] > 0 and size >= me[LAST_INCOME] * np.exp((me[LAST_INCOME_DAY] - day) / 30) / 2:
            me[LAST_INCOME], me[LAST_INCOME_DAY] = size, day
        me[BALANCE_DAYS] = _balance_days(me, day)
        me[BALANCE] += amounts[i] * memory.keeps_balance
        me[TODAY] = me[TODAY] + 1 if day == me[LAST_DAY] else 1
        me[LAST_DAY], me[LAST_SIZE], me[LAST_GROUP], me[LAST_WAS_DUE] = day, size, group + 1, due[i]
        me[LAST_IDENTITY] = memory.traits[IDENTITY, int(it[ENTRY])]

        held = me[BALANCE_DAYS] - it[BALANCE_DAYS_THEN]
        it[YIELD], it[BALANCE_DAYS_THEN] = size / held if held else 0.0, me[BALANCE_DAYS]
        # The usual size is the last one that came twice; it outlasts a bonus, but not a run of changes.
        if it[LAST] == size or it[BEFORE] == size or it[USUAL] == size:
            it[USUAL], it[STEADY] = size, 2.0
        elif it[ROWS] == 0:
            it[USUAL] = size
        else:
            it[STEADY] = max(it[STEADY] - 1, 0.0)
        if size == it[LAST]:
            it[SAME_RUN] += 1
        else:
            it[BEFORE], it[LAST], it[SAME_RUN] = it[LAST], size, 0.0
        it[ROWS] += 1
        it[LEVEL] += max(1 / it[ROWS], 0.1) * (np.log1p(size) - it[LEVEL])
        it[DAY] = day


@njit(cache=True, nogil=True)
def _beat(counts: Array, day: int) -> None:
    counts[day % len(counts)] += 1
    if counts[day % len(counts)] > SETTLED_COUNT:
        for place in range(len(counts)):
            counts[place] //= 2


@njit(cache=True, nogil=True)
def _to_front(memory: Memory, account: int, group: int, stream: int) -> None:
    streams, head = memory.streams, memory.heads[account, group]
    if head == stream + 1:
        return
    if streams[stream, ROWS]:
        before = head - 1
        while streams[before, NEXT] != stream + 1:
            before = int(streams[before, NEXT]) - 1
        streams[before, NEXT] = streams[stream, NEXT]
    streams[stream, NEXT], memory.heads[account, group] = head, stream + 1


@njit(cache=True, nogil=True)
def replay(memory: Memory, events: tuple[Array, ...], out: tuple[Array, ...]) -> None:
    """Describe each `wanted` real event as a simulation would see it, and remember every one."""
    account, stream, group, cursor, day, amount, flag, due, happens, unseen, wanted = events
    waiting, rhythms, state, choices, options, streams, sizes = out
    chance, done = np.zeros(1), 0
    for i in range(len(account)):
        one, to = slice(i, i + 1), slice(done, done + 1)
        memory.accounts[account[i], BALANCE] += unseen[i]
        if wanted[i]:
            describe_accounts(memory, account[one], cursor[one], waiting[to])
            for place in range(rhythms.shape[1]):
                rhythms[done, place] = memory.rhythms[account[i], place]
            describe_accounts(memory, account[one], day[one], state[to])
            if not due[i]:
                describe_choices(memory, account[one], group[one], day[one], chance, choices[to], options[to])
            describe_streams(memory, account[one], stream[one], day[one], streams[to], sizes[to])
            done += 1
        if happens[i]:
            remember(memory, account[one], stream[one], day[one], amount[one], flag[one], due[one])
        memory.accounts[account[i], BALANCE] -= unseen[i]
