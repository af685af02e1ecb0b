"""What a method must provide. Preparing, restoring, seeding and streaming are done for it."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.settings import FitSettings
from counterfoil.prepare.book import Book, Drawn, Window
from counterfoil.prepare.table import Conditions, Table


class TableMethod(Protocol):
    """A `Record` that learns independent rows."""

    @classmethod
    def fit(cls, table: Table, rng: np.random.Generator, settings: FitSettings) -> Self: ...

    def draw(self, count: int, conditions: Conditions, rng: np.random.Generator) -> dict[str, Array]: ...


class LedgerMethod(Protocol):
    """A `Record` that learns accounts' histories."""

    @classmethod
    def fit(cls, book: Book, rng: np.random.Generator, settings: FitSettings) -> Self: ...

    def draw(self, accounts: int, window: Window, rng: np.random.Generator) -> Drawn: ...


@dataclass(frozen=True)
class Blocks:
    """A sample is made in blocks, each with a random stream of its own, so any worker can make any block."""

    entropy: int

    @classmethod
    def of(cls, seed: int | None) -> "Blocks":
        return cls(int(np.random.default_rng(seed).integers(2**62)))

    def rng(self, block: int) -> np.random.Generator:
        return np.random.default_rng([self.entropy, block])
