"""What private twins of tables and of ledgers have in common."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.base import Fitted
from counterfoil.generators.private.budget import Budget, Counts, Units
from counterfoil.generators.private.codecs import Bins, Categories
from counterfoil.generators.private.columns import restored, wanted_values
from counterfoil.generators.request import Request
from counterfoil.prepare.preparation import ColumnTreatment
from counterfoil.privacy.guarantee import Guarantee
from counterfoil.schema.model import Column, Schema

METHOD = "marginals"


class PrivateTwin(Fitted):
    """`rows` is a noisy count, like everything else here that came from the data."""

    method: str = METHOD
    guarantee: Guarantee
    zones: dict[str, str] = {}  # as the dtypes declare them

    def _wanted(self, request: Request, codecs: Mapping[str, Categories | Bins]) -> dict[str, pl.Series]:
        """The values that `--where` asks for, as they are decoded."""
        return {
            name: wanted_values(self.source[name], codecs.get(name), values, self.zones.get(name))
            for name, values in request.check_for(self.source).items()
        }

    def _typed(
        self, decoded: Mapping[str, pl.Series], serials: Mapping[str | None, Array], rows: Array
    ) -> pl.DataFrame:
        """The data's columns. An identifier is made from its `serials`, or else from the numbers of the `rows`."""
        return pl.DataFrame(
            [restored(c, decoded, serials.get(c.name, rows), self.zones.get(c.name)) for c in self.source.columns]
        )


@dataclass(frozen=True)
class Typed:
    """Typed rows, which are private, and what is known of them so far, which is not."""

    frame: pl.DataFrame
    units: Units
    schema: Schema
    guarantee: Guarantee
    budget: Budget
    count: float  # of units
    rows: int
    rows_each: tuple[Bins, Counts] | None  # of accounts
    zones: dict[str, str]
    in_digits: set[str]  # columns whose dtype cannot hold words
    settled: set[str]  # roles that are not to be inferred


def refuse_first(request: Request) -> None:
    if request.first:
        raise CounterfoilError("--first does not go with a model under --epsilon.")


def too_few(what: str) -> CounterfoilError:
    return CounterfoilError(f"There are too few accounts to make out {what} through the noise. Raise --epsilon.")


def treatment_of(column: Column, codec: Categories | Bins | None) -> ColumnTreatment:
    if codec is None:
        return ColumnTreatment(name=column.name, action="numbered anew")
    if isinstance(codec, Bins):
        return ColumnTreatment(name=column.name, action="drawn from noisy bins" if codec.lows else "left blank")
    if column.categories or column.type == "boolean":
        return ColumnTreatment(name=column.name, action="drawn from public categories")
    named = sum(value is not None for value in codec.values)
    action = "drawn from common categories" if named else "made up, since no value is common enough"
    return ColumnTreatment(name=column.name, action=action, kept=named, invented=len(codec.pool))
