"""Retraining with scores before and after, on real rows that neither of the two compared twins learned from."""

import logging
from typing import Any

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.evaluation.results import Score
from counterfoil.evaluation.run import check_study, score
from counterfoil.evaluation.study import Sample, Study
from counterfoil.generators.methods import METHODS
from counterfoil.generators.twin import learn
from counterfoil.review.critic import with_critic
from counterfoil.review.file import ReviewFile
from counterfoil.review.lessons import Change, Lessons
from counterfoil.review.retraining import Accounts, AnyTwin, Marked, retrain
from counterfoil.schema.model import Schema
from counterfoil.stats.intervals import difference
from counterfoil.stats.split import hold_out, owners

logger = logging.getLogger(__name__)

# How far each may move when only the seed changes, signed so that positive is better.
LIKENESS = {"column_shapes": 0.01, "three_way": 0.01, "detection": -0.02, "account_detection": -0.04}
USEFULNESS = {"utility": 0.02}
FEWEST_DRAWN, MOST_DRAWN = 5_000, 50_000  # rows
HELD_OUT_SHARE, FEWEST_TO_HOLD_OUT = 0.2, 50  # accounts or rows in all
MOST_TRIAL_ROWS = 50_000


def fit_and_compare(
    frame: pl.DataFrame,
    schema: Schema,
    accounts: Accounts,
    file: ReviewFile,
    reviewed: AnyTwin,
    earlier: Lessons | None,
    holdout: pl.DataFrame | None,
    settings: dict[str, Any],
) -> tuple[AnyTwin, Lessons]:
    """`reviewed` and `earlier` are the model of the last round. The new twin learns from all of `frame`."""
    marked = Marked.read(file, frame, schema, accounts)
    for real, name in ((frame, "data"), (holdout, "holdout")):
        if real is not None and marked.are_among(real, schema):
            raise CounterfoilError(f"The {name} holds samples of the review. Give real rows only; --review adds those.")
    if holdout is not None:
        check_study(Study(frame, holdout, schema, 0))
    settings = {"method": reviewed.method} | settings
    same_data = reviewed.rows == len(frame) and reviewed.source == schema
    same_data &= bool(getattr(reviewed, "attributes", None)) == bool(accounts)
    goes_on = same_data and settings["method"].lower() == reviewed.method and METHODS[reviewed.method].is_neural
    units = 1 if schema.shape == "ledger" and not schema.roles.account else int(owners(frame, schema).max()) + 1
    on_trial = holdout is None and units >= FEWEST_TO_HOLD_OUT
    if "max_time" in settings:
        settings["max_time"] /= 3 if on_trial else 2 if holdout is not None and not same_data else 1

    logger.info("Training the reviewed model further." if goes_on else "Fitting afresh, with the review.")
    twin, lessons = retrain(frame, schema, accounts, marked, reviewed if goes_on else None, **settings)
    seed = settings.get("seed", 0)
    if holdout is not None:
        # A model of other data may have seen the holdout.
        before = with_critic(reviewed, earlier) if same_data else learn(frame, schema, accounts=accounts, **settings)
        lessons.scores = _compare(before, with_critic(twin, lessons), frame, holdout, seed)
    elif on_trial:
        logger.info("For the scores, fitting without and with the review on part of the data.")
        train, held = _trial_parts(frame, schema, units, seed)
        before = learn(train, schema, accounts=accounts, **settings)
        after = with_critic(*retrain(train, schema, accounts, marked, before if goes_on else None, **settings))
        lessons.scores = _compare(before, after, train, held, seed)
    else:
        logger.warning(f"There are no scores: holding data out needs {FEWEST_TO_HOLD_OUT} accounts or rows.")
    return twin, lessons


def _trial_parts(frame: pl.DataFrame, schema: Schema, units: int, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Large data is tried on a part of it."""
    if (share := max(MOST_TRIAL_ROWS / len(frame), 10 * FEWEST_TO_HOLD_OUT / units)) < 1:
        frame = hold_out(frame, schema, share, seed + 1)[1]
    return hold_out(frame, schema, HELD_OUT_SHARE, seed)


def _compare(before: AnyTwin, after: AnyTwin, train: pl.DataFrame, held: pl.DataFrame, seed: int) -> dict[str, Change]:
    # Likeness is to the holdout itself, so that copying the training rows earns nothing.
    unseen, learned = Study(held, None, after.source, seed), Study(train, held, after.source, seed)
    rows = min(max(len(train), FEWEST_DRAWN), MOST_DRAWN)
    accounts = max(learned.real.owners * rows // len(train), 1) if after.source.roles.account else 1
    size = {"num_accounts": accounts} if unseen.is_ledger else {"num_rows": rows}

    def scores(twin: AnyTwin) -> dict[str, Score]:
        frame = twin.sample(seed=seed, **size)
        return score(Sample(unseen, frame, "twin"), LIKENESS) | score(Sample(learned, frame, "twin"), USEFULNESS)

    old, new, changes = scores(before), scores(after), {}
    for key, slack in (LIKENESS | USEFULNESS).items():
        if key in old and key in new and (was := old[key].twin) and (now := new[key].twin):
            gain = difference(now, was) if slack > 0 else difference(was, now)
            worse = gain.high < 0 and gain.value < -abs(slack)
            changes[key] = Change(title=old[key].title, before=was.value, after=now.value, worse=worse)
    return changes
