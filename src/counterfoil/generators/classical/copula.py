"""A Gaussian copula: each column keeps its own distribution, and the columns' normal scores are correlated.

Each class of a label has a copula of its own, or a rare class would have no say in the correlations.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from counterfoil.arrays import Array
from counterfoil.generators.columns.marginal import Marginal
from counterfoil.generators.columns.margins import Margins
from counterfoil.generators.settings import Columns, FitSettings
from counterfoil.prepare.table import Conditions, Table
from counterfoil.stats.distances import correlations, moments
from counterfoil.store.record import Record, Stored

BLOCK_CELLS = 4_000_000
MOST_CORRELATION = 0.999


class Dependence(Record):
    """One class: its rows in each bin of each column, and a square root of its correlation matrix."""

    counts: dict[str, Stored]
    root: Stored

    @classmethod
    def of(cls, bins: Columns, margins: Margins) -> "Dependence":
        counts, scores, spreads = {}, [], []
        for name, marginal in margins.columns.items():
            # One more row, spread like those of all classes, keeps a small class from naming its members' bins.
            counts[name] = np.bincount(bins[name] + 1, minlength=len(marginal.bins) + 1)[1:] + marginal.shares
            own = Marginal.of(marginal.bins, counts[name])
            scores.append(np.append(means := _mean_scores(own), np.nan))
            spreads.append(np.sqrt(own.shares @ means**2))
        # Binning a normal score weakens its correlations by the spread of the bins' means, so that is undone.
        matrix = _correlations(scores, list(bins.values())) / np.outer(spreads, spreads).clip(0.1)
        rows = len(next(iter(bins.values())))
        matrix = matrix.clip(-MOST_CORRELATION, MOST_CORRELATION) * rows / (rows + len(matrix))
        np.fill_diagonal(matrix, 1)
        sizes, axes = np.linalg.eigh(matrix)
        root = axes * np.sqrt(sizes.clip(0))
        return cls(counts=counts, root=root / np.linalg.norm(root, axis=1, keepdims=True))

    def draw(self, count: int, margins: Margins, rng: np.random.Generator) -> Columns:
        quantiles = ndtr(self.root @ rng.standard_normal((len(self.root), count)))
        return {
            name: Marginal.of(marginal.bins, self.counts[name]).values_at(column, rng)
            for (name, marginal), column in zip(margins.columns.items(), quantiles, strict=True)
        }


class Copula(Record):
    margins: Margins
    classes: list[Dependence]

    @classmethod
    def fit(cls, table: Table, rng: np.random.Generator, settings: FitSettings) -> "Copula":
        margins = Margins.of(table, rng)
        bins, classes = margins.bins_in(table), margins.label.classes_in(table)
        members = ({name: index[classes == own] for name, index in bins.items()} for own in range(len(margins.label)))
        return cls(margins=margins, classes=[Dependence.of(rows, margins) for rows in members])

    def draw(self, count: int, conditions: Conditions, rng: np.random.Generator) -> Columns:
        def given(classes: Array) -> Columns:
            sizes = np.bincount(classes, minlength=len(self.classes))
            parts = [own.draw(size, self.margins, rng) for own, size in zip(self.classes, sizes, strict=True)]
            places = np.argsort(np.argsort(classes, kind="stable"))
            return {name: np.concatenate([part[name] for part in parts])[places] for name in parts[0]}

        return self.margins.draw(given, count, conditions, rng)


def _correlations(scores: list[Array], bins: list[Array]) -> Array:
    """Between columns whose values are the scores of their rows' bins."""
    size, sums = BLOCK_CELLS // len(bins), np.zeros(())
    for start in range(0, len(bins[0]), size):
        block = [score[index[start : start + size]] for score, index in zip(scores, bins, strict=True)]
        sums = sums + moments(np.column_stack(block))
    return correlations(sums)


def _mean_scores(marginal: Marginal) -> Array:
    """The mean of a standard normal variable within each bin's quantiles."""
    density = np.exp(-(ndtri(marginal.edges) ** 2) / 2) / np.sqrt(2 * np.pi)
    return -np.diff(density) / marginal.shares.clip(1e-12)
