"""What every way of drawing a twin has in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import polars as pl

from counterfoil.parallel import Workers

Pack = Callable[[pl.DataFrame], Any]


class Batch(NamedTuple):
    """Rows of a ledger, and those of its accounts table if one was learned."""

    rows: pl.DataFrame
    accounts: pl.DataFrame | None = None


@dataclass(frozen=True)
class Outlet:
    """What becomes of a sample's batches."""

    pack: Pack = lambda rows: rows  # done to each batch by whoever made it
    take_accounts: Callable[[pl.DataFrame], object] = lambda accounts: None
    scratch: Path | None = None  # a folder for rows that must wait their turn; without one they wait in memory


class Sampler(Protocol):
    """One request to one twin, checked and ready to draw."""

    def batches(self, workers: Workers, outlet: Outlet) -> Iterator[Any]:
        """The packed batches in order. They depend on the seed, and never on the workers."""
