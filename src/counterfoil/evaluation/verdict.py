"""From scores to pass, fail or not measured.

A check fails when the twin's gap to real data is over the limit and is also more than chance explains. The
false-alarm rate of a verdict is divided among its checks (Bonferroni).
"""

from collections.abc import Sequence

from counterfoil.evaluation.metrics import METRICS, SECTIONS
from counterfoil.evaluation.policy import Policy
from counterfoil.evaluation.results import Check, Purpose, Score, Status, Verdict, spell

TIMES_CHANCE = 3


def judge(
    purpose: Purpose, scores: dict[str, Score], policy: Policy, faults: Sequence[str] = (), doubts: Sequence[str] = ()
) -> Verdict:
    """`faults` fail the verdict whatever the scores. With `doubts` it can fail, but cannot pass."""
    keys = [
        key
        for section in SECTIONS.values()
        for key, metric in section.metrics.items()
        if key in scores and key in policy.limits and purpose in (section.purpose, *metric.also_for)
    ]
    checks = [
        _check(key, scores[key], _limit(key, scores[key], policy), policy.false_alarm_rate / len(keys)) for key in keys
    ]
    failed = [*faults, *(check.reason for check in checks if check.status == "fail")]
    if failed:
        return Verdict(status="fail", reasons=failed, checks=checks)
    skipped = [check.score for check in checks if scores[check.score].twin is None]
    remarks = [check.reason for check in checks if (scores[check.score].gap or 0) > check.limit]
    remarks += _by_cause(skipped, scores)
    if doubts or any(check.status != "pass" and not METRICS[check.score].optional for check in checks):
        return Verdict(status="not measured", reasons=[*doubts, *remarks], checks=checks)
    passed = f"None of {len(checks) - len(skipped)} checks shows a gap to real data beyond its limit and chance."
    return Verdict(status="pass", reasons=[passed, *remarks], checks=checks)


def _limit(key: str, score: Score, policy: Policy) -> float:
    """A small share of a large file is still many people, so copying may not be many times what chance gives."""
    metric, control = METRICS[key], score.holdout or score.real
    if metric.verbatim and control and policy.limits[key] == metric.limit:
        return min(policy.limits[key], TIMES_CHANCE * control.high)
    return policy.limits[key]


def _check(key: str, score: Score, limit: float, level: float) -> Check:
    status: Status = "pass"
    if score.twin is None or score.gap is None or score.p_value is None:
        return Check(score=key, status="not measured", limit=limit, reason=f"{score.title}: {score.note}.")
    value, gap, most = (spell(number, score.percent) for number in (score.twin.value, score.gap, limit))
    found = f"{score.title}: {value}" + (f" ({score.note})" if score.note else "")
    if score.gap <= limit:
        reason = f"{found}, within {most} of real data."
    elif score.p_value <= level:
        status, reason = "fail", f"{found}, a gap of {gap} to real data; the limit is {most}."
    else:
        status = "pass" if METRICS[key].excuses_chance else "not measured"
        reason = f"{found}, a gap of {gap} that chance can explain; the limit is {most}."
    return Check(score=key, status=status, limit=limit, reason=reason)


def _by_cause(keys: list[str], scores: dict[str, Score]) -> list[str]:
    titles: dict[str | None, list[str]] = {}
    for key in keys:
        titles.setdefault(scores[key].note, []).append(scores[key].title)
    return [
        f"{'; '.join(names) if len(names) <= 2 else f'{len(names)} checks'} could not be measured: {cause}."
        for cause, names in titles.items()
    ]
