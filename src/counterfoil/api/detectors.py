"""Training, saving and using fraud detectors."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from counterfoil.api.fraud_reports import ModelCard
from counterfoil.api.live import LiveScorer
from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import check_output
from counterfoil.files.frames import from_frame, simplify
from counterfoil.files.layout import Layout, unique_names
from counterfoil.files.options import Options, reading_options
from counterfoil.files.place import Place
from counterfoil.files.source import Source, load, load_like, restore
from counterfoil.files.write import Named, check_data_output, write
from counterfoil.fraud.detector import ALERT, REASONS, SCORE, Detector, Form
from counterfoil.fraud.settings import Settings
from counterfoil.fraud.training import check_methods, train
from counterfoil.history.features import FRAUD, GENUINE
from counterfoil.history.marks import labels
from counterfoil.schema.model import Column, Roles, Schema
from counterfoil.schema.roles import positive_class

DEFAULT = Settings()
TARGET = "target"
ROLE_NAMES = [*Roles.model_fields, "shape", "schema"]


def has_named_columns(data: Any) -> bool:
    """A path or a frame, as against an array. As in scikit-learn, numbered columns of numbers are an array."""
    if nw.dependencies.is_pandas_dataframe(data):
        return any(isinstance(name, str) for name in data.columns) or any(t.kind not in "iufb" for t in data.dtypes)
    return isinstance(data, str | os.PathLike | pl.LazyFrame) or nw.dependencies.is_into_dataframe(data)


class FraudDetector(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier with calibrated scores, and with history features where the data is a ledger.

    Parameters
    ----------
    detector : "xgboost", "logistic", "ensemble" or "ensemble-best"
    rebalance, ratio
        A method of `Rebalancer`, applied to training rows only, and frauds over genuine rows afterwards.
    label_delay : text such as "7d", or a timedelta
        How long a label takes to be known. 7 days for a ledger unless given.
    time_unit : the same
        One step of a time that is a plain number. Giving it turns on history features for such data.
    alert_budget, review_cost, miss_cost
        The share of rows that may be alerts, or the costs to weigh. Without a miss cost, a miss costs its amount.
    encoder : "hybrid", "one-hot" or "integer"
    impute : "median", "mean" or "drop"
    flag_outliers, drop_uninformative : bool
    account, time, amount, ... schema
        Roles, as for `read`. Those left out are inferred.
    reading : dict
        Any other options of `read`, such as a file's separator.

    Attributes
    ----------
    card_ : ModelCard
        What was used and how it did on held-out rows. It is not kept in the model file.
    """

    def __init__(
        self,
        detector: str = DEFAULT.detector,
        *,
        rebalance: str = DEFAULT.rebalance,
        ratio: float = DEFAULT.ratio,
        label_delay: str | timedelta | None = None,
        time_unit: str | timedelta | None = None,
        alert_budget: float | str | None = None,
        review_cost: float | None = None,
        miss_cost: float | None = None,
        encoder: str | None = None,
        impute: str | None = None,
        flag_outliers: bool = DEFAULT.flag_outliers,
        drop_uninformative: bool = DEFAULT.drop_uninformative,
        seed: int | None = DEFAULT.seed,
        account: str | None = None,
        time: str | None = None,
        amount: str | None = None,
        debit: str | None = None,
        credit: str | None = None,
        balance: str | None = None,
        party: str | None = None,
        label: str | None = None,
        positive: Any = None,
        kind: Sequence[str] | None = None,
        money_in: str | tuple[str, Any] | None = None,
        sign: str | None = None,
        ignore: Sequence[str] | None = None,
        keep: Sequence[str] | None = None,
        shape: str | None = None,
        schema: Schema | Path | str | None = None,
        reading: Options | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name not in ("self", "__class__")})

    def fit(self, X: Any, y: Any = None) -> Self:
        """`X` is an array, a frame or a path. Without `y`, the label is a column of `X`. A blank label is unknown."""
        given = self.get_params()
        settings = Settings.of(**{name: given[name] for name in Settings.model_fields})
        check_methods(settings)
        named = has_named_columns(X)
        source = self._table(X, y) if named else self._array(X, y)
        self.detector_, card = train(source.frame, source.schema, settings, bare=not named)
        self.card_ = ModelCard(card, source.place)
        self._bare, self._path, self._layout = not named, source.place, source.layout
        inputs, label = self.detector_.inputs, str(source.schema.roles.label)
        self._past = source.frame if inputs.history else None
        marks = source.frame.with_columns(labels(source.frame, source.schema.roles).alias(label))[label]
        rows = [marks.index_of(side) or 0 for side in (GENUINE, FRAUD)]
        own = restore(source.frame[rows].select(label), source.layout) if y is None else np.asarray(y).ravel()[rows]
        self._set_classes(np.asarray(own).ravel())
        return self

    def predict_proba(self, X: Any, *, history: Any = None) -> Array:
        """The chance of each of `classes_`. `history` holds earlier rows; by default, those given to `fit`."""
        scores = self._fitted.scorer(self._codes(X, history)[1])
        return np.column_stack([1 - scores, scores])[:, self._order]

    def predict(self, X: Any, *, history: Any = None) -> Array:
        """The alerts if a budget or costs were given, and otherwise the likelier class."""
        detector = self._fitted
        source, codes = self._codes(X, history)
        scores, settings = detector.scorer(codes), detector.settings
        if settings.alert_budget or settings.review_cost:
            return self._classes[detector.alerts(source.frame, scores).astype(int)]
        return self._classes[(scores > 0.5).astype(int)]

    def score_rows(self, data: Any, *, history: Any = None) -> Any:
        """The rows in their order, with `fraud_score`, `fraud_alert` and `fraud_reasons` added."""
        scored = self._scored(data, history)
        return restore(scored.frame, scored.layout)

    def write_scores(self, data: Any, path: Named, *, history: Any = None) -> pl.DataFrame:
        """Write what `score_rows` gives, in the layout of `data`. Returns the three new columns."""
        output = check_data_output(path, [data, history, self._path])
        scored = self._scored(data, history)
        write(scored.frame, output, scored.layout, scored.schema)
        return scored.frame.select(SCORE, ALERT, REASONS)

    def evaluate(self, data: Any, *, history: Any = None) -> dict[str, Any]:
        """Average precision and the other figures, on labelled rows that the detector was not trained on."""
        if self._bare:
            raise CounterfoilError("This detector was trained on an array. Use scikit-learn's metrics with its scores.")
        frame = self._read(data, [*self._fitted.inputs.needed, str(self._fitted.inputs.data.roles.label)]).frame
        return self._fitted.test(frame, self._history(history, data, frame))

    def live(self, history: Any = None) -> LiveScorer:
        """A scorer for one transaction at a time, which starts from `history`. An empty list is no past."""
        return LiveScorer(self._fitted, self._history(history))

    def save(self, path: str | Path) -> None:
        check_output(path, [self._path])
        genuine, fraud = self._classes.tolist()
        self._fitted.save(Path(path), Form(layout=self._layout, classes=(genuine, fraud)))

    @property
    def guarantee_(self) -> dict[str, Any] | None:
        """`epsilon`, `delta`, the `unit` and the number of `banks`, if the detector was trained across banks."""
        guarantee = self._fitted.guarantee
        return guarantee.model_dump() if guarantee else None

    @property
    def _fitted(self) -> Detector:
        check_is_fitted(self)
        return self.detector_

    def _set_classes(self, genuine_and_fraud: Array) -> None:
        self._classes, self._order = genuine_and_fraud, np.argsort(genuine_and_fraud)
        self.classes_ = genuine_and_fraud[self._order]

    def _table(self, X: Any, y: Any) -> Source:
        given = self.get_params()
        options: Any = {name: given[name] for name in ROLE_NAMES if given[name] is not None} | (given["reading"] or {})
        if not isinstance(X, str | os.PathLike | pl.LazyFrame) and all(isinstance(name, str) for name in X.columns):
            self.n_features_in_, self.feature_names_in_ = len(X.columns), np.array(list(X.columns), object)
        if y is None:
            return load(X, **options)
        frame = load(X, **(given["reading"] or {})).frame if isinstance(X, str | os.PathLike) else from_frame(X)[0]
        # A series may carry the name of the feature that it was worked out from, and must not replace it.
        name, target = (
            given["label"] or unique_names([*frame.columns, getattr(y, "name", None) or TARGET])[-1],
            _target(y),
        )
        if len(target) != frame.height:
            raise CounterfoilError(f"There are {frame.height:,} rows but {len(target):,} labels.")
        return load(frame.with_columns(target.alias(name)), **options | {"label": name})

    def _array(self, X: Any, y: Any) -> Source:
        if y is None:
            raise CounterfoilError("An array requires y to be passed, but the target y is None.")
        frame, y = self._numbers(X, reset=True), column_or_1d(y, warn=True)
        target = _target(y)
        known = y[target.is_not_null().to_numpy()]
        if len(y) != frame.height or (y.dtype.kind == "f" and not (len(known) and np.isfinite(known).all())):
            raise CounterfoilError(f"The {frame.height:,} rows need one finite label each, or NaN for some of them.")
        if type_of_target(np.array(known.tolist()), input_name="y", raise_unknown=True) != "binary":
            raise CounterfoilError(f"Only binary classification is supported, and y is {type_of_target(known)}.")
        positive = self.get_params()["positive"]
        if positive is not None and positive not in known.tolist():
            raise CounterfoilError("No label equals `positive`.")
        text = positive_class(target) if positive is None else _target(known[known == positive]).cast(pl.String)[0]
        columns = [*(Column(name=name, type="float") for name in frame.columns), Column(name=TARGET, type="category")]
        schema = Schema(shape="table", columns=columns, roles=Roles(label=TARGET, positive=text))
        frame = frame.with_columns(target.alias(TARGET))
        return Source(frame, schema, from_frame(frame)[1])

    def _numbers(self, X: Any, *, reset: bool) -> pl.DataFrame:
        numbers = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        return pl.DataFrame(numbers, [str(place) for place in range(numbers.shape[1])], orient="row").fill_nan(None)

    def _read(self, data: Any, needed: list[str]) -> Source:
        inputs = self._fitted.inputs
        if self._bare:
            numbers = load(data).frame if isinstance(data, str | os.PathLike) else data
            return Source(self._numbers(numbers, reset=False), inputs.data, Layout())
        if not has_named_columns(data) and not nw.dependencies.is_pandas_dataframe(data):
            raise CounterfoilError("This detector was trained on named columns. Give a frame or a path.")
        roles = inputs.data.roles
        useful = {*needed, roles.label, roles.account, *(inputs.history.keys if inputs.history else ())}
        schema = inputs.data.model_copy(update={"columns": [own for own in inputs.data.columns if own.name in useful]})
        optional, given = [name for name in schema.names if name not in needed], self.get_params()["reading"] or {}
        reading = reading_options(given)
        # No rows, but the time zones and spellings of training, which settle what a few new rows leave open.
        empty = pl.DataFrame(schema={name: pl.Datetime("us", inputs.zones.get(name)) for name in schema.names})
        source = load_like(data, Source(empty, schema, self._layout), optional=optional, keep_extra=True, **reading)
        source.frame = inputs.conformed(source.frame)
        return source

    def _history(self, history: Any, data: Any = None, frame: pl.DataFrame | None = None) -> pl.DataFrame | None:
        if history is None or self._fitted.inputs.history is None:
            return self._past
        if history is data or ((place := Place.named_by(history)) and place == Place.named_by(data)):
            return frame
        if not isinstance(history, str | os.PathLike | pl.LazyFrame) and not len(history):
            return pl.DataFrame()
        return self._read(history, self._fitted.inputs.needed_in_past).frame

    def _codes(self, data: Any, history: Any) -> tuple[Source, Array]:
        source = self._read(data, self._fitted.inputs.needed)
        return source, self._fitted.codes(source.frame, self._history(history, data, source.frame))

    def _scored(self, data: Any, history: Any) -> Source:
        source, codes = self._codes(data, history)
        verdicts, layout = self._fitted.verdicts(source.frame, codes), source.layout
        # Scores that the rows already had stay, under the next free name.
        names = unique_names([*verdicts.columns, *source.frame.columns])[verdicts.width :]
        moved = {old: new for old, new in zip(source.frame.columns, names, strict=True) if old != new}
        for old, new in moved.items():
            layout.columns[new] = layout.columns.pop(old).model_copy(update={"label": new})
        return Source(source.frame.rename(moved).hstack(verdicts), source.schema, layout)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags


def _target(y: Any) -> pl.Series:
    """Labels from any container, with every kind of blank as null."""
    if not nw.dependencies.is_into_series(y):
        values = column_or_1d(y, warn=True).tolist()
        return pl.Series([None if value != value else value for value in values], strict=False)
    frame, layout = from_frame(y.to_frame())
    return simplify(frame, layout, frame.columns).to_series()


def load_detector(path: str | Path) -> FraudDetector:
    return wrap_detector(*Detector.load(Path(path)))


def wrap_detector(
    detector: Detector, form: Form, source: Place | None = None, past: pl.DataFrame | None = None
) -> FraudDetector:
    """A fitted `FraudDetector`. `source` is never overwritten, and `past` is the history that scoring defaults to."""
    roles: Mapping[str, Any] = {name: value or None for name, value in detector.inputs.data.roles.model_dump().items()}
    model = FraudDetector(**detector.settings.as_keywords(), **roles)
    model.detector_, model._past, model._path, model._layout = detector, past, source, form.layout
    model._bare = detector.inputs.data.names == [*map(str, range(len(detector.inputs.columns))), TARGET]
    if model._bare:
        model.n_features_in_ = len(detector.inputs.columns)
    model._set_classes(np.array(form.classes))
    return model
