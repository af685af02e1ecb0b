"""A prediction task: a label, the features it may use, and how predictions are scored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from counterfoil.arrays import Array
from counterfoil.evaluation.columns import BLANK, FIRST, OTHER, as_text, categories, compared, numbers
from counterfoil.evaluation.learning import as_matrix, boost, features
from counterfoil.evaluation.results import Unmeasured
from counterfoil.evaluation.study import Sample, Study, pick
from counterfoil.stats.ranking import Ranking

MOST_CLASSES = 20
LEAST_CLASS_SHARE, LEAST_CLASS_ROWS = 0.005, 20
WORD_SLOTS = 2**20
WORD = r"\p{L}{2,}"
METRIC_NAMES = {"two-class": "average precision", "many-class": "balanced accuracy", "numeric": "R²"}


@dataclass(frozen=True)
class Examples:
    matrix: Array
    words: csr_array | None
    answers: Array
    weights: Array
    fold: Array

    def __getitem__(self, rows: Array) -> "Examples":
        words = None if self.words is None else self.words[rows]
        return Examples(self.matrix[rows], words, self.answers[rows], self.weights[rows], self.fold[rows])

    def __add__(self, other: "Examples") -> "Examples":
        words = None if self.words is None else vstack([self.words, other.words])
        answers, weights, fold = (
            np.append(getattr(self, part), getattr(other, part)) for part in ("answers", "weights", "fold")
        )
        return Examples(np.vstack([self.matrix, other.matrix]), words, answers, weights, fold)


def class_count(study: Study, name: str) -> int:
    """How many of a column's values are predicted. Whether a model learns a rarer one is mostly luck."""
    counts = np.bincount(categories(study.real)[name].cells)[FIRST:]
    return min(int((counts >= max(LEAST_CLASS_SHARE * len(study.real), LEAST_CLASS_ROWS)).sum()), MOST_CLASSES)


class Task:
    def __init__(self, study: Study, label: str) -> None:
        real, roles = study.real, study.schema.roles
        self.label, self.classes = label, 0
        self.kind: Literal["two-class", "many-class", "numeric"] = "numeric"
        if label in categories(real):
            self.classes = max(class_count(study, label), min(categories(real)[label].size - FIRST, 2))
            self.kind = "two-class" if self.classes == 2 else "many-class"
        filled = numbers(real).get(label, np.zeros(0))
        filled = filled[~np.isnan(filled)]
        if self.classes < 2 and len(np.unique(filled)) < 2:
            raise Unmeasured(f"{label!r} has fewer than two values that enough {study.people} share")
        # One huge value would otherwise decide R².
        self._bounds = np.quantile(filled, [0.005, 0.995]) if len(filled) else None
        self._texts = [
            c.name for c in compared(study) if (c.type == "text" or c.name == roles.party) and c.name != label
        ]
        # An account's past is made from these, and would give the answer away.
        self._with_past = label not in (*roles.kind, roles.amount, roles.debit, roles.credit, roles.party, roles.time)

    def _answers(self, sample: Sample) -> Array:
        """Classes from 0, most frequent first, or numbers. NaN where the label is blank or outside the classes."""
        if self._bounds is not None:
            return numbers(sample)[self.label].clip(*self._bounds)
        cells = categories(sample)[self.label].cells
        return np.where((cells == BLANK) | (cells == OTHER) | (cells >= FIRST + self.classes), np.nan, cells - FIRST)

    def examples(self, sample: Sample, most: int) -> Examples:
        """At most about `most` rows. A rare class keeps all its rows, and the weights undo that."""
        answers, rng = self._answers(sample), sample.rng("examples")
        labelled = np.flatnonzero(~np.isnan(answers))
        if not len(labelled):
            raise Unmeasured(f"the {sample.part} file has no rows with a known {self.label!r}")
        groups = [labelled[answers[labelled] == code] for code in range(self.classes)] or [labelled]
        quotas = [max(most * len(group) // len(labelled), most // (2 * len(groups))) for group in groups]
        chosen = [pick(group, quota, rng) for group, quota in zip(groups, quotas, strict=True)]
        rows = np.concatenate(chosen)
        weights = np.concatenate(
            [np.full(len(c), len(g) / max(len(c), 1)) for g, c in zip(groups, chosen, strict=True)]
        )
        found = features(sample, rows, with_past=self._with_past)
        found = {name: values for name, values in found.items() if not f"{name} (".startswith(f"{self.label} (")}
        if not found:
            raise Unmeasured("there is no other column to predict from")
        words = _words([sample.frame[name].gather(rows) for name in self._texts]) if self._texts else None
        return Examples(as_matrix(found), words, answers[rows], weights / weights.mean(), sample.fold[rows])

    def predict(self, train: Examples, test: Examples, rounds: int, **settings: Any) -> Array:
        matrix, test_matrix = train.matrix, test.matrix
        if test.words is not None:
            said, test_said = self._word_features(train, test.words)
            matrix, test_matrix = np.hstack([matrix, said]), np.hstack([test_matrix, test_said])
        mean = float(np.average(train.answers, weights=train.weights))
        objectives: dict[str, dict[str, Any]] = {
            "two-class": {
                "objective": "binary:logistic",
                "base_score": min(max(mean, 1e-4), 1 - 1e-4),
                "max_delta_step": 2,
            },
            "many-class": {"objective": "multi:softmax", "num_class": self.classes},
            "numeric": {"base_score": mean},
        }
        booster = boost(matrix, train.answers, train.weights, rounds, max_bin=64, **objectives[self.kind], **settings)
        return booster.inplace_predict(test_matrix)

    def _word_features(self, train: Examples, test_words: csr_array) -> tuple[Array, Array]:
        """What a row's words have meant for the label. A training row learns that from the other half of the folds."""
        assert train.words is not None
        used = np.unique(train.words.indices)
        words, is_odd = train.words[:, used], train.fold[:, None] % 2 == 1
        targets = self._targets(train.answers) * train.weights[:, None]
        odd, even = words.T @ (targets * is_odd), words.T @ (targets * ~is_odd)
        own = np.where(is_odd, _meaning(words, even), _meaning(words, odd))
        return own, _meaning(test_words[:, used], odd + even)

    def _targets(self, answers: Array) -> Array:
        """A column of ones, for counting, then the answer as one column or one for each class."""
        shown = np.eye(self.classes)[answers.astype(int)] if self.kind == "many-class" else answers
        return np.column_stack([np.ones(len(answers)), shown])

    def scorer(self, predictions: Array, test: Examples) -> Callable[[Array], float]:
        """The task's metric, as a function of further weights on the test rows."""
        if self.kind == "two-class":
            ranking = Ranking(predictions, test.answers)
            return lambda weights: ranking.average_precision(weights * test.weights)
        if self.kind == "many-class":
            return lambda weights: _balanced_accuracy(test.answers.astype(int), predictions, weights)
        return lambda weights: _r_squared(test.answers, predictions, weights)


def _words(texts: list[pl.Series]) -> csr_array:
    """Which words each row has, hashed into a fixed number of slots."""
    joined = pl.select(pl.concat_str([as_text(text) for text in texts], separator=" ", ignore_nulls=True)).to_series()
    lists = joined.str.to_lowercase().str.extract_all(WORD)
    slots = (lists.explode(empty_as_null=False).hash(0) % WORD_SLOTS).to_numpy().astype(np.int64)
    starts = np.append(0, lists.list.len().cum_sum().to_numpy()).astype(np.int64)
    return csr_array((np.ones(len(slots), np.float32), slots, starts), shape=(len(joined), WORD_SLOTS))


def _meaning(words: csr_array, sums: Array) -> Array:
    """The mean answer over a row's words. A word seen once counts for half, and a new one for nothing."""
    known = words @ (sums / (sums[:, :1] + 1))
    return (known[:, 1:] / np.where(known[:, :1] > 0, known[:, :1], np.nan)).astype(np.float32)


def _balanced_accuracy(answers: Array, predictions: Array, weights: Array) -> float:
    totals = np.bincount(answers, weights)
    right = np.bincount(answers, weights * (predictions == answers))
    return float(np.mean(right[totals > 0] / totals[totals > 0])) if totals.any() else 0.0


def _r_squared(answers: Array, predictions: Array, weights: Array) -> float:
    spread = weights @ (answers - weights @ answers / max(weights.sum(), 1)) ** 2
    return float(1 - weights @ (answers - predictions) ** 2 / spread) if spread else 0.0
