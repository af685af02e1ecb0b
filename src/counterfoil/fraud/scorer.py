"""From a table of features to calibrated scores, and the training of that."""

from contextvars import Context
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.fraud import outliers
from counterfoil.fraud.bins import BLANK, Bins, encode, learn_bins
from counterfoil.fraud.classifiers import DETECTORS, FEDERATED, Classifier, Encoding, Rows, fit_classifier
from counterfoil.fraud.encoders import DropUninformative
from counterfoil.fraud.inputs import Examples, Inputs
from counterfoil.fraud.metrics import Ranking, separation
from counterfoil.fraud.rebalance import Job, needs_ledger, rebalance, rebalance_from_ledger
from counterfoil.fraud.settings import Settings
from counterfoil.fraud.voting import Vote
from counterfoil.parallel import in_order
from counterfoil.progress import Advance
from counterfoil.schema.model import Column
from counterfoil.store.record import Record

# Past both of these, more genuine rows add time and no skill. The rest are stood in for by weights.
MOST_GENUINE, MOST_GENUINE_A_FRAUD = 250_000, 10
MOST_DROPPED_SHARE = 0.05
SEPARATION_ROWS = ROWS_AT_ONCE = 20_000


class Coder(Record):
    """Features to codes: the bins, and the outlier flag if there is one."""

    bins: list[Bins]
    flag: outliers.Outliers | None = None

    @classmethod
    def learn(cls, examples: Examples, inputs: Inputs, settings: Settings) -> Self:
        bins = learn_bins(examples.features, examples.fraud, examples.owner, inputs.data.roles.keep, settings.impute)
        if settings.drop_uninformative:
            selector = DropUninformative(categorical=cls(bins=bins).categorical)
            keep = selector.fit(encode(bins, examples.features), examples.fraud).get_support()
            bins = [column for column, kept in zip(bins, keep, strict=True) if kept]
        coder = cls(bins=bins)
        if settings.flag_outliers:
            coder.flag = outliers.Outliers.learn(encode(bins, examples.features), bins, examples.owner, settings.seed)
        return coder

    def __call__(self, features: pl.DataFrame) -> Array:
        return self.flagged(encode(self.bins, features))

    @property
    def categorical(self) -> list[int]:
        return [place for place, column in enumerate(self.bins) if column.edges is None]

    def flagged(self, codes: Array) -> Array:
        return codes if self.flag is None else self.flag.flagged(codes)

    def rows(self, examples: Examples, weight: Array | None = None) -> Rows:
        return Rows(self(examples.features), examples.fraud, np.ones(len(examples)) if weight is None else weight)

    def separation(self, before: Rows, after: Rows) -> dict[str, dict[str, float | None]]:
        """How far apart the classes lie, on the codes scaled by their spread before rebalancing."""
        fill = np.array([column.typical % BLANK for column in self.bins])

        def sample(rows: Rows) -> tuple[Array, Array, Array]:
            sides = [np.flatnonzero(rows.fraud == side) for side in (False, True)]
            steps = [-(-len(side) // SEPARATION_ROWS) for side in sides]
            taken = np.concatenate([side[::step] for side, step in zip(sides, steps, strict=True)])
            codes, fraud = rows.codes[taken, : len(fill)], rows.fraud[taken]
            return np.where(codes == BLANK, fill, codes), fraud, rows.weight[taken] * np.where(fraud, *steps[::-1])

        samples = {"before": sample(before), "after": sample(after)}
        spread = samples["before"][0].std(axis=0) + 1e-9
        return {name: separation(points / spread, *rest) for name, (points, *rest) in samples.items()}


class Training:
    """The real rows to train on, ready to be rebalanced. Nothing here sees a row that will be tested on."""

    def __init__(
        self,
        examples: Examples,
        frame: pl.DataFrame,
        inputs: Inputs,
        settings: Settings,
        federated: "Scorer | None" = None,
    ) -> None:
        self._frame, self._inputs, self._settings, self._positions = frame, inputs, settings, examples.row
        if settings.impute == "drop":
            examples = _without_blanks(examples)
        self.coder = Coder.learn(examples, inputs, settings)
        self.coder.bins += federated.coder.bins if federated else []
        self.given = {member.name: member for member in federated.members} if federated else {}
        genuine = np.flatnonzero(~examples.fraud)
        most = max(MOST_GENUINE, MOST_GENUINE_A_FRAUD * (len(examples) - len(genuine)))
        dropped = np.random.default_rng(settings.seed).permutation(genuine)[most:]
        self._examples = examples.take(np.delete(np.arange(len(examples)), dropped))
        self.real = self.coder.rows(self._examples, np.where(self._examples.fraud, 1, max(1, len(genuine) / most)))

    def rebalanced(self, method: str) -> Rows:
        if method == "none":
            return self.real
        features = self._examples.features.select(pl.col(column.name) for column in self.coder.bins)
        columns = [Column(name=own.name, type="category" if own.edges is None else "float") for own in self.coder.bins]
        classes, rng = self.real.fraud.astype(int), np.random.default_rng(self._settings.seed)
        job = Job(features, columns, classes, self._settings.ratio, rng, time=self._examples.moment)
        quietly = Context().run  # so that a generator's progress bars do not break into the caller's
        if needs_ledger(method):
            ledger = self._frame[self._positions]
            outcome = quietly(rebalance_from_ledger, job, method, ledger, self._inputs.data, self._inputs.features)
        else:
            outcome = quietly(rebalance, job, method)
        codes = np.concatenate([self.real.codes[outcome.kept], *map(self.coder, outcome.made.values())])
        classes = outcome.classes(classes)
        return Rows(codes, classes == 1, np.ones(len(codes)) if outcome.weights is None else outcome.weights[classes])

    def shift(self, rows: Rows) -> float:
        """The log odds of fraud in the real rows, less those in `rows`."""
        real, trained = (np.bincount(own.fraud, own.weight) for own in (self.real, rows))
        return float(np.log(real[1] / real[0] * trained[0] / trained[1]))


def _without_blanks(examples: Examples) -> Examples:
    # A feature that has no past to go on is NaN and not null, so it drops no row.
    blank = examples.features.select(pl.any_horizontal(pl.all().is_null())).to_series().to_numpy()
    worst = max(blank[examples.fraud].mean(), blank[~examples.fraud].mean())
    if worst > MOST_DROPPED_SHARE:
        raise CounterfoilError(
            f"Dropping rows with blanks would lose {worst:.0%} of a class, and the limit is "
            f"{MOST_DROPPED_SHARE:.0%}. Impute the median or the mean instead."
        )
    return examples.take(np.flatnonzero(~blank))


@dataclass
class Scorer:
    coder: Coder
    encoding: Encoding
    members: list[Classifier]
    vote: Vote

    def margins(self, codes: Array) -> Array:
        """(members, rows)"""
        if len(codes) > ROWS_AT_ONCE:
            return np.hstack(list(in_order(self.margins, np.array_split(codes, len(codes) // ROWS_AT_ONCE + 1))))
        table = self.encoding(codes)
        return np.array(
            [member.margins(codes if member.name == FEDERATED else table) for member in self.members], float
        )

    def __call__(self, codes: Array) -> Array:
        return self.vote(self.margins(codes))


def fit_scorer(
    training: Training,
    rows: Rows,
    settings: Settings,
    advance: Advance,
    *,
    validation: Rows | None = None,
    like: Scorer | None = None,
) -> Scorer:
    """Train on `rows`. Members are chosen and calibrated on `validation`, or chosen as they were in `like`."""
    recipe, coder = DETECTORS[settings.detector], training.coder
    encoding = Encoding.learn(settings.encoder or recipe.encoding, training.real.codes, coder.categorical)
    encoding.skipped = sum(member.model.columns for member in training.given.values())
    candidates = [*recipe.candidates, *training.given]
    rounds = {member.name: member.rounds for member in like.members} if like else dict.fromkeys(candidates)
    members = []
    for name in rounds if validation or like else candidates[: recipe.keep]:
        given = training.given.get(name)
        members.append(given or fit_classifier(name, encoding, rows, settings.seed, validation, rounds[name]))
        advance(1 / len(rounds))
    scorer = Scorer(coder, encoding, members, Vote.untested(len(members), training.shift(rows)))
    if validation is not None:
        margins = scorer.margins(validation.codes)
        skill = [Ranking(validation.fraud, own).average_precision for own in margins]
        best = np.sort(np.argsort(skill)[::-1][: recipe.keep])
        scorer.members = [members[place] for place in best]
        scorer.vote = Vote.learn(margins[best], validation.fraud, training.shift(rows))
    return scorer
