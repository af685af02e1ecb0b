"""The coordinator's side of a job: the one round loop, with a checkpoint after every round."""

import logging
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.federated import calibration
from counterfoil.federated.aggregation import AGGREGATIONS, FEWEST_FOR_ROBUST
from counterfoil.federated.agreement import features_of, form_of, public_inputs, unit_of
from counterfoil.federated.boosting import ForestTraining
from counterfoil.federated.job import Job, Stage
from counterfoil.federated.messages import Reply, Request
from counterfoil.federated.network import NetworkTraining
from counterfoil.federated.survey import SIZE_COUNTS, Survey
from counterfoil.federated.wire import printable
from counterfoil.files.atomic import check_output
from counterfoil.fraud.alerts import AlertRule
from counterfoil.fraud.classifiers import FEDERATED, Classifier, Encoding
from counterfoil.fraud.coder import Coder
from counterfoil.fraud.detector import Detector, Guarantee
from counterfoil.fraud.scorer import Scorer
from counterfoil.fraud.shared import CODES
from counterfoil.fraud.voting import Vote
from counterfoil.progress import track
from counterfoil.schema.model import Schema
from counterfoil.store import archive
from counterfoil.store.record import Record

log = logging.getLogger(__name__)

KIND = "federation checkpoint"
LARGEST_VALUE = 1e12
TRAININGS: dict[str, type[NetworkTraining | ForestTraining]] = {"network": NetworkTraining, "trees": ForestTraining}

Ask = Callable[[bytes], Mapping[str, bytes]]


class Refused(CounterfoilError):
    """A bank said no, and asking again will not change that."""


class TooFewBanks(CounterfoilError):
    """A round lacks replies. Run the coordinator again, and it asks for the same round."""


class State(Record):
    job_id: str
    job: Job
    data: Schema
    banks: list[str]
    round: int = 0  # the next to ask for
    survey: Survey
    training: NetworkTraining | ForestTraining | None = None
    calibration: tuple[float, float] = (1.0, 0.0)
    rule: AlertRule | None = None
    rejected: dict[str, int] = {}  # noqa: RUF012
    outvoted: dict[str, int] = {}  # noqa: RUF012


@dataclass
class Result:
    """`rejected` and `outvoted` count each bank's rounds that were unusable, or that robust aggregation left out."""

    detector: Detector
    rejected: dict[str, int]
    outvoted: dict[str, int]

    def save(self, path: str | Path) -> None:
        self.detector.save(Path(path), form_of(self.detector.inputs.data))


class Coordinator:
    """A `checkpoint` that exists is resumed. A round needs replies from `min_banks`, by default from all."""

    def __init__(
        self,
        job: Job,
        schema: Schema,
        banks: Sequence[str],
        *,
        checkpoint: Path | None = None,
        min_banks: int | None = None,
    ) -> None:
        self._min_banks = len(banks) if min_banks is None else min_banks
        if not 1 <= self._min_banks <= len(set(banks)) == len(banks):
            raise CounterfoilError("A job needs banks with different names, and at least as many as it waits for.")
        if job.aggregation == "robust" and self._min_banks < FEWEST_FOR_ROBUST:
            raise CounterfoilError(f"Robust aggregation needs at least {FEWEST_FOR_ROBUST} banks, to outvote one.")
        self._inputs = public_inputs(schema, job.settings())
        self._columns, self._checkpoint = features_of(self._inputs), checkpoint
        survey = Survey.start(self._columns, len(banks))
        self.state = State(job_id=secrets.token_hex(16), job=job, data=schema, banks=sorted(banks), survey=survey)
        if checkpoint and checkpoint.exists():
            saved = archive.load(checkpoint, KIND, State)
            if (saved.job, saved.data, saved.banks) != (job, schema, sorted(banks)):
                raise CounterfoilError(
                    f"{checkpoint} belongs to a job with other settings, schema or banks. Repeat those to resume it, "
                    "or delete it to start a new job, which the banks pay for anew."
                )
            self.state = saved
        elif checkpoint:
            check_output(checkpoint)

    @property
    def finished(self) -> bool:
        return self.state.round == len(self.state.job.stages)

    def run(self, ask: Ask, after_round: Callable[[], None] | None = None) -> Result:
        """`ask` sends one request to all banks, and returns the replies that came, by bank."""
        with track("Training across banks", len(self.state.job.stages)) as advance:
            advance(self.state.round)
            while not self.finished:
                self.take(ask(self.request()))
                advance(1)
                if after_round:
                    after_round()
        for bank, rounds in self.state.outvoted.items():
            log.warning(f"{bank} lay far from the others in {rounds} rounds, and was left out of those.")
        return Result(self.detector(), self.state.rejected, self.state.outvoted)

    def request(self) -> bytes:
        """The next round's request, which is the same until its replies are taken."""
        state, stage = self.state, self._stage
        request = Request(job_id=state.job_id, round=state.round, job=state.job, data=state.data, reach=self._reach)
        if stage != "offer":
            request.bins = state.survey.asked(first=stage == "ranges")
        if state.training:
            asked = state.training.asked(state.job) if stage == "training" else {"model": state.training.model}
            request = request.model_copy(update=asked)
        return request.to_bytes()

    def take(self, replies: Mapping[str, bytes]) -> None:
        """Finish the round with these replies, and save the checkpoint."""
        state, stage = self.state, self._stage
        sound = self._sound(replies)
        if stage != "offer":
            values, left_out = AGGREGATIONS[state.job.aggregation](np.array(list(sound.values()), float))
            _count(state.outvoted, np.array(list(sound))[left_out].tolist())
            self._learn(stage, values, state.job.release(stage).noise_multiplier / (~left_out).sum() ** 0.5)
        state.round += 1
        if self._checkpoint:
            archive.save(self._checkpoint, KIND, state)

    def detector(self) -> Detector:
        """The model as it stands. It is calibrated once the job is finished."""
        state, job = self.state, self.state.job
        assert state.training is not None
        members = [Classifier(FEDERATED, state.training.model.calibrated(*state.calibration))]
        scorer = Scorer(Coder(bins=state.survey.bins), Encoding(None, []), members, Vote.untested(1, 0.0))
        rule = state.rule or AlertRule(threshold=0.5, why="training is not finished")
        guarantee = Guarantee(epsilon=job.epsilon, delta=job.delta, unit=unit_of(state.data), banks=len(state.banks))
        return Detector(self._inputs, job.settings(), scorer, rule, guarantee)

    @property
    def _stage(self) -> Stage:
        return self.state.job.stages[self.state.round]

    @property
    def _reach(self) -> float:
        """An account's rows pull in different directions, so together they count for about the root of their number."""
        return max(1.0, self.state.survey.rows_a_unit**0.5 / 4) if self.state.data.roles.account else 1.0

    def _learn(self, stage: Stage, values: Array, noise_multiplier: float) -> None:
        state = self.state
        if stage == "calibration":
            state.calibration, state.rule = calibration.settle(values, noise_multiplier * self._reach, self._reach)
        elif state.training:
            state.training.learn(state.job, state.survey, values, noise_multiplier * self._reach)
        else:
            state.survey.learn(self._columns, values, noise_multiplier, first=stage == "ranges")
            if stage == "shapes":
                state.training = TRAININGS[state.job.model].start(state.job, state.survey, self._reach)

    def _sound(self, replies: Mapping[str, bytes]) -> dict[str, Array]:
        """The usable numbers of each bank. Raises if the round cannot go on."""
        state = self.state
        read = {bank: _read(replies[bank]) for bank in state.banks if bank in replies}
        refusals = [f"{bank} refused: {printable(own.refusal)}" for bank, own in read.items() if own and own.refusal]
        if refusals and len(state.banks) - len(refusals) < self._min_banks:
            raise Refused("\n".join(refusals))
        for refusal in refusals if self._stage == "offer" else ():
            log.warning(refusal)
        if len(read) - len(refusals) < self._min_banks:
            silent = ", ".join(bank for bank in state.banks if bank not in read)
            raise TooFewBanks(f"Round {state.round} has no reply from {silent}.")
        answers = {bank: self._values(own) for bank, own in read.items() if not (own and own.refusal)}
        sound = {bank: values for bank, values in answers.items() if values is not None}
        rejected = [bank for bank in answers if bank not in sound]
        if len(sound) <= len(rejected):
            raise Refused(f"The updates of {', '.join(rejected)} are not finite or misshapen, and too few are left.")
        for bank in set(rejected) - set(state.rejected):
            log.warning(f"Rejected the update of {bank} in round {state.round}: it is not finite or is misshapen.")
        _count(state.rejected, rejected)
        return sound

    def _values(self, reply: Reply | None) -> Array | None:
        state, stage = self.state, self._stage
        if reply is None or (reply.job_id, reply.round) != (state.job_id, state.round):
            return None
        if stage == "offer":
            return np.zeros(0)
        if state.training:
            size = state.training.reply_size(state.job) if stage == "training" else calibration.REPLY_SIZE
        else:
            size = CODES * len(state.survey.asked(first=stage == "ranges")) + SIZE_COUNTS
        if (values := reply.values) is None or values.dtype != float or values.shape != (size,):
            return None
        return values if (np.abs(values) < LARGEST_VALUE).all() else None


def _read(reply: bytes) -> Reply | None:
    try:
        return Reply.from_bytes(reply)
    except CounterfoilError:
        return None


def _count(tally: dict[str, int], banks: list[str]) -> None:
    tally.update({bank: tally.get(bank, 0) + 1 for bank in banks})
