"""Training, saving and using fraud detectors."""

import logging
import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from counterfoil.api.fraud_reports import ModelCard
from counterfoil.api.labelled import TARGET, genuine_and_fraud, has_named_columns, labelled_numbers, labelled_table
from counterfoil.api.live import LiveScorer
from counterfoil.arrays import Array
from counterfoil.cluster import connected
from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import check_output
from counterfoil.files.layout import Layout
from counterfoil.files.options import Options
from counterfoil.files.place import Place
from counterfoil.files.source import Source, load, restore
from counterfoil.files.write import Named, check_data_output, write
from counterfoil.fraud.checks import check_for_cluster, check_methods
from counterfoil.fraud.detector import ALERT, REASONS, SCORE, Detector, Form
from counterfoil.fraud.reading import Reader, scored_layout, with_verdicts
from counterfoil.fraud.settings import Settings
from counterfoil.fraud.training import train
from counterfoil.schema.model import Roles, Schema

log = logging.getLogger(__name__)

DEFAULT = Settings()
ROLE_NAMES = [*Roles.model_fields, "shape", "schema"]
LAZY = str | os.PathLike | pl.LazyFrame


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
    epochs : int
        How long a neural rebalancer trains.
    device : "cpu", "cuda" or such as "cuda:1"
        Where XGBoost and a neural rebalancer train. Scoring is always on the CPU.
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
        epochs: int | None = None,
        device: str | None = None,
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

    def fit(self, X: Any, y: Any = None, *, scheduler: str | None = None) -> Self:
        """`X` is an array, a frame or a path. Without `y`, the label is a column of `X`. A blank label is unknown.

        With the address of a Dask `scheduler`, `X` is the path of Parquet data that its workers can read too.
        """
        given = self.get_params()
        settings = Settings.of(**{name: given[name] for name in Settings.model_fields})
        roles, reading = {name: given[name] for name in ROLE_NAMES if given[name] is not None}, given["reading"] or {}
        bare = not has_named_columns(X)
        if scheduler is None:
            check_methods(settings, [settings.detector], [settings.rebalance])
            if bare:
                source = labelled_numbers(self._numbers(X, reset=True), y, given["positive"])
            else:
                self._note_names(X)
                source = labelled_table(X, y, roles, reading)
            self.detector_, card = train(source.frame, source.schema, settings, bare=bare)
        else:
            if y is not None:
                raise CounterfoilError("With a scheduler, the label must be a column of the data. Leave out y.")
            check_for_cluster(settings)
            with connected(scheduler) as client:
                from counterfoil.fraud.cluster.jobs import train_on

                self.detector_, card, source = train_on(client, X, roles | reading, settings)
        self.card_ = ModelCard(card, source.place)
        self._bare, self._path, self._layout = bare, source.place, source.layout
        self._past = source.frame if self.detector_.inputs.history and scheduler is None else None
        self._set_classes(genuine_and_fraud(source, y))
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

    def write_scores(
        self, data: Any, path: Named, *, history: Any = None, scheduler: str | None = None
    ) -> pl.DataFrame | None:
        """Write what `score_rows` gives, in the layout of `data`. Returns the three new columns.

        With the address of a Dask `scheduler`, `data` and `history` are paths of Parquet data that its workers can
        read too, and nothing is returned.
        """
        output, verdicts = check_data_output(path, [data, history, self._path]), None
        if scheduler is None:
            scored = self._scored(data, history)
            write(scored.frame, output, scored.layout, scored.schema)
            verdicts = scored.frame.select(SCORE, ALERT, REASONS)
            alerts, rows = verdicts[ALERT].sum(), verdicts.height
        else:
            alerts, rows = self._score_on(scheduler, data, history, output)
        log.info(f"{alerts:,} alerts on {rows:,} rows. {self._fitted.rule}")
        return verdicts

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
        """Write the model file, which holds no rows. `load` opens it."""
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

    def _set_classes(self, classes: Array) -> None:
        self._classes, self._order = classes, np.argsort(classes)
        self.classes_ = classes[self._order]

    def _note_names(self, X: Any) -> None:
        if not isinstance(X, LAZY) and all(isinstance(name, str) for name in X.columns):
            self.n_features_in_, self.feature_names_in_ = len(X.columns), np.array(list(X.columns), object)

    def _numbers(self, X: Any, *, reset: bool) -> pl.DataFrame:
        numbers = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        return pl.DataFrame(numbers, [str(place) for place in range(numbers.shape[1])], orient="row").fill_nan(None)

    @property
    def _reader(self) -> Reader:
        return Reader(self._fitted.inputs, self._layout, self.get_params()["reading"] or {})

    def _read(self, data: Any, needed: list[str]) -> Source:
        if self._bare:
            numbers = load(data).frame if isinstance(data, str | os.PathLike) else data
            return Source(self._numbers(numbers, reset=False), self._fitted.inputs.data, Layout())
        if not has_named_columns(data) and not nw.dependencies.is_pandas_dataframe(data):
            raise CounterfoilError("This detector was trained on named columns. Give a frame or a path.")
        return self._reader(data, needed)

    def _history(self, history: Any, data: Any = None, frame: pl.DataFrame | None = None) -> pl.DataFrame | None:
        if history is None or self._fitted.inputs.history is None:
            return self._past
        if _is_same(history, data):
            return frame
        if _is_empty(history):
            return pl.DataFrame()
        return self._read(history, self._fitted.inputs.needed_in_past).frame

    def _codes(self, data: Any, history: Any) -> tuple[Source, Array]:
        source = self._read(data, self._fitted.inputs.needed)
        return source, self._fitted.codes(source.frame, self._history(history, data, source.frame))

    def _scored(self, data: Any, history: Any) -> Source:
        source, codes = self._codes(data, history)
        rows = with_verdicts(source.frame, self._fitted.verdicts(source.frame, codes))
        return Source(rows, source.schema, scored_layout(source.layout))

    def _score_on(self, scheduler: str, data: Any, history: Any, output: Place) -> tuple[int, int]:
        detector = self._fitted
        if self._bare:
            raise CounterfoilError("This detector was trained on an array, and --scheduler needs named columns.")
        detector.check_history(history is not None)
        past = None if history is None or _is_same(history, data) or _is_empty(history) else history
        with connected(scheduler) as client:
            from counterfoil.fraud.cluster.jobs import score_on

            return score_on(client, detector, self._reader, data, past, output)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags


def _is_same(history: Any, data: Any) -> bool:
    return history is data or ((place := Place.named_by(history)) is not None and place == Place.named_by(data))


def _is_empty(history: Any) -> bool:
    return not isinstance(history, LAZY) and not len(history)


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
