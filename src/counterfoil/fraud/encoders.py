"""scikit-learn transformers for tables of categories and numbers.

The encodings and the dropping of features follow the constrained-GAN study of bank marketing data.
"""

from collections.abc import Sequence
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from scipy import sparse
from scipy.stats import chi2
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from counterfoil.arrays import Array

TOP = 10  # numbers are scaled to 0..TOP
FEWEST_BITS = 4
LEVELS = 10  # of a number, when it is tested against the label


class _TableTransformer(TransformerMixin, BaseEstimator):
    """Reads a frame or an array as columns. `categorical` lists positions or names; by default, all non-numbers."""

    def __init__(self, categorical: Sequence[int | str] | None = None) -> None:
        self.categorical = categorical

    def _read(self, X: Any, *, reset: bool) -> list[Array]:
        """Each category as a code from 1, with 0 for blank and unseen ones. Each number as a float."""
        if not reset:
            check_is_fitted(self)
        if nw.dependencies.is_into_dataframe(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            columns = [column.to_numpy() for column in nw.from_native(X, eager_only=True).iter_columns()]
        else:
            columns = list(validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan").T)
        if reset:
            self.categories_ = [
                _as_text(column).drop_nulls().unique().sort().to_list() if is_category else None
                for column, is_category in zip(columns, self._are_categories(columns), strict=True)
            ]
        return [
            column.astype(float) if known is None else _codes(column, known)
            for column, known in zip(columns, self.categories_, strict=True)
        ]

    def _are_categories(self, columns: list[Array]) -> list[bool]:
        if self.categorical is None:
            return [
                column.dtype.kind in "OUS" and any(isinstance(value, str) for value in column) for column in columns
            ]
        names = getattr(self, "feature_names_in_", range(len(columns)))
        return [place in self.categorical or name in self.categorical for place, name in enumerate(names)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _as_text(column: Array) -> pl.Series:
    if column.dtype.kind in "iufb":
        return pl.Series(column.astype(float)).fill_nan(None).cast(pl.String)
    return pl.Series([value if isinstance(value, str) else None for value in column], dtype=pl.String)


def _codes(column: Array, known: list[str]) -> Array:
    return (
        (_as_text(column).cast(pl.Enum(known), strict=False).to_physical().cast(pl.Int64) + 1).fill_null(0).to_numpy()
    )


class _Encoder(_TableTransformer):
    def fit(self, X: Any, y: Any = None) -> Self:
        columns = self._read(X, reset=True)
        given = [column[np.isfinite(column)] for column in columns]
        self.low_, self.median_, self.high_ = np.array(
            [np.quantile(column, [0, 0.5, 1]) if len(column) else np.zeros(3) for column in given]
        ).T
        return self

    def _parts(self, X: Any) -> tuple[list[tuple[Array, int]], list[Array]]:
        """The categories with their sizes, and the numbers scaled to 0..10 with blanks at the median."""
        categories, numbers = [], []
        for place, column in enumerate(self._read(X, reset=False)):
            if (known := self.categories_[place]) is not None:
                categories.append((column, len(known) + 1))
            else:
                low, high = self.low_[place], self.high_[place]
                filled = np.where(np.isnan(column), self.median_[place], column).clip(low, high)
                numbers.append(TOP * (filled - low) / (high - low or 1))
        return categories, numbers


class HybridEncoder(_Encoder):
    """Categories as binary codes of one width (4 bits, or as many as the largest needs), then numbers in 0..10."""

    def transform(self, X: Any) -> Array:
        categories, numbers = self._parts(X)
        width = max([FEWEST_BITS, *((size - 1).bit_length() for _, size in categories)])
        bits = [(codes >> bit) & 1 for codes, _ in categories for bit in reversed(range(width))]
        return np.column_stack([*bits, *numbers]).astype(float)


class IntegerEncoder(_Encoder):
    """Categories as their codes, then numbers as whole numbers in 0..10."""

    def transform(self, X: Any) -> Array:
        categories, numbers = self._parts(X)
        return np.column_stack([*(codes for codes, _ in categories), *np.rint(numbers)]).astype(float)


class OneHotEncoder(_Encoder):
    """A sparse column for each category, and for each of a number's 11 levels unless `keep_numbers` is set."""

    def __init__(self, categorical: Sequence[int | str] | None = None, keep_numbers: bool = False) -> None:
        super().__init__(categorical)
        self.keep_numbers = keep_numbers

    def transform(self, X: Any) -> sparse.csr_matrix:
        categories, numbers = self._parts(X)
        if not self.keep_numbers:
            categories, numbers = categories + [(np.rint(column).astype(int), TOP + 1) for column in numbers], []
        starts = np.cumsum([0, *(size for _, size in categories), *(1 for _ in numbers)])
        places = np.column_stack([*(codes for codes, _ in categories), *(np.zeros(len(n), int) for n in numbers)])
        values = np.column_stack([*(np.ones(len(places)) for _ in categories), *(n / TOP - 0.5 for n in numbers)])
        rows = np.arange(len(places) + 1) * places.shape[1]
        return sparse.csr_matrix((values.ravel(), (places + starts[:-1]).ravel(), rows), (len(places), starts[-1]))


class DropUninformative(SelectorMixin, _TableTransformer):
    """Keeps the columns that a chi-squared test links to the label at level `alpha`, and always the best one."""

    def __init__(self, categorical: Sequence[int | str] | None = None, alpha: float = 0.05) -> None:
        super().__init__(categorical)
        self.alpha = alpha

    def fit(self, X: Any, y: Any) -> Self:
        label = np.unique(validate_data(self, y=y), return_inverse=True)[1]
        columns = zip(self._read(X, reset=True), self.categories_, strict=True)
        self.pvalues_ = np.array(
            [_chance(_levels(column) if known is None else column, label) for column, known in columns]
        )
        return self

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.pvalues_ <= max(self.alpha, self.pvalues_.min())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _levels(column: Array) -> Array:
    given = column[~np.isnan(column)]
    cuts = np.unique(given)
    if len(cuts) > LEVELS:
        cuts = np.quantile(given, np.linspace(0, 1, LEVELS + 1))
    return np.searchsorted(cuts, column) + np.isnan(column)


def _chance(codes: Array, label: Array) -> float:
    """The p-value of Pearson's test that codes and label are independent."""
    counts = sparse.coo_matrix((np.ones(len(codes)), (codes, label))).toarray()
    counts = counts[counts.any(axis=1)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(codes)
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return float(chi2.sf(((counts - expected) ** 2 / expected).sum(), freedom)) if freedom else 1.0
