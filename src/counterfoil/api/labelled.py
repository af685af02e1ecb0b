"""Training data in the forms that scikit-learn's users hold it: `X` and `y`, as frames, series, lists or arrays."""

import os
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.files.frames import from_frame, simplify
from counterfoil.files.layout import unique_names
from counterfoil.files.source import Source, load, restore
from counterfoil.history.features import FRAUD, GENUINE
from counterfoil.history.marks import labels
from counterfoil.schema.model import Column, Roles, Schema
from counterfoil.schema.roles import positive_class

TARGET = "target"


def has_named_columns(data: Any) -> bool:
    """A path or a frame, as against an array. As in scikit-learn, numbered columns of numbers are an array."""
    if nw.dependencies.is_pandas_dataframe(data):
        return any(isinstance(name, str) for name in data.columns) or any(t.kind not in "iufb" for t in data.dtypes)
    return isinstance(data, str | os.PathLike | pl.LazyFrame) or nw.dependencies.is_into_dataframe(data)


def labelled_table(X: Any, y: Any, roles: Any, reading: Any) -> Source:
    """A path or a frame. Without `y`, the label is one of its columns."""
    if y is None:
        return load(X, **roles | reading)
    frame, target = load(X, **reading).frame if isinstance(X, str | os.PathLike) else from_frame(X)[0], _target(y)
    if len(target) != frame.height:
        raise CounterfoilError(f"There are {frame.height:,} rows but {len(target):,} labels.")
    # A series may carry the name of the feature that it was worked out from, and must not replace it.
    name = roles.get("label") or unique_names([*frame.columns, getattr(y, "name", None) or TARGET])[-1]
    return load(frame.with_columns(target.alias(name)), **roles | reading | {"label": name})


def labelled_numbers(frame: pl.DataFrame, y: Any, positive: Any) -> Source:
    """An array's columns, in which no role is looked for."""
    if y is None:
        raise CounterfoilError("An array requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    target = _target(y)
    known = y[target.is_not_null().to_numpy()]
    if len(y) != frame.height or (y.dtype.kind == "f" and not (len(known) and np.isfinite(known).all())):
        raise CounterfoilError(f"The {frame.height:,} rows need one finite label each, or NaN for some of them.")
    if type_of_target(np.array(known.tolist()), input_name="y", raise_unknown=True) != "binary":
        raise CounterfoilError(f"Only binary classification is supported, and y is {type_of_target(known)}.")
    if positive is not None and positive not in known.tolist():
        raise CounterfoilError("No label equals `positive`.")
    text = positive_class(target) if positive is None else _target(known[known == positive]).cast(pl.String)[0]
    columns = [*(Column(name=name, type="float") for name in frame.columns), Column(name=TARGET, type="category")]
    schema = Schema(shape="table", columns=columns, roles=Roles(label=TARGET, positive=text))
    frame = frame.with_columns(target.alias(TARGET))
    return Source(frame, schema, from_frame(frame)[1])


def _target(y: Any) -> pl.Series:
    """Labels from any container, with every kind of blank as null."""
    if not nw.dependencies.is_into_series(y):
        values = column_or_1d(y, warn=True).tolist()
        return pl.Series([None if value != value else value for value in values], strict=False)
    frame, layout = from_frame(y.to_frame())
    return simplify(frame, layout, frame.columns).to_series()


def genuine_and_fraud(source: Source, y: Any) -> Array:
    """The label's two values, as the caller holds them."""
    label = str(source.schema.roles.label)
    marks = source.frame.select(labels(source.frame, source.schema.roles)).to_series()
    rows = [marks.index_of(side) or 0 for side in (GENUINE, FRAUD)]
    own = restore(source.frame[rows].select(label), source.layout) if y is None else np.asarray(y).ravel()[rows]
    return np.asarray(own).ravel()
