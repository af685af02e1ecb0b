"""From a table of features to bin codes."""

from typing import Self

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.fraud import outliers
from counterfoil.fraud.bins import BLANK, Bins, Rows, encode, learn_bins, of_each_class
from counterfoil.fraud.encoders import DropUninformative
from counterfoil.fraud.examples import Examples
from counterfoil.fraud.inputs import Inputs
from counterfoil.fraud.metrics import separation
from counterfoil.fraud.settings import Settings
from counterfoil.fraud.spread import held, mapped, rows_at
from counterfoil.store.record import Record

SEPARATION_ROWS = 20_000  # of each class


class Coder(Record):
    """The bins, and the outlier flag if there is one."""

    bins: list[Bins]
    flag: outliers.Outliers | None = None

    @classmethod
    def learn(cls, examples: Examples, inputs: Inputs, settings: Settings) -> Self:
        # Frauds are sampled apart from the rest, so that the cuts are fine where they lie.
        sample = examples.take(of_each_class(examples.fraud))
        features = held(sample.features)
        coder = cls(bins=learn_bins(features, sample.fraud, sample.owner, inputs.data.roles.keep, settings.impute))
        if settings.drop_uninformative:
            keep = DropUninformative(categorical=coder.categorical).fit(coder(features), sample.fraud).get_support()
            coder.bins = [column for column, kept in zip(coder.bins, keep, strict=True) if kept]
        if settings.flag_outliers:
            rng = np.random.default_rng(settings.seed)
            sample = examples.take(np.sort(rng.permutation(len(examples))[: outliers.SAMPLE_ROWS]))
            coder.flag = outliers.Outliers.learn(coder(held(sample.features)), coder.bins, sample.owner, settings.seed)
        return coder

    def __call__(self, features: pl.DataFrame) -> Array:
        return self.flagged(encode(self.bins, features))

    @property
    def categorical(self) -> list[int]:
        return [place for place, column in enumerate(self.bins) if column.edges is None]

    def flagged(self, codes: Array) -> Array:
        return codes if self.flag is None else self.flag.flagged(codes)

    def rows(self, examples: Examples, weight: Array | None = None) -> Rows:
        weight = np.ones(len(examples)) if weight is None else weight
        return Rows(mapped(self, examples.features), examples.fraud, weight)

    def separation(self, before: Rows, after: Rows) -> dict[str, dict[str, float | None]]:
        """How far apart the classes lie, on the codes scaled by their spread before rebalancing."""
        fill = np.array([column.typical % BLANK for column in self.bins], np.uint8)

        def points(rows: Rows) -> tuple[Array, Array, Array]:
            taken, weight = separation_sample(rows.fraud, rows.weight)
            codes = rows_at(rows.codes, taken)[:, : len(fill)]
            return np.where(codes == BLANK, fill, codes), rows.fraud[taken], weight

        samples = {"before": points(before), "after": points(after)}
        spread = (samples["before"][0].std(axis=0) + 1e-9).astype(np.float32)
        return {name: separation(codes / spread, *rest) for name, (codes, *rest) in samples.items()}


def separation_sample(fraud: Array, weight: Array) -> tuple[Array, Array]:
    """The positions of enough rows to measure separation on, and weights that make up for the others."""
    taken = of_each_class(fraud, SEPARATION_ROWS)
    stands_for = np.bincount(fraud) / np.bincount(fraud[taken])
    return taken, weight[taken] * stands_for[fraud[taken].astype(int)]
