"""From bin codes to calibrated scores, and the training of that."""

from contextvars import Context
from dataclasses import dataclass

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.fraud.bins import Rows
from counterfoil.fraud.classifiers import DETECTORS, FEDERATED, Classifier, Encoding, fit_classifier
from counterfoil.fraud.coder import Coder
from counterfoil.fraud.examples import Examples
from counterfoil.fraud.inputs import Inputs
from counterfoil.fraud.metrics import Ranking
from counterfoil.fraud.rebalance import Job, needs_ledger, rebalance, rebalance_from_ledger
from counterfoil.fraud.settings import Settings
from counterfoil.fraud.spread import Codes, Spread, Table, held, in_blocks
from counterfoil.fraud.voting import Vote
from counterfoil.progress import Advance
from counterfoil.schema.model import Column

# Past both of these, more genuine rows add time and no skill. The rest are stood in for by weights.
MOST_GENUINE, MOST_GENUINE_A_FRAUD = 250_000, 10
MOST_DROPPED_SHARE = 0.05


@dataclass
class Scorer:
    coder: Coder
    encoding: Encoding
    members: list[Classifier]
    vote: Vote

    def margins(self, codes: Codes) -> Array:
        """(members, rows)"""
        return in_blocks(self._margins, codes)

    def __call__(self, codes: Codes) -> Array:
        return self.vote(self.margins(codes))

    def _margins(self, codes: Array) -> Array:
        table = self.encoding(codes)
        return np.array([own.margins(codes if own.name == FEDERATED else table) for own in self.members], float)


class Training:
    """The real rows to train on, ready to be rebalanced. Nothing here sees a row that will be tested on."""

    def __init__(
        self, examples: Examples, data: Table, inputs: Inputs, settings: Settings, federated: Scorer | None = None
    ) -> None:
        self._data, self._inputs, self._settings, self._positions = data, inputs, settings, examples.row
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
        features = held(self._examples.features).select(pl.col(column.name) for column in self.coder.bins)
        columns = [Column(name=own.name, type="category" if own.edges is None else "float") for own in self.coder.bins]
        job = Job(features, columns, self.real.fraud.astype(int), self._settings, time=self._examples.moment)
        quietly = Context().run  # so that a generator's progress bars do not break into the caller's
        if needs_ledger(method):
            ledger = held(self._data[self._positions])
            outcome = quietly(rebalance_from_ledger, job, method, ledger, self._inputs.data, self._inputs.features)
        else:
            outcome = quietly(rebalance, job, method)
        real, classes = self.real.codes, outcome.classes(job.classes)
        codes = np.concatenate([held(real)[outcome.kept], *map(self.coder, outcome.made.values())])
        weight = np.ones(len(codes)) if outcome.weights is None else outcome.weights[classes]
        return Rows(real.beside(codes) if isinstance(real, Spread) else codes, classes == 1, weight)

    def shift(self, rows: Rows) -> float:
        """The log odds of fraud in the real rows, less those in `rows`."""
        real, trained = (np.bincount(own.fraud, own.weight) for own in (self.real, rows))
        return float(np.log(real[1] / real[0] * trained[0] / trained[1]))

    def scorer(self, rows: Rows, detector: str, advance: Advance, like: Scorer | None = None) -> Scorer:
        """Train on `rows`, with the members of `like` or else the first ones. It is not calibrated."""
        names = self._candidates(detector)[: DETECTORS[detector].keep]
        rounds = {member.name: member.rounds for member in like.members} if like else dict.fromkeys(names)
        return self._fitted(rows, detector, rounds, None, advance)

    def trial(self, rows: Rows, detector: str, advance: Advance, validation: Rows) -> tuple[Scorer, Array]:
        """Train on `rows`, and choose and calibrate the members on `validation`. Also their margins on that."""
        scorer = self._fitted(rows, detector, dict.fromkeys(self._candidates(detector)), validation, advance)
        margins, keep = scorer.margins(validation.codes), DETECTORS[detector].keep
        if len(margins) > keep:
            skill = [Ranking(validation.fraud, own).average_precision for own in margins]
            best = np.sort(np.argsort(skill)[::-1][:keep])
            scorer.members, margins = [scorer.members[place] for place in best], margins[best]
        scorer.vote = Vote.learn(margins, validation.fraud, self.shift(rows))
        return scorer, margins

    def _candidates(self, detector: str) -> list[str]:
        return [*DETECTORS[detector].candidates, *self.given]

    def _fitted(
        self, rows: Rows, detector: str, rounds: dict[str, int | None], validation: Rows | None, advance: Advance
    ) -> Scorer:
        settings, members = self._settings, []
        encoder = settings.encoder or DETECTORS[detector].encoding
        encoding = Encoding.learn(encoder, self.real.codes, self.coder.categorical)
        encoding.skipped = sum(member.model.columns for member in self.given.values())
        for name, own in rounds.items():
            given = self.given.get(name)
            members.append(given or fit_classifier(name, encoding, rows, settings.seed, validation, own, settings.gpu))
            advance(1 / len(rounds))
        return Scorer(self.coder, encoding, members, Vote.untested(len(members), self.shift(rows)))


def _without_blanks(examples: Examples) -> Examples:
    # A feature that has no past to go on is NaN and not null, so it drops no row.
    blank = examples.of_each(pl.any_horizontal(pl.all().is_null()))
    worst = max(blank[examples.fraud].mean(), blank[~examples.fraud].mean())
    if worst > MOST_DROPPED_SHARE:
        raise CounterfoilError(
            f"Dropping rows with blanks would lose {worst:.0%} of a class, and the limit is "
            f"{MOST_DROPPED_SHARE:.0%}. Impute the median or the mean instead."
        )
    return examples.take(np.flatnonzero(~blank))
