"""A bank's side of a job. All that leaves it is what `Bank.step` returns."""

import hashlib
import logging
import threading

import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.federated import boosting, calibration, network, survey
from counterfoil.federated.agreement import classes_of, public_inputs, unit_of
from counterfoil.federated.holdings import Holdings
from counterfoil.federated.job import Stage
from counterfoil.federated.messages import Reply, Request
from counterfoil.federated.wire import MOST_REFUSAL
from counterfoil.fraud.bins import BLANK, MOST_CODES, Bins
from counterfoil.privacy.accounting import check_budget
from counterfoil.privacy.ledger import OverBudget, PrivacyLedger
from counterfoil.schema.model import Schema

log = logging.getLogger(__name__)

MODELS = {"network": network, "trees": boosting}
FAILED = "The bank could not answer. Its own log says why."


class _Refusal(CounterfoilError):
    """Its text depends on no customer's data, so it may leave the bank."""


class Bank:
    """`frame` is typed by `schema`, the bank's own copy of the public one. The only limit is `ledger`'s budget."""

    def __init__(self, frame: pl.DataFrame, schema: Schema, ledger: PrivacyLedger) -> None:
        classes_of(schema)
        self.frame, self.schema, self.ledger = frame, schema, ledger
        self._holdings: dict[str | None, Holdings] = {}
        self._lock = threading.Lock()

    def step(self, request: bytes) -> bytes:
        """Answer one round. It never raises: a refusal is a reply too, and an error's own text stays in the log."""
        job_id, round = "", 0
        try:
            with self._lock:
                asked = _read(request)
                job_id, round = asked.job_id, asked.round
                return self._answer(asked)
        except (_Refusal, OverBudget) as refusal:
            log.warning(f"Refused: {refusal}")
            return Reply(job_id=job_id, round=round, refusal=str(refusal)[:MOST_REFUSAL]).to_bytes()
        except Exception as error:
            log.error(f"Could not answer round {round}: {error}")
            return Reply(job_id=job_id, round=round, refusal=FAILED).to_bytes()

    def _answer(self, request: Request) -> bytes:
        job, stage = request.job, request.job.stages[request.round]
        if difference := _difference(self.schema, request.data):
            raise _Refusal(f"The job's schema differs from the bank's in {difference}.")
        terms = hashlib.sha256((job.model_dump_json() + self.schema.model_dump_json()).encode()).hexdigest()
        cost = job.epsilon, job.delta, unit_of(self.schema)
        self.ledger.check(*cost, job=request.job_id, terms=terms)
        holdings = self._holdings_for(request)
        job.release("training")  # a job that cannot be calibrated is refused before it is paid for
        if stage == "offer":
            return Reply(job_id=request.job_id, round=request.round).to_bytes()
        _check_request(request, stage, holdings.features.schema)
        self.ledger.spend(f"federated {job.model}", *cost, job=request.job_id, terms=terms)

        def make() -> bytes:
            values = measure(holdings, request, stage, job.release(stage).noise_multiplier)
            return Reply(job_id=request.job_id, round=request.round, values=values).to_bytes()

        return self.ledger.release(request.job_id, request.round, make)

    def _holdings_for(self, request: Request) -> Holdings:
        if (delay := request.job.label_delay) not in self._holdings:
            self._holdings = {delay: Holdings.of(self.frame, public_inputs(self.schema, request.job.settings()))}
        return self._holdings[delay]


def measure(holdings: Holdings, request: Request, stage: Stage, noise_multiplier: float) -> Array:
    """The noisy numbers of one round."""
    if stage == "training":
        return MODELS[request.job.model].answer(holdings, request, noise_multiplier)
    if stage == "calibration":
        return calibration.answer(holdings, request, noise_multiplier)
    return survey.counts(holdings, request.bins, noise_multiplier)


def _read(data: bytes) -> Request:
    try:
        request = Request.from_bytes(data)
        check_budget(request.job.epsilon, request.job.delta)
        request.job.settings()
    except CounterfoilError as error:
        raise _Refusal(str(error)) from error
    if request.round >= len(request.job.stages):
        raise _Refusal("The job has no such round, so it was not paid for.")
    return request


def _difference(own: Schema, other: Schema) -> str | None:
    if own == other:
        return None
    mine, theirs = ({column.name: column for column in schema.columns} for schema in (own, other))
    names = [name for name in mine | theirs if mine.get(name) != theirs.get(name)]
    return f"column {names[0]!r}" if names else "its roles or the order of its columns"


def _check_request(request: Request, stage: Stage, features: pl.Schema) -> None:
    """All is checked before a row is read, since a failure that depended on the rows would be a release."""
    try:
        if len(request.bins) > len(features) or not all(_fits(own, features[own.name]) for own in request.bins):
            raise ValueError("bins that do not fit")
        has_model = request.model and request.model.columns == len(request.bins) > 0
        if stage in ("training", "calibration") and not has_model:
            raise ValueError("a model that does not fit")
        if stage == "training":
            MODELS[request.job.model].check(request)
    except (KeyError, TypeError, ValueError) as error:
        raise _Refusal("The request is misshapen, or has numbers that are out of range.") from error


def _fits(bins: Bins, feature: pl.DataType) -> bool:
    if bins.size > MOST_CODES + 1 or bins.blank != BLANK:
        return False
    if (edges := bins.edges) is None:
        listed = bins.categories or []
        return not feature.is_float() and len(set(listed)) == len(listed) and bins.other in (0, len(listed))
    # NumPy's search among edges that are out of order may let one row's value change the next row's code.
    return feature.is_float() and edges.ndim == 1 and edges.dtype == float and bool((edges[:-1] <= edges[1:]).all())
