"""What an account's and a party's past say about a transaction. Training, scoring and the live scorer all call this.

A row sees only the rows before it, and of their labels only those older than the delay. No feature grows with
the number of accounts in the file, and a past without labels reads as a past without known fraud. So a
detector trained on one set of accounts can score another.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from counterfoil.arrays import Array
from counterfoil.history.track import Track, latest, running, stable_order
from counterfoil.parallel import in_order

MINUTE, HOUR, DAY = 60, 3600, 86400
HABIT = 90 * DAY
LABEL_MEMORY = 60 * DAY
MOST_LABELS = 5000  # per account or party, so that a huge merchant costs the live scorer no more than a large one
VELOCITY_WINDOWS = {"10m": 10 * MINUTE, "1h": HOUR, "1d": DAY, "7d": 7 * DAY, "30d": 30 * DAY}
SPEND_WINDOWS = {"1d": DAY, "3d": 3 * DAY, "7d": 7 * DAY}
FRAUD_WINDOWS = {"7d": 7 * DAY, "30d": 30 * DAY}
LARGE, LAST_FEW, LARGE_MEMORY = 3, 12, 14 * DAY  # amounts of 3 times the usual, among the last 12 within 14 days
BLOCK_ROWS = 60_000
FIXED_POINT = 10_000
LARGEST_AMOUNT = 1e12
LEAST_SPREAD = 0.1  # in log units: an account that always pays the same is not infinitely surprised
UNKNOWN, GENUINE, FRAUD = -1, 0, 1
NO_PARTY = 0
ACCOUNT, PARTY = "account", "party"  # the two sides of a transaction, each with features from its own past

Features = dict[str, Array]


@dataclass
class Events:
    """Transactions in time order. Accounts, parties and kinds are small integer codes."""

    time: Array  # seconds
    account: Array
    amount: Array | None  # signed, 0 where blank
    label: Array  # UNKNOWN, GENUINE or FRAUD
    party: Array | None  # NO_PARTY where blank
    kinds: dict[str, Array]

    def take(self, rows: Array) -> "Events":
        columns: Any = {
            name: values[rows] if isinstance(values, np.ndarray) else None for name, values in vars(self).items()
        }
        return Events(**columns | {"kinds": {name: codes[rows] for name, codes in self.kinds.items()}})


def reach(delay: int) -> int:
    """The age in seconds beyond which a row changes no feature."""
    return delay + HABIT + DAY


def theme(feature: str) -> str:
    """Features are named `theme: detail`. An alert's reasons are given by theme."""
    return feature.rpartition(": ")[0]


def describe(events: Events, wanted: Array, delay: int, sides: Collection[str]) -> Features:
    """The features of the `wanted` rows, in that order."""
    place = np.full(len(events.time), -1)
    place[wanted] = np.arange(len(wanted))

    def work(job: tuple[Callable[[Events, Array, int], Features], Array]) -> tuple[Array, Features]:
        describe_block, rows = job
        own = np.flatnonzero(place[rows] >= 0)
        return place[rows[own]], describe_block(events.take(rows), own, delay) if len(own) else {}

    jobs = [(of_accounts, rows) for rows in _blocks(events.account)] if ACCOUNT in sides else []
    if PARTY in sides and events.party is not None:
        jobs += [(of_parties, rows) for rows in _blocks(events.party)]
    features: Features = defaultdict(lambda: np.empty(len(wanted), np.float32))
    for places, block in in_order(work, jobs):
        for name, values in block.items():
            features[name][places] = values
    return dict(features)


def _blocks(codes: Array) -> list[Array]:
    """Row positions in blocks that hold whole groups and fit the processor's cache."""
    block = codes % -(-len(codes) // BLOCK_ROWS)
    return np.split(stable_order(block), np.cumsum(np.bincount(block))[:-1])


def of_accounts(events: Events, wanted: Array, delay: int) -> Features:
    """The features that need only the rows of the wanted rows' own accounts."""
    features = _velocity(events, wanted, delay)
    if events.amount is not None:
        features |= _habit(events, wanted, delay)
    for name, codes in [("party", events.party), *events.kinds.items()]:
        if codes is not None:
            features |= _familiarity(name, codes, events, wanted, delay)
    return features


def of_parties(events: Events, wanted: Array, delay: int) -> Features:
    """The features that need only the wanted rows and their parties' last `MOST_LABELS` rows older than the delay."""
    if events.party is None:
        return {}
    track = Track([events.party], events.time, wanted, reach(delay))
    label = np.where(events.party == NO_PARTY, UNKNOWN, events.label)
    return track.in_wanted_order(_known_frauds("party", track, events, label, delay))


def _velocity(events: Events, wanted: Array, delay: int) -> Features:
    track = Track([events.account], events.time, wanted, reach(delay))
    counts = {name: track.at - track.since(seconds) for name, seconds in VELOCITY_WINDOWS.items()}
    features: Features = {f"account velocity: rows in {name}": count for name, count in counts.items()}
    features["account velocity: 1d against 30d"] = counts["1d"] / (counts["30d"] + 1)
    features["time since the account's last row: seconds"] = track.age(track.at - 1, counts["30d"] > 0)
    return track.in_wanted_order(features | _known_frauds("account", track, events, events.label, delay))


def _habit(events: Events, wanted: Array, delay: int) -> Features:
    """The amount against the account's earlier amounts in the same direction."""
    assert events.amount is not None
    track = Track([events.account, events.amount > 0], events.time, wanted, reach(delay))
    size = np.minimum(np.abs(events.amount[track.order]), LARGEST_AMOUNT)
    units, logs = (np.rint(values * FIXED_POINT).astype(np.int64) for values in (size, np.log1p(size)))
    at, start, settled = track.at, track.since(delay + HABIT), track.since(delay)
    totals, log_totals, squares = running(units), running(logs), running(logs * logs)
    clean = events.label[track.order] != FRAUD
    clean_totals, clean_counts = running(units * clean), running(clean)
    with np.errstate(divide="ignore", invalid="ignore"):
        count = at - start
        mean = (totals[at] - totals[start]) / count + FIXED_POINT
        log_mean = (log_totals[at] - log_totals[start]) / count
        variance = (squares[at] - squares[start]) / count - log_mean**2
        # Known frauds, and recent rows that may yet prove to be, would make a takeover look like the habit.
        usual = (clean_totals[settled] - clean_totals[start]) / (clean_counts[settled] - clean_counts[start])
        usual = np.where(np.isnan(usual), mean, usual + FIXED_POINT)
        own = units[at]
        features = {
            "amount against habit: times the mean": own / mean,
            "amount against habit: times the usual": own / usual,
            "amount against habit: z-score": (logs[at] - log_mean)
            / np.sqrt(variance + (LEAST_SPREAD * FIXED_POINT) ** 2),
        }
        large, since_large = np.zeros(len(at), np.int8), at
        limit, recent = LARGE * usual, at - track.since(LARGE_MEMORY)
        for back in range(LAST_FEW, 0, -1):
            is_large = (units.take(at - back, mode="clip") > limit) & (recent >= back)
            large += is_large
            since_large = np.where(is_large, at - back, since_large)
        features["recent amounts against habit: large ones"] = large
        features["recent amounts against habit: seconds since a large one"] = track.age(since_large, large > 0)
        for name, seconds in SPEND_WINDOWS.items():
            first = track.since(seconds)
            features[f"recent amounts against habit: mean in {name}"] = (
                (totals[at] - totals[first]) / (at - first) / usual
            )
    return track.in_wanted_order(features)


def _familiarity(name: str, codes: Array, events: Events, wanted: Array, delay: int) -> Features:
    """How well the account knows this party or kind. A count of 0 means that it is new."""
    track = Track([events.account, codes], events.time, wanted, reach(delay))
    count = track.at - track.since(HABIT)
    return track.in_wanted_order(
        {
            f"account's use of this {name}: rows in 90d": count,
            f"account's use of this {name}: rows before the last day": track.since(DAY) - track.at + count,
            f"account's use of this {name}: seconds since": track.age(track.at - 1, count > 0),
        }
    )


def _known_frauds(whose: str, track: Track, events: Events, label: Array, delay: int) -> Features:
    label = label[track.order]
    end = track.since(delay)
    start = np.maximum(track.since(delay + LABEL_MEMORY), end - MOST_LABELS)
    frauds, labelled = running(label == FRAUD), running(label != UNKNOWN)
    known = frauds[end]
    features = {}
    for name, seconds in FRAUD_WINDOWS.items():
        first = np.maximum(track.since(delay + seconds), start)
        features[f"rate in {name}"] = (known - frauds[first]) / (labelled[end] - labelled[first] + 1)
    last_fraud = latest(label == FRAUD)[end]
    last_genuine = latest(label == GENUINE)[end]
    # The run: frauds that no genuine row has followed yet. Its length and age tell an open breach from a past one.
    before_run = frauds[np.maximum(last_genuine, start)]
    run = known - before_run
    run_start = np.append(np.flatnonzero(label == FRAUD), 0)[before_run]
    seen = last_fraud >= start
    features["seconds since the last"] = track.age(last_fraud, seen)
    features["length of the run"] = run
    features["seconds since the run began"] = track.age(run_start, run > 0)
    features["seconds since the row before the run"] = track.age(last_genuine, (run > 0) & (last_genuine >= start))
    if events.amount is not None:
        # Coarse, since one client's amount would otherwise be a value that all of a party's clients share.
        size = np.log1p(np.abs(events.amount[track.order[last_fraud]])).round(1)
        features["log size of the last"] = np.where(seen, size, np.nan)
    return {f"known fraud of the {whose}: {name}": values for name, values in features.items()}
