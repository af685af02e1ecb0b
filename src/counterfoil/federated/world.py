"""Simulated banks: their rows, a part of them held out, and jobs run among them in one process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.federated.agreement import classes_of
from counterfoil.federated.bank import Bank
from counterfoil.federated.coordinator import Coordinator, Result
from counterfoil.federated.job import Job
from counterfoil.federated.messages import Reply
from counterfoil.fraud.detector import Detector
from counterfoil.history.features import FRAUD, UNKNOWN
from counterfoil.history.marks import labels
from counterfoil.privacy.ledger import PrivacyLedger
from counterfoil.schema.model import Schema
from counterfoil.stats.split import owners

BANKS = (2, 100)
TEST_SHARE = 0.3
DEALING, HOLDING_OUT = 1, 2  # each has lots of its own
FEWEST_UNITS = 10
WILDNESS = 100  # times the size of the honest reply
NO_LIMIT = 1e9, 0.999  # a simulation releases nothing, so its ledgers need no real budget

Step = Callable[[bytes], bytes]


def _lots(frame: pl.DataFrame, schema: Schema, seed: int, purpose: int) -> Array:
    """For each row, its unit's lot from 0 to 1, which follows from the seed and that unit alone.

    After a seeded shuffle, one unit more would change which of all the others the model is trained on.
    """
    if account := schema.roles.account:
        keys = frame[account].hash()
    else:  # equal rows are told apart by counting them
        rows = frame.select(schema.names).hash_rows().to_frame("row")
        keys = rows.with_columns(repeat=pl.int_range(pl.len()).over("row")).hash_rows()
    return (keys.hash(seed).hash(purpose).to_numpy() >> 11) / 2**53


def deal(
    frame: pl.DataFrame, schema: Schema, banks: int, seed: int, *, uneven: bool = False, by: str | None = None
) -> dict[str, pl.DataFrame]:
    """Share whole units out: at random, or in the order of a column, which makes the banks unlike each other."""
    if not BANKS[0] <= banks <= BANKS[1]:
        raise CounterfoilError(f"A simulation has from {BANKS[0]} to {BANKS[1]} banks, not {banks}.")
    lots = _lots(frame, schema, seed, DEALING)
    if by:
        _, first, owner = np.unique(owners(frame, schema), return_index=True, return_inverse=True)
        order = np.lexsort([lots[first], frame[by].gather(first).rank("dense").fill_null(0).to_numpy()])
        lots = np.argsort(order)[owner] / len(first)
    ends = np.cumsum(np.arange(1.0, banks + 1) ** (-2 if uneven else 0))
    bank = np.searchsorted(ends / ends[-1], lots, side="right")
    return {f"bank {place + 1}": frame.filter(bank == place) for place in range(banks)}


@dataclass
class World:
    """All banks' rows, one bank after another. Only `held` rows are tested on, and only the others trained on."""

    frame: pl.DataFrame
    schema: Schema
    places: dict[str, slice]
    owner: Array
    held: Array
    fraud: Array
    known: Array

    @classmethod
    def of(cls, frames: Mapping[str, pl.DataFrame], schema: Schema, seed: int) -> Self:
        account, parts, held = schema.roles.account, [], []
        for place, (name, frame) in enumerate(frames.items()):
            units, owner = np.unique(owners(frame, schema), return_inverse=True)
            if len(units) < FEWEST_UNITS:
                raise CounterfoilError(
                    f"{name} has {len(units)} {'accounts' if account else 'rows'}, and a bank needs {FEWEST_UNITS}."
                )
            held.append(_lots(frame, schema, seed, HOLDING_OUT) < TEST_SHARE)
            # Two banks may use the same account number for different people.
            own = [pl.Series(account, owner * len(frames) + place)] if account else []
            parts.append(frame.select(schema.names).with_columns(own))
        frame, ends = pl.concat(parts, how="vertical_relaxed"), np.cumsum([len(part) for part in parts]).tolist()
        marks = frame.select(labels(frame, schema.roles)).to_series().to_numpy()
        places = {name: slice(end - len(part), end) for name, part, end in zip(frames, parts, ends, strict=True)}
        world = cls(
            frame, schema, places, owners(frame, schema), np.concatenate(held), marks == FRAUD, marks != UNKNOWN
        )
        if len(np.unique(world.fraud[world.tested])) < 2:
            raise CounterfoilError("There are too few frauds: the rows held out for the test lack one of the classes.")
        return world

    @cached_property
    def tested(self) -> Array:
        return self.held & self.known

    def training(self, bank: str | None = None) -> pl.DataFrame:
        place = self.places[bank] if bank else slice(None)
        return self.frame[place].filter(~self.held[place])

    @cached_property
    def _steps(self) -> dict[str, Step]:
        return {name: self._bank(self.training(name)) for name in self.places}

    def _bank(self, frame: pl.DataFrame) -> Step:
        return Bank(frame, self.schema, PrivacyLedger.with_budget(None, *NO_LIMIT)).step

    def flipping(self, bank: str) -> Step:
        """A bank that calls its frauds genuine, and all else fraud."""
        frame, (genuine, fraud) = self.training(bank), classes_of(self.schema)
        marks = labels(frame, self.schema.roles)
        flipped = pl.when(marks == FRAUD).then(pl.lit(genuine)).when(marks != UNKNOWN).then(pl.lit(fraud))
        return self._bank(frame.with_columns(flipped.alias(str(self.schema.roles.label))))

    def wild(self, bank: str, seed: int) -> Step:
        """A bank that sends large random numbers."""
        rng = np.random.default_rng(seed)

        def step(request: bytes) -> bytes:
            reply = Reply.from_bytes(self._steps[bank](request))
            if reply.values is not None:
                reply.values = rng.normal(0, WILDNESS * reply.values.std(), reply.values.shape)
            return reply.to_bytes()

        return step

    def run(self, job: Job, instead: Mapping[str, Step] | None = None) -> tuple[Result, list[Detector]]:
        """The result, and the model after each round of training."""
        steps, coordinator = self._steps | dict(instead or {}), Coordinator(job, self.schema, list(self.places))
        models = []

        def remember() -> None:
            if coordinator.state.training and not coordinator.finished:
                models.append(coordinator.detector())

        result = coordinator.run(lambda request: {name: step(request) for name, step in steps.items()}, remember)
        return result, models
