"""Is a model trained on the twin as good as one trained on real data? Every model is tested on the holdout."""

from collections.abc import Callable
from functools import reduce
from itertools import combinations
from operator import add
from typing import Any

import numpy as np

from counterfoil.arrays import Array
from counterfoil.evaluation.columns import categories, compared
from counterfoil.evaluation.contrast import VIEWS, Measure, estimate, gap_score, under_views
from counterfoil.evaluation.results import Score, Unmeasured
from counterfoil.evaluation.study import FOLDS, Sample, Study, remembered
from counterfoil.evaluation.tasks import METRIC_NAMES, Examples, Task, class_count
from counterfoil.stats.chance import chance_above_zero
from counterfoil.stats.intervals import Estimate

TREE_ROWS = 100_000  # training rows, times the trees that one round grows
CELLS = 6_000_000  # training rows, times the columns
FEWEST_ROWS = 10_000
TEST_ROWS = 50_000
SMALLER = 5  # models other than the main one learn from a fifth as many rows
LEARNABLE = 0.05  # the p-value that real data must reach against guessing

MAIN_MODEL: dict[str, Any] = {"rounds": 50, "max_depth": 5, "learning_rate": 0.2, "reg_lambda": 5}
RANKED_MODELS: dict[str, dict[str, Any]] = {
    "one shallow tree": {"rounds": 1, "max_depth": 2, "learning_rate": 1},
    "one deep tree": {"rounds": 1, "max_depth": 10, "learning_rate": 1},
    "random forest": {"rounds": 1, "max_depth": 7, "learning_rate": 1, "num_parallel_tree": 10}
    | {"subsample": 0.6, "colsample_bynode": 0.5},
    "boosted stumps": {"rounds": 30, "max_depth": 1, "learning_rate": 0.5},
    "boosted trees": {"rounds": 20, "max_depth": 4, "learning_rate": 0.3},
}

Target = Callable[[Study], str | None]


def label(study: Study) -> str | None:
    return study.schema.roles.label


def kind(study: Study) -> str | None:
    """A ledger's most detailed kind column, which stands in for a label and tests what its texts are worth."""
    roles = study.schema.roles
    if not study.is_ledger or (roles.label and not roles.party):
        return None
    names = [name for name in roles.kind if name in categories(study.real) and name != roles.label]
    best = max(names, key=lambda name: class_count(study, name), default=None)
    return best if best and class_count(study, best) > 1 else None


@remembered
def _task(study: Study, name: str) -> Task:
    return Task(study, name)


@remembered
def _test(study: Study, name: str) -> Examples:
    return _task(study, name).examples(study.control(), TEST_ROWS)


@remembered
def _training(sample: Sample, name: str, share: int) -> Examples:
    task = _task(sample.study, name)
    trees = task.classes if task.kind == "many-class" else 1
    rows = min(TREE_ROWS // trees, CELLS // len(compared(sample.study)))
    return task.examples(sample, max(rows, FEWEST_ROWS) // share)


def _tested(study: Study, name: str, train: Examples, model: dict[str, Any]) -> Callable[[Array], float]:
    task, test = _task(study, name), _test(study, name)
    return task.scorer(task.predict(train, test, **model), test)


@remembered
def _quality(sample: Sample, name: str, with_real: bool) -> Array:
    """The main model's metric under each of the `VIEWS` of the holdout."""
    fold, train = _test(sample.study, name).fold, _training(sample, name, 1)
    train = train + _training(sample.real, name, 1) if with_real else train
    return under_views(_tested(sample.study, name, train, MAIN_MODEL), fold)


def _guessing(task: Task, test: Examples) -> Array:
    constant = test.answers.mean() if task.kind == "numeric" else 0
    return under_views(task.scorer(np.full(len(test.answers), constant), test), test.fold)


def _lost(own: Array, real: Array, name: str) -> Array:
    """The share of real data's gain over guessing that the twin lacks, under each of the `VIEWS`."""
    if chance_above_zero(real[0], real[1:]) > LEARNABLE:
        raise Unmeasured(f"even real data does not predict {name!r} better than guessing")
    # Dividing by the one full-data figure keeps the test of the difference exact.
    return (real - own) / real[0]


def _bounded(study: Study, name: str, views: Array) -> Estimate:
    return estimate(views).clipped(-np.inf if _task(study, name).kind == "numeric" else 0)


def trained_on(target: Target, *, with_real: bool) -> Measure:
    def measure(twin: Sample) -> Score | None:
        study = twin.study
        if not (name := target(study)):
            return None
        own, real = _quality(twin, name, with_real), _quality(twin.real, name, False)
        note = f"{METRIC_NAMES[_task(study, name).kind]} for {name!r}"
        return gap_score(_bounded(study, name, own), real - own, holdout=_bounded(study, name, real), note=note)

    return measure


def _any_target(study: Study) -> str:
    if name := label(study) or kind(study):
        return name
    raise Unmeasured("there is nothing to predict; name a column with --label")


def skill_kept(target: Target) -> Measure:
    def measure(twin: Sample) -> Score | None:
        if target is label:
            _any_target(twin.study)
        if not (name := target(twin.study)):
            return None
        guess = _guessing(_task(twin.study, name), _test(twin.study, name))
        own, real = (_quality(side, name, False) - guess for side in (twin, twin.real))
        lost = _lost(own, real, name)
        return gap_score(estimate(1 - lost), lost, holdout=estimate(real / real[0]), note=f"predicting {name!r}")

    return measure


def label_signal(twin: Sample) -> Score | None:
    """Does the twin's label follow from its other columns as the real one does?

    Models learn from half of the real folds and are tested on the other half of each file. That needs no holdout,
    so it also sees a lost label when the holdout is too small to tell.
    """
    if not (name := label(twin.study)):
        return None
    task, sides = _task(twin.study, name), [twin, *twin.study.reals]
    tests = [_training(side, name, SMALLER) for side in sides]
    every, real = reduce(add, tests), tests[1]
    predictions = np.zeros(len(every.answers))
    for half in (True, False):
        train, rows = real[(real.fold < FOLDS // 2) == half], (every.fold < FOLDS // 2) != half
        if not len(train.answers) or not rows.any():
            raise Unmeasured("too few rows have a label")
        predictions[rows] = task.predict(train, every[rows], **RANKED_MODELS["boosted trees"])
    parts = np.split(predictions, np.cumsum([len(test.answers) for test in tests[:-1]]))
    own, usual, *held = (
        under_views(task.scorer(part, test), test.fold) - _guessing(task, test)
        for part, test in zip(parts, tests, strict=True)
    )
    lost = _lost(own, usual, name)
    return gap_score(estimate(1 - lost), lost, holdout=estimate(held[0] / usual[0]) if held else None)


@remembered
def _ranked(sample: Sample, name: str) -> Array:
    """Each model's metric under each of the `VIEWS` of the holdout, then on its even and on its odd folds."""
    fold, train = _test(sample.study, name).fold, _training(sample, name, SMALLER)
    odd = np.arange(FOLDS) % 2
    views = np.vstack([VIEWS, VIEWS * odd, VIEWS * (1 - odd)])
    scorers = [_tested(sample.study, name, train, model) for model in RANKED_MODELS.values()]
    return np.array([[scorer(view[fold]) for view in views] for scorer in scorers]).reshape(len(scorers), 3, -1)


def _agreement(first: Array, second: Array) -> Array:
    pairs = combinations(range(len(first)), 2)
    return np.mean([np.sign(first[a] - first[b]) == np.sign(second[a] - second[b]) for a, b in pairs], axis=0)


def model_ranking(twin: Sample) -> Score:
    name = _any_target(twin.study)
    own, real = _ranked(twin, name), _ranked(twin.real, name)
    return Score(
        twin=estimate(_agreement(own[:, 0], real[:, 0])).clipped(),
        holdout=estimate(_agreement(real[:, 1], real[:, 2])).clipped(),
        details_title=f"Models trained on the twin ({METRIC_NAMES[_task(twin.study, name).kind]})",
        details=dict(zip(RANKED_MODELS, own[:, 0, 0].tolist(), strict=True)),
    )
