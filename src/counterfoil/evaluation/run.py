"""Running every metric on every twin, and judging the results."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from counterfoil import progress
from counterfoil.errors import CounterfoilError
from counterfoil.evaluation import exhibits
from counterfoil.evaluation.columns import compared
from counterfoil.evaluation.copies import holdout_overlap
from counterfoil.evaluation.detection import holdout_detection
from counterfoil.evaluation.discrepancy import combined
from counterfoil.evaluation.metrics import BEHAVIOUR, METRICS, SECTIONS
from counterfoil.evaluation.policy import Policy
from counterfoil.evaluation.results import File, Purpose, Score, TwinResult, Unmeasured, Verdict
from counterfoil.evaluation.study import Sample, Study
from counterfoil.evaluation.verdict import judge
from counterfoil.parallel import in_order
from counterfoil.prepare.rarity import FEWEST
from counterfoil.schema.given import listed

MOST_COLUMNS = 1000
OVERLAP, UNLIKE = 0.02, 0.15  # gaps at which a holdout repeats the real data, or differs from it
CERTAIN = 1e-4


class Twin(NamedTuple):
    sample: Sample
    file: File
    unjudged: list[str]  # ignored columns that the file holds all the same


def check_study(study: Study) -> None:
    """Refuse data on which no honest score can be given."""
    count = len(compared(study))
    if not count:
        raise CounterfoilError("Every column is an identifier, so there is nothing to score.")
    if count > MOST_COLUMNS:
        raise CounterfoilError(f"There are {count:,} columns, and {MOST_COLUMNS:,} can be scored. Use --ignore.")
    if study.holdout and _beyond(overlap := holdout_overlap(study.holdout), OVERLAP):
        raise CounterfoilError(
            f"{overlap.gap:.0%} of the holdout's rows are also in the real data, beyond chance. "
            "Give only the rows that the generator learned from as the real data, and others as the holdout."
        )


def _beyond(score: Score | None, gap: float) -> bool:
    return score is not None and (score.gap or 0) > gap and (score.p_value or 0) < CERTAIN


def measure(twin: Sample, key: str) -> Score | None:
    metric = METRICS[key]
    try:
        found = metric.measure(twin)
    except Unmeasured as cause:
        found = Score(note=str(cause))
    if found is None:
        return None
    found = found.model_copy(update={name: getattr(metric, name) for name in ("title", "meaning", "percent")})
    if twin.study.holdout is None:  # then any control was the real data's own rows
        found.real, found.holdout = found.real or found.holdout, None
    return found


def score(twin: Sample, keys: Iterable[str] = METRICS) -> dict[str, Score]:
    """The scores that apply to this data."""
    wanted, scores = [key for key in keys if twin.ledger or key not in BEHAVIOUR], {}
    with progress.track("Scoring", len(wanted)) as advance:
        for key, found in zip(wanted, in_order(partial(measure, twin), wanted), strict=True):
            advance(1)
            if found:
                scores[key] = found
    return scores


def holdout_doubts(study: Study, policy: Policy) -> list[str]:
    """Why the holdout cannot clear a twin."""
    holdout = study.holdout
    if holdout is None:
        return []
    if holdout.owners < policy.min_holdout:
        return [f"The holdout has {holdout.owners} {study.people}, and privacy needs {policy.min_holdout} to pass."]
    if _beyond(measure(holdout, "detection"), UNLIKE) and _beyond(holdout_detection(holdout), UNLIKE):
        return [
            "Trees tell the holdout from the real data, so it is not a random part of the same data. A twin may then "
            f"look closer to the real data without copying it. Hold out {study.people} at random."
        ]
    return []


def judged(
    twins: dict[str, Twin], policy: Policy, treatment: Sequence[exhibits.Treatment]
) -> tuple[list[TwinResult], list[str]]:
    """Each twin's result, and notes that concern them all."""
    scores = [score(twin.sample) for twin in twins.values()]
    study = next(iter(twins.values())).sample.study
    doubts, faults = holdout_doubts(study, policy), []
    if study.real.owners < FEWEST:
        faults.append(f"The real data has fewer than {FEWEST} {study.people}, so any twin shows those people's habits.")
    results = []
    for (name, twin), own in zip(twins.items(), scores, strict=True):
        verdicts = _verdicts(twin, own, policy, faults, doubts)
        by_section = {key: {k: own[k] for k in section.metrics if k in own} for key, section in SECTIONS.items()}
        results.append(
            TwinResult(
                name=name,
                file=twin.file,
                verdicts=verdicts,
                scores={key: section for key, section in by_section.items() if section},
                columns=exhibits.column_reports(twin.sample, treatment),
                samples=exhibits.samples(twin.sample) if verdicts["sharing"].status == "pass" else [],
            )
        )
    _rank(results, policy)
    return results, faults + doubts


def _verdicts(
    twin: Twin, scores: dict[str, Score], policy: Policy, faults: list[str], doubts: list[str]
) -> dict[Purpose, Verdict]:
    if not faults and twin.sample.owners < FEWEST:
        faults = [f"The twin has fewer than {FEWEST} {twin.sample.study.people}, too few to clear."]
    sharing = judge("sharing", scores, policy, faults, doubts)
    if twin.unjudged:
        sharing.reasons.insert(0, f"Ignored, so not checked: {listed(twin.unjudged)}. Remove before sharing.")
    return {
        "testing": judge("testing", scores, policy),
        "training": judge("training", scores, policy),
        "sharing": sharing,
    }


def _rank(results: list[TwinResult], policy: Policy) -> None:
    fidelity = [result.scores["fidelity"] for result in results]
    if len(results) > 1 and all("correlation_difference" in scores for scores in fidelity):
        mmds, correlations = ([scores[key] for scores in fidelity] for key in ("mmd", "correlation_difference"))
        for scores, found in zip(fidelity, combined(mmds, correlations, policy.mmd_weight), strict=True):
            found.title, found.meaning = "Combined score", "The last two, scaled across the twins. Best: 0, worst: 1."
            scores["combined"] = found
