"""Rebalancing a data set, as an imbalanced-learn sampler or from file to file."""

from typing import Any, Self, Unpack

import narwhals as nw
import numpy as np
import polars as pl
from imblearn.base import BaseSampler
from imblearn.utils import check_target_type
from scipy import sparse
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from counterfoil.api.labelled import has_named_columns
from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.files.layout import unique_names
from counterfoil.files.options import Options
from counterfoil.files.place import Place
from counterfoil.files.source import load, restore
from counterfoil.files.write import Named, check_data_output, write
from counterfoil.fraud.checks import check_methods
from counterfoil.fraud.rebalance import DEFAULT_METHOD, Job, Outcome, with_new_keys
from counterfoil.fraud.rebalance import rebalance as run
from counterfoil.fraud.rebalanced_file import rebalance_rows
from counterfoil.fraud.settings import Settings
from counterfoil.schema.model import Column

DEFAULT = Settings()
MOST_SPARSE_CELLS = 50_000_000  # it is made dense


class Rebalancer(BaseSampler):
    """An imbalanced-learn sampler for arrays and for frames of mixed types. Real rows come first, unchanged.

    Parameters
    ----------
    method : "smote", "oversample", "undersample", "weights", "none", or the name of a table generator
    ratio : float
        Each smaller class over the largest, afterwards.
    epochs, device
        How long and where a neural method trains, as for `fit`.

    Attributes
    ----------
    synthetic_ : array of bool
        Which of the returned rows were made.
    sample_weight_ : array
        A weight for each returned row. Only the method "weights" makes them differ from 1.
    """

    _parameter_constraints: dict[str, Any] = {}  # noqa: RUF012 - checked in `_outcome`, with the command's messages

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        *,
        ratio: float = DEFAULT.ratio,
        seed: int | None = DEFAULT.seed,
        epochs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.method, self.ratio, self.seed, self.epochs, self.device = method, ratio, seed, epochs, device

    # The base class plans counts from these two before calling `_fit_resample`, which plans its own.
    sampling_strategy, _sampling_type = "auto", "bypass"

    def fit(self, X: Any, y: Any) -> Self:
        """Resample, and keep only the attributes."""
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The rows and their labels with the classes evened out, in the containers that they came in."""
        if not has_named_columns(X) or hasattr(X, "sparse"):
            return super().fit_resample(X, y)
        check_classification_targets(y)
        values = check_target_type(np.asarray(y))
        validate_data(self, X, skip_check_array=True)
        source = load(X, shape="table", label="", account="")
        if len(values) != source.frame.height:
            raise CounterfoilError(f"There are {source.frame.height:,} rows but {len(values):,} labels.")
        outcome, like = self._outcome(source.frame, source.schema.columns, values)
        made = restore(with_new_keys(outcome, source.frame, source.schema.columns)[len(outcome.kept) :], source.layout)
        return _stacked(X, outcome.kept, made), _renumbered(_safe_indexing(y, like))

    def _check_X_y(self, X: Any, y: Any) -> tuple[Any, Array, bool]:
        y, is_one_hot = check_target_type(y, indicate_one_vs_all=True)
        X, y = validate_data(self, X, y, dtype=None, accept_sparse=["csr", "csc"], ensure_all_finite="allow-nan")
        return X, y, is_one_hot

    def _fit_resample(self, X: Any, y: Array) -> tuple[Any, Array]:
        if sparse.issparse(X) and X.shape[0] * X.shape[1] > MOST_SPARSE_CELLS:
            raise CounterfoilError(
                f"A sparse matrix may have {MOST_SPARSE_CELLS:,} cells. Rebalance the frame before one-hot encoding it."
            )
        dense = X.toarray() if sparse.issparse(X) else X
        frame = pl.DataFrame([_series(str(place), column) for place, column in enumerate(dense.T)])
        types: Any = ["float" if t.is_float() else "integer" if t.is_integer() else "category" for t in frame.dtypes]
        columns = [Column(name=name, type=kind) for name, kind in zip(frame.columns, types, strict=True)]
        outcome, like = self._outcome(frame, columns, y)
        made = [np.column_stack([rows[name].to_numpy() for name in frame.columns]) for rows in outcome.made.values()]
        stacked = np.vstack([dense[outcome.kept], *(rows.astype(X.dtype) for rows in made)])
        return type(X)(stacked) if sparse.issparse(X) else stacked, y[like]

    def _outcome(self, frame: pl.DataFrame, columns: list[Column], y: Array) -> tuple[Outcome, Array]:
        """Also, for each row afterwards, the position of a real row with its label."""
        settings = Settings.of(ratio=self.ratio, seed=self.seed, epochs=self.epochs, device=self.device)
        check_methods(settings, [], [self.method])
        names, first, classes = np.unique(y, return_index=True, return_inverse=True)
        if len(names) < 2:
            raise CounterfoilError("Rebalancing needs at least 2 classes, and y has 1 class.")
        outcome = run(Job(frame, columns, classes, settings), self.method)
        after = outcome.classes(classes)
        self.synthetic_ = np.arange(len(after)) >= len(outcome.kept)
        self.sample_weight_ = np.ones(len(after)) if outcome.weights is None else outcome.weights[after]
        self.sampling_strategy_ = dict(zip(names.tolist(), np.bincount(after).tolist(), strict=True))
        return outcome, np.concatenate([outcome.kept, first[after[self.synthetic_]]])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _series(name: str, column: Array) -> pl.Series:
    if column.dtype.kind == "O":
        return pl.Series(name, [None if value != value else value for value in column], strict=False)
    return pl.Series(name, column.astype(float) if column.dtype.kind == "f" else column, nan_to_null=True)


def _stacked(real: Any, kept: Array, made: Any) -> Any:
    if not nw.dependencies.is_pandas_dataframe(real):
        real = nw.from_native(real).to_polars()
        coded = {name: dtype for name, dtype in real.schema.items() if dtype == pl.Enum}
        return pl.concat([real[kept], made.cast(coded)], how="vertical_relaxed")
    pandas = nw.dependencies.get_pandas()
    coded = {name: dtype for name, dtype in real.dtypes.items() if dtype == "category"}
    return pandas.concat([real.iloc[kept], made.astype(coded)][: 1 + bool(len(made))], ignore_index=True)


def _renumbered(y: Any) -> Any:
    return y.reset_index(drop=True) if hasattr(y, "reset_index") else y


def rebalance(
    data: Any,
    path: Named | None = None,
    *,
    method: str | None = None,
    ratio: float | None = None,
    seed: int | None = None,
    epochs: int | None = None,
    device: str | None = None,
    **options: Unpack[Options],
) -> Any:
    """All of `data` with its label evened out, and a column `synthetic` that marks the made rows.

    The method "weights" adds a column `weight`. With `path`, the rows are also written there. `epochs` and `device`
    are for the neural methods.
    """
    settings = Settings.of(rebalance=method or DEFAULT_METHOD, ratio=ratio, seed=seed, epochs=epochs, device=device)
    check_methods(settings, [], [settings.rebalance])
    if path is not None:
        place = Place.named_by(data)
        path = check_data_output(path, [place and place.with_defaults(options), options.get("schema")])
    source = load(data, **options)
    rows, added = rebalance_rows(source.frame, source.schema, settings)
    added.columns = unique_names([*rows.columns, *added.columns])[rows.width :]
    rows = rows.hstack(added)
    if path is not None:
        write(rows, path, source.layout, source.schema)
    return restore(rows, source.layout)
