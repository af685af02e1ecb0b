"""What twins of tables and of ledgers have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Annotated, Any

import polars as pl
from pydantic import BeforeValidator

from counterfoil.errors import CounterfoilError
from counterfoil.generators.methods import stored_model
from counterfoil.generators.request import Request
from counterfoil.prepare.book import Window
from counterfoil.prepare.preparation import ColumnTreatment, Preparation
from counterfoil.schema.model import Schema
from counterfoil.store.record import Record

MOST_YEARS = 200


class Fitted(Record):
    """Anything that draws twins."""

    source: Schema
    rows: int
    treatment: list[ColumnTreatment]
    method: str

    @abstractmethod
    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        """The sample in typed parts. A request that cannot be met is refused before the first."""

    def sample(self, **request: Any) -> pl.DataFrame:
        """The whole sample, for the fields of a `Request`."""
        return pl.concat(self.batches(Request(**request)))


class Twin(Fitted):
    """A fitted method between the preparation of its input and the restoring of its output."""

    preparation: Preparation
    model: Annotated[Any, BeforeValidator(stored_model)]


def window_for(start: int | None, end: int | None, own: Window) -> Window:
    """The days that were asked for. What is left out comes from the data's `own` period, or from its length."""
    if start is None:
        start = own.start if end is None or end >= own.start else end - (own.end - own.start)
    if end is None:
        end = own.end if start <= own.end else start + (own.end - own.start)
    if end - start > 366 * MOST_YEARS:
        raise CounterfoilError(f"--start and --end may be at most {MOST_YEARS} years apart.")
    return Window(start, end)
