"""Training across banks: a simulation of it, and what one bank does on its own side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from counterfoil.api.detectors import FraudDetector, load_detector, wrap_detector
from counterfoil.api.fraud_reports import Results
from counterfoil.errors import CounterfoilError
from counterfoil.federated import local
from counterfoil.federated.agreement import agreed, check_rows, draft_schema, form_of
from counterfoil.federated.bank import Bank
from counterfoil.federated.job import Job
from counterfoil.federated.simulation import Simulation
from counterfoil.federated.world import BANKS, World, deal
from counterfoil.files.atomic import check_output
from counterfoil.files.options import Options, Reading, reading_options
from counterfoil.files.place import Place
from counterfoil.files.source import Source, load, load_like
from counterfoil.fraud.detector import Detector
from counterfoil.privacy.ledger import PrivacyLedger
from counterfoil.report import federation as views
from counterfoil.report.page import write_text
from counterfoil.schema.given import match_name, suggestion
from counterfoil.schema.model import Schema

DEFAULT_BANKS = 4
DISTINCT_SHARE = 0.5  # with fewer distinct rows than this, equal rows are a coincidence


class FederationReport(Results):
    """What each bank would gain. `detector` is the federated model, trained on the rows that were not held out."""

    view = views.SIMULATION
    detector: FraudDetector


class FederatedComparison(Results):
    """A bank's own detector, the federated one and the two combined, on the bank's own test rows."""

    view = views.COMPARISON


def simulate_federation(
    data: Any,
    *,
    banks: int | None = None,
    uneven: bool = False,
    by: str | None = None,
    quick: bool = False,
    **options: Any,
) -> FederationReport:
    """Train across simulated banks in this process, and test on about 30% of each bank's accounts or rows.

    `data` is a list with one file or frame a bank, or a single one to share out among `banks`: evenly at random,
    `uneven` in size, or in the order of the column `by`. `quick` leaves out the runs that vary the job.
    `options` are the job's terms, such as `epsilon`, and roles and reading options as for `read`.
    """
    job = Job.of(**{name: options.pop(name) for name in Job.model_fields if name in options})
    given = list(data) if isinstance(data, list | tuple) else [data]
    if not 1 <= len(given) <= BANKS[1]:
        raise CounterfoilError(f"Give from 1 to {BANKS[1]} files or frames.")
    if len(given) > 1 and (uneven or by or banks not in (None, len(given))):
        raise CounterfoilError("With several files each is a bank. --banks, --uneven and --by share out a single file.")
    job.release("training")  # so that a missing extra is named before the data is read
    first = load(given[0], **options)
    frames = [first.frame, *(load_like(other, first, **reading_options(options)).frame for other in given[1:])]
    schema = draft_schema(pl.concat(frames, how="vertical_relaxed"), first.schema)
    if len(given) > 1:
        shares = dict(zip(_names(given), frames, strict=True))
    else:
        if by and not (by := match_name(asked := by, first.frame.columns)):
            raise CounterfoilError(f"There is no column '{asked}' (--by). {suggestion(asked, first.frame.columns)}")
        shares = deal(first.frame, schema, DEFAULT_BANKS if banks is None else banks, job.seed, uneven=uneven, by=by)
    for name, frame in shares.items() if options.get("schema") else ():
        try:
            check_rows(frame, schema)
        except CounterfoilError as error:
            raise CounterfoilError(f"{name}: {error}") from None
    simulation = Simulation(World.of(shares, schema, job.seed), job)
    report = FederationReport(simulation.results(quick), [*given, options.get("schema")])
    report.detector = wrap_detector(simulation.detector, form_of(schema), first.place)
    return report


def _names(given: Sequence[Any]) -> list[str]:
    names = [place.name if (place := Place.named_by(own)) else "" for own in given]
    return names if all(names) and len(set(names)) == len(names) else [f"bank {n}" for n in range(1, len(given) + 1)]


def draft_public_schema(data: Any, output: str | Path | None = None, **options: Unpack[Options]) -> Schema:
    """Names, types and roles for banks to agree on. Of the data's values it holds only the label's two."""
    if output:
        check_output(output, [data, options.get("schema")])
    source = load(data, **options)
    schema = agreed(draft_schema(source.frame, source.schema))
    if output:
        write_text(schema.model_dump_json(indent=2, exclude_none=True) + "\n", output)
    return schema


def check_schema(data: Any, schema: Schema | str | Path, **reading: Unpack[Reading]) -> list[str]:
    """Raise, naming the column, if `data` cannot be trained on under the public schema. Returns lesser doubts."""
    return _read(data, schema, reading)[1]


def open_bank(data: Any, schema: Schema | str | Path, ledger: PrivacyLedger, **reading: Unpack[Reading]) -> Bank:
    """A bank that answers a coordinator from `data`, once that has been checked against the public schema."""
    source = _read(data, schema, reading)[0]
    return Bank(source.frame, source.schema, ledger)


def _read(data: Any, schema: Schema | str | Path, reading: Reading) -> tuple[Source, list[str]]:
    source = load_like(data, agreed(schema), **reading)
    return source, check_rows(source.frame, source.schema)


def compare_federated(
    model: FraudDetector | str | Path, data: Any, test: Any, **reading: Unpack[Reading]
) -> FederatedComparison:
    """At a bank: its own detector, the federated `model`, and the two combined, on `test` rows that none has seen."""
    federated = _federated(model)
    frame, held = (_read(own, federated.inputs.data, reading)[0].frame for own in (data, test))
    rows, tested = (own.cast(pl.String).hash_rows() for own in (frame, held))
    if tested.is_in(rows.implode()).all() and rows.n_unique() > DISTINCT_SHARE * len(rows):
        raise CounterfoilError("Every test row is in the training data too. Give rows that no model was trained on.")
    return FederatedComparison(local.compare(federated, frame, held), [model, data, test])


def combine_federated(
    model: FraudDetector | str | Path,
    data: Any,
    *,
    alert_budget: float | str | None = None,
    review_cost: float | None = None,
    miss_cost: float | None = None,
    **reading: Unpack[Reading],
) -> FraudDetector:
    """At a bank: the federated `model` and a detector of the bank's own, calibrated and weighted on the bank's rows.

    It is as confidential as any detector trained on those rows, and has no privacy guarantee.
    """
    federated = _federated(model)
    source = _read(data, federated.inputs.data, reading)[0]
    alerts = {"alert_budget": alert_budget, "review_cost": review_cost, "miss_cost": miss_cost}
    combined = local.train_local(source.frame, federated, combined=True, **alerts)
    return wrap_detector(combined, form_of(source.schema, source.layout), source.place, source.frame)


def _federated(model: FraudDetector | str | Path) -> Detector:
    detector = model if isinstance(model, FraudDetector) else load_detector(Path(model).expanduser())
    if detector.guarantee_ is None:
        raise CounterfoilError("This is not a federated model. Give one from `federate train` or `simulate --save`.")
    return detector.detector_
