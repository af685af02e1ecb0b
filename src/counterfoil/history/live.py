"""The past kept in memory by account and by party, for scoring one transaction at a time."""

import threading
from bisect import bisect_left, bisect_right

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.history.features import DAY, MOST_LABELS, NO_PARTY, Features, of_accounts, of_parties, reach
from counterfoil.history.marks import BLANK_HASH, MICROSECONDS, History, oldest_first

LATENESS = 30 * DAY  # how far out of order a transaction may arrive and still find its whole past


class _Log:
    """One account's or party's marks in time order, with room to grow."""

    def __init__(self, rows: Array) -> None:
        self._room, self.rows = rows, rows

    def after(self, moment: int) -> int:
        return bisect_right(self.rows["moment"], moment)

    def start_of(self, moment: int) -> int:
        return bisect_left(self.rows["moment"], moment)

    def add(self, row: Array, memory: int) -> None:
        moment = int(row["moment"][0])
        if len(self.rows) == len(self._room):
            kept = self.rows[self.start_of(moment - memory) :]
            self._room = np.resize(kept, 2 * len(kept) + 1)
            self.rows = self._room[: len(kept)]
        at, size = self.after(moment), len(self.rows)
        self.rows = self._room[: size + 1]
        self.rows[at + 1 :] = self.rows[at:size]
        self.rows[at] = row[0]


class _Logs(dict[int, _Log]):
    """Logs by hash. Each is cut from the first history when it is first needed."""

    def __init__(self, marks: pl.DataFrame, key: str) -> None:
        marks = marks.sort(key, "moment", maintain_order=True)
        self._keys, self._rows = marks[key].to_numpy(), marks.to_numpy(structured=True)

    def __missing__(self, key: int) -> _Log:
        start, end = (np.searchsorted(self._keys, np.uint64(key), side) for side in ("left", "right"))
        return self.setdefault(key, _Log(self._rows[start:end]))


class LivePast:
    """Gives a new row the features that it would get at the end of a batch. Safe to share between threads."""

    def __init__(self, history: History, past: pl.DataFrame) -> None:
        if past.is_empty():
            past = pl.DataFrame(schema=dict.fromkeys(history.columns, pl.Float64))
        marks = history.marks(past)
        marks = marks[oldest_first(marks)].drop_nulls("moment")
        self._history = history
        self._logs = {key: _Logs(marks, key) for key in ("account", "party")}
        self._lock = threading.Lock()

    def features(self, transaction: pl.DataFrame, remember: bool) -> Features:
        row, delay = self._mark(transaction), self._history.delay
        now = int(row["moment"][0])
        with self._lock:
            own, party = (logs[int(row[key][0])] for key, logs in self._logs.items())
            known_by = (now // MICROSECONDS - delay) * MICROSECONDS
            settled = 0 if row["party"][0] == NO_PARTY else party.start_of(known_by)
            pasts = [
                np.concatenate([own.rows[own.start_of(now - reach(delay) * MICROSECONDS) : own.after(now)], row]),
                np.concatenate([party.rows[max(0, settled - MOST_LABELS) : settled], row]),
            ]
            if remember:
                for log in self._logs_of(row):
                    log.add(row, (reach(delay) + LATENESS) * MICROSECONDS)
        features: Features = {}
        for past, describe in zip(pasts, (of_accounts, of_parties), strict=True):
            # All that the last row asks of a hash is whether it equals its own.
            columns = {name: past[name] for name in past.dtype.names or ()}
            columns |= {name: hashes == hashes[-1] for name, hashes in columns.items() if hashes.dtype == np.uint64}
            features |= describe(self._history.events(columns), np.array([len(past) - 1]), delay)
        return features

    def label(self, transaction: pl.DataFrame, label: int) -> None:
        row = self._mark(transaction)
        moment, fields = int(row["moment"][0]), [name for name in row.dtype.names or () if name != "label"]
        with self._lock:
            for log in self._logs_of(row):
                near = log.rows[log.start_of(moment) : log.after(moment)]
                same = np.flatnonzero(np.all([near[name] == row[name] for name in fields], axis=0))
                if not len(same):
                    raise CounterfoilError("This transaction is not in the scorer's history, so it cannot be labelled.")
                # Of equal payments, take the first that has no label, else the first that this one would change.
                labels = near["label"][same]
                near["label"][same[np.lexsort([labels == label, labels >= 0])[0]]] = label

    def _logs_of(self, row: Array) -> list[_Log]:
        keys = ["account", "party"] if self._history.roles.party and row["party"][0] != NO_PARTY else ["account"]
        return [self._logs[key][int(row[key][0])] for key in keys]

    def _mark(self, transaction: pl.DataFrame) -> Array:
        marks = self._history.marks(transaction)
        if marks["moment"][0] is None or marks["account"][0] == BLANK_HASH:
            raise CounterfoilError("A live transaction needs its time and its account, and one of them is blank.")
        return marks.to_numpy(structured=True)
