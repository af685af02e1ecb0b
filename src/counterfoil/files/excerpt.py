"""Choosing the few rows of large data from which its types and roles can be told."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.schema.search import ROWS_PER_ACCOUNT

MOST_SORTS = 32  # a column with more values is no label, and text of more lengths is no date or number
ROWS_OF_A_SORT = 10
LEEWAY = 4  # how far a few long accounts may take a batch past its share


class Picker:
    """Takes a share of each batch, and the first rows of what that would miss: a rare class, or another spelling."""

    def __init__(self, share: float, account: str | None) -> None:
        self.share, self.account = share, account
        self._owners: list[Array] = []
        self._seen: defaultdict[object, Counter[int]] = defaultdict(Counter)

    def places_in(self, batch: pl.DataFrame) -> Array:
        found = [self._share_of(batch)]
        for values in batch:
            for trait in () if values.dtype.is_nested() else _TRAITS:
                if len(seen := self._seen[values.name, trait]) < MOST_SORTS:
                    found += _first_of_each(trait(values).hash().to_numpy(), seen)
        return np.unique(np.concatenate(found))

    def repeating(self) -> list[str]:
        """The account, if its values have several rows each. The rare rows would blur that, so they do not count."""
        if not self.account:
            return []
        owners = np.concatenate(self._owners)
        return [self.account] * (len(owners) >= ROWS_PER_ACCOUNT * len(np.unique(owners)))

    def _share_of(self, batch: pl.DataFrame) -> Array:
        """A stretch of rows; or the same accounts in every batch, where a stretch would hardly see one twice."""
        places = np.arange(math.ceil(self.share * len(batch)))
        if self.account:
            owners = batch[self.account].cast(pl.String).hash()  # parts may hold it in different dtypes
            if owners.n_unique() > len(places):
                places = np.flatnonzero(owners.to_numpy() < self.share * 2.0**64)[: LEEWAY * len(places)]
            self._owners.append(owners.to_numpy()[places])
        return places


def _first_of_each(sorts: Array, seen: Counter[int]) -> list[Array]:
    familiar = np.array([sort for sort, count in seen.items() if count == ROWS_OF_A_SORT], np.uint64)
    places, found = np.flatnonzero(~np.isin(sorts, familiar)), []
    while len(places) and len(seen) < MOST_SORTS:
        alike = sorts[places] == (sort := sorts[places[0]])
        found.append(places[alike][: ROWS_OF_A_SORT - seen[int(sort)]])
        seen[int(sort)] += len(found[-1])
        places = places[~alike]
    return found


def _form(values: pl.Series) -> pl.Series:
    """What would change a column's type: a blank, a fraction, a time of day, or text that is no plain whole number."""
    if values.dtype == pl.String:
        is_code = values.str.starts_with("0") | values.str.starts_with("+")
        is_whole = values.cast(pl.Int64, strict=False).is_not_null() & ~is_code
        return values.str.len_bytes() * ~is_whole
    if values.dtype.is_float():
        return values == values.floor()
    return values.dt.time().to_physical() == 0 if values.dtype == pl.Datetime else values.is_null()


_TRAITS: tuple[Callable[[pl.Series], pl.Series], ...] = (lambda values: values, _form)
