"""A column as the columns after it see it: a few byte features."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.columns.texture import parts_of
from counterfoil.prepare.bins import CodeBins, NumberBins
from counterfoil.prepare.table import SECONDS_A_DAY

Bins = CodeBins | NumberBins


def view(values: Array, bins: Bins) -> list[Array]:
    """The bin, and for a time its place in the calendar."""
    features = [bins.feature(bins.index(values))]
    if isinstance(bins, NumberBins) and bins.grid.calendar:
        days, seconds = np.divmod(np.nan_to_num(values).astype(np.int64), SECONDS_A_DAY)
        parts = parts_of(days)
        if bins.grid.step < SECONDS_A_DAY * 10**bins.grid.decimals:
            parts.append(seconds // 1800)
        features += [part.astype(np.uint8) for part in parts]
    return features


class Rows:
    """Columns so far, with their features."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.values: dict[str, Array] = {}
        self.views: dict[str, list[Array]] = {}

    def features(self, names: list[str]) -> Array:
        rows = [feature for name in names for feature in self.views[name]]
        return np.array(rows, np.uint8).reshape(len(rows), self.count)

    def take(self, rows: Array) -> "Rows":
        taken = Rows(len(rows))
        taken.values = {name: values[rows] for name, values in self.values.items()}
        taken.views = {name: [feature[rows] for feature in features] for name, features in self.views.items()}
        return taken

    @classmethod
    def joined(cls, parts: list["Rows"]) -> "Rows":
        whole = cls(sum(part.count for part in parts))
        for name in parts[0].values:
            whole.values[name] = np.concatenate([part.values[name] for part in parts])
        for name in parts[0].views:
            whole.views[name] = list(np.concatenate([part.views[name] for part in parts], axis=1))
        return whole
