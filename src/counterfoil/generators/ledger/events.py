"""The models of one event: whether and when it happens, its label, its kind, its party and its size."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.jobs import fit_all
from counterfoil.generators.ledger import memory as mem
from counterfoil.generators.ledger.amounts import Changes, FreshSizes, Payments
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.ledger.catalog import GROUP, IDENTITY, Catalog, Picker
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.generators.ledger.timing import NOT_YET, Timing, Waits, strongest_period
from counterfoil.prepare.rarity import public_bounds, round_significant
from counterfoil.store.record import Record, Stored
from counterfoil.trees.boosting import Training
from counterfoil.trees.conditional import Conditional, Given

MIDDAY = 0.5  # where free rows stand in a day, on the scale of `Events.lateness`
LAST_DAYS = 62  # before an account closes; until then, how long it has left says nothing


@dataclass(frozen=True)
class History:
    """Events by account, in the order in which they are drawn. A series that missed a due date has an event too."""

    account: Array
    day: Array
    entry: Array
    stream: Array
    cadence: Array  # from 1; 0 for a free row
    happens: Array
    amount: Array
    label: Array
    row: Array  # in the book, for real events

    def take(self, rows: Array) -> "History":
        return History(*(values[rows] for values in vars(self).values()))


class Events(Record):
    scales: mem.Scales
    lateness: Stored  # for each group, where in a day its series are paid
    largest: float
    ordinary_label: int
    never_in_credit: bool  # as with a card's or a loan's balance
    timing: Timing
    happens: Conditional
    label: Conditional
    group: Conditional
    choice: Conditional
    picker: Picker | None
    fresh: FreshSizes  # of free rows
    first: FreshSizes  # of a series' first payment
    changes: Changes

    @classmethod
    def fit(
        cls,
        history: History,
        accounts: Accounts,
        days: Days,
        catalog: Catalog,
        known: dict[str, Any],
        decimals: int,
        training: Training,
    ) -> "Events":
        """`known` has the fields that are not learned here; `training` is by event."""
        account, group, size = history.account, catalog.group[history.entry], np.abs(history.amount)
        free, flag = history.cadence == 0, history.label != known["ordinary_label"]
        rank = np.argsort(np.argsort(-np.bincount(group[free], minlength=catalog.groups), kind="stable"))
        watched = np.where(rank < mem.WATCHED_GROUPS, rank, -1)
        unit = max(float(round_significant(np.median(size[history.happens]) / 200, 1)), 1.0)
        period = strongest_period(account[free], history.day[free])
        scales = mem.Scales(watched=watched, unit=unit, period=period, keeps_balance=known.pop("keeps_balance"))
        dues = account[~free], history.stream[~free], history.entry[~free]
        memory = scales.memory(accounts, dues, history.stream.max() + 1, catalog, days.parts)
        memory.streams[history.stream, mem.ENTRY] = history.entry

        waits, found = _waits(history, accounts, known["lateness"][group] > MIDDAY, period)
        widths = mem.ACCOUNT_FEATURES, mem.ACCOUNT_FEATURES, mem.CHOICE_FEATURES, mem.STREAM_FEATURES
        waiting, state, choices, streams = (np.zeros((len(account), width), np.uint8) for width in widths)
        options, sizes = np.full((len(account), mem.OTHER + 1), -1), np.zeros((len(account), mem.SIZES))
        events = account, history.stream, group, waits.cursor, history.day, history.amount, flag, ~free, history.happens
        mem.replay(memory, events, (waiting, waits.rhythms, state, choices, options, streams, sizes))

        waiting = about_accounts(waiting, accounts, account, waits.cursor, sizes[:, mem.S_BALANCE])
        state = about_accounts(state, accounts, account, history.day, sizes[:, mem.S_BALANCE])
        labelled = np.vstack([state, flag.astype(np.uint8)])
        payments = about_payments(
            labelled, streams, sizes, history.cadence, history.entry, accounts.sizes[:, account], catalog
        )
        choice = _choices(options, history.stream)
        choices = np.vstack([choices.T, labelled])
        running = ~free & (streams[:, 0] > 0)
        sized = history.happens & (size > 0)
        fresh, opening, changed = (np.flatnonzero(sized & rows) for rows in (free, ~free & ~running, running))
        free, running, real = np.flatnonzero(free), np.flatnonzero(running), np.flatnonzero(history.happens)
        new = free[choice[free] == mem.NEW]

        def on(rows: Array, deadline: float, *contexts: int, rare: int | None = None) -> Training:
            return replace(training.take(rows), deadline=deadline, contexts=contexts, rare=rare)

        def last(features: Array) -> int:
            return len(features) - 1

        jobs = {
            "fresh": lambda end: FreshSizes.fit(
                size[fresh],
                payments.take(fresh),
                account[fresh],
                decimals,
                on(fresh, end, rare=last(payments.features)),
            ),
            "first": lambda end: FreshSizes.fit(
                size[opening], payments.take(opening), account[opening], decimals, on(opening, end)
            ),
            "timing": lambda end: Timing.fit(
                found, waits, waiting, days, replace(training, deadline=end, rare=mem.IN_EPISODE)
            ),
            "changes": lambda end: Changes.fit(
                size[changed], payments.take(changed), account[changed], decimals, on(changed, end)
            ),
            "picker": lambda end: (
                Picker.fit(catalog, history.entry[new], account[new], choices[:, new], on(new, end, rare=last(choices)))
                if len(new)
                else None
            ),
            "choice": lambda end: Conditional.fit(
                choice[free], given_choices(choices[:, free], options[free]), on(free, end, 0, rare=last(choices))
            ),
            "group": lambda end: Conditional.fit(
                group[free], given_groups(labelled[:, free]), on(free, end, 0, 1, rare=last(labelled))
            ),
            "label": lambda end: Conditional.fit(
                history.label[real], given_labels(state[:, real], history.cadence[real]), on(real, end, 0, rare=1)
            ),
            "happens": lambda end: Conditional.fit(
                history.happens[running],
                given_dues(payments.take(running)),
                on(running, end, GROUP, IDENTITY),
            ),
        }
        models = fit_all(list(jobs.values()), training.deadline, "Learning transactions")
        return cls(
            scales=scales, largest=public_bounds(size, account)[1], **known, **dict(zip(jobs, models, strict=True))
        )


def about_accounts(state: Array, accounts: Accounts, account: Array, day: Array, balance: Array) -> Array:
    left = np.minimum(accounts.closed[account] - day, LAST_DAYS).clip(0)
    level = np.nan_to_num(np.arcsinh(balance / 100) - np.arcsinh(accounts.sizes[1, account] / 100))
    own = np.clip([left // 4, 128 + 24 * level], 0, 255).astype(np.uint8)
    return np.concatenate([state.T, accounts.features[:, account], own])


def about_payments(
    labelled: Array, streams: Array, sizes: Array, cadence: Array, entry: Array, habits: Array, catalog: Catalog
) -> Payments:
    """The label is the last feature."""
    own = np.array([np.where(labelled[1] == 0, 255, catalog.traits[IDENTITY, entry]), cadence])
    features = np.concatenate([catalog.traits[:, entry], own.astype(np.uint8), streams.T, labelled])
    # Only free spending adapts to the balance: a salary or a rent is what it is.
    room = ((catalog.sign[entry] < 0) & (cadence == 0)) * sizes[:, mem.S_BALANCE]
    return Payments(features, sizes.T, catalog.typical[entry], habits, np.where(room > 0, room, np.nan))


def given_labels(state: Array, cadence: Array) -> Given:
    run = state[mem.IN_EPISODE] * (cadence == 0)
    situation = np.where(cadence > 0, 0, 1 + 2 * np.minimum(run, 8) + (state[mem.SINCE_FREE_ROW] > 0))
    return Given(np.concatenate([np.array([situation, run], np.uint8), state]))


def given_groups(labelled: Array) -> Given:
    return Given(labelled, [labelled[0].astype(np.int64) - 1])  # the last free row's group


def given_choices(features: Array, options: Array) -> Given:
    return Given(features, high=(options >= 0).sum(axis=1))


def given_dues(payments: Payments) -> Given:
    return Given(payments.features[:-1])  # what does not happen has no label


def _choices(options: Array, stream: Array) -> Array:
    first_use = np.zeros(len(stream), bool)
    first_use[np.unique(stream, return_index=True)[1]] = True
    named = options[:, : mem.OTHER] == stream[:, None]
    return np.where(first_use, mem.NEW, np.where(named.any(axis=1), named.argmax(axis=1), mem.OTHER))


def _waits(history: History, accounts: Accounts, late: Array, period: int) -> tuple[Waits, Array]:
    """The search for a free row that comes before each event, and what it finds."""
    account, day, free = history.account, history.day, history.cadence == 0
    first, late = np.diff(account, prepend=-1) != 0, late & ~free
    closed = accounts.closed[account]
    cursor = np.minimum(np.where(first, accounts.opened[account], np.roll(day + late, 1)), closed)
    # The next due date at or after each event, found from the back; accounts are kept apart by a large offset.
    apart = account * (closed.max() + 2)
    horizon = np.minimum.accumulate((np.where(free, closed, day - 1 + late) + apart)[::-1])[::-1] - apart
    counted = free & ~(first & accounts.opens[account])
    done = np.cumsum(counted) - counted
    left = accounts.free_rows[account] - (done - done[first][np.cumsum(first) - 1])
    return Waits(
        cursor, horizon, closed, np.where(free & ~counted, 0, left), np.zeros((len(day), 7 + period), np.uint8)
    ), np.where(free, day, NOT_YET)
