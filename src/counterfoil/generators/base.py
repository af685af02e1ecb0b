"""What twins of tables and of ledgers have in common."""

from abc import abstractmethod
from collections.abc import Generator
from typing import Annotated, Any

import polars as pl
from pydantic import BeforeValidator

from counterfoil.cluster import workers_at
from counterfoil.errors import CounterfoilError
from counterfoil.generators.drawing.sampler import Outlet, Sampler
from counterfoil.generators.methods import stored_model
from counterfoil.generators.request import Request
from counterfoil.prepare.book import Window
from counterfoil.prepare.preparation import ColumnTreatment, Preparation
from counterfoil.schema.model import Schema
from counterfoil.store.record import Record

MOST_YEARS = 200
FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31


class Fitted(Record):
    """Anything that draws twins."""

    source: Schema
    rows: int
    treatment: list[ColumnTreatment]
    method: str

    @abstractmethod
    def sampler(self, request: Request) -> Sampler:
        """Refuses a request that cannot be met."""

    def batches(self, request: Request, outlet: Outlet) -> Generator[Any, None, None]:
        """The sample in typed parts, as `outlet` packs them."""
        sampler = self.sampler(request)
        with workers_at(request.scheduler) as workers:
            yield from sampler.batches(workers, outlet)

    def sample(self, **request: Any) -> pl.DataFrame:
        """The whole sample, for the fields of a `Request`."""
        return pl.concat(self.batches(Request(**request), Outlet()))

    def sample_with_accounts(self, request: Request) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A whole ledger and its accounts table, from a twin that has learned one."""
        accounts: list[pl.DataFrame] = []
        return pl.concat(self.batches(request, Outlet(take_accounts=accounts.append))), pl.concat(accounts)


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
    return Window(max(start, FIRST_DAY), min(end, LAST_DAY))
