"""What a review came to, in lines for the terminal."""

import logging

from counterfoil.review.lessons import Flaw, Lessons, Round
from counterfoil.stats.intervals import wilson

logger = logging.getLogger(__name__)

COMMON_IN_REAL = 0.02


def acceptance(found: Round) -> str:
    marked = found.accepted + found.rejected
    line = f"Round {found.number}: {marked:,} of {found.samples:,} samples marked"
    share = wilson(found.accepted, marked)
    return f"{line}, {share.value:.0%} authentic ({share.low:.0%} to {share.high:.0%})." if marked else f"{line}."


def tell(lessons: Lessons) -> None:
    for found in lessons.rounds:
        logger.info(acceptance(found))
    accepted, rejected = (sum(getattr(each, side) for each in lessons.rounds) for side in ("accepted", "rejected"))
    logger.info(f"Added {lessons.added:,} of {accepted:,} accepted samples to the real data.")
    for flaw in lessons.flaws:
        logger.log(logging.WARNING if flaw.real_share >= COMMON_IN_REAL else logging.INFO, _avoided(flaw))
    if rejected and not lessons.flaws:
        logger.warning(
            f"The {rejected:,} rejected samples show nothing that can be avoided yet. "
            "Mark more, and point at the field that is wrong."
        )
    for change in lessons.scores.values():
        line = f"Holdout, {change.title}: {change.before:.3f} before, {change.after:.3f} after"
        if change.worse:
            logger.warning(f"{line}, which is worse by more than chance.")
        else:
            logger.info(f"{line}.")


def _avoided(flaw: Flaw) -> str:
    line = f"Avoided: {flaw.text} ({flaw.rejected:,} rejected, {flaw.accepted:,} accepted)."
    if flaw.real_share < COMMON_IN_REAL:
        return line
    return f"{line} That is also so in {flaw.real_share:.0%} of the real rows."
