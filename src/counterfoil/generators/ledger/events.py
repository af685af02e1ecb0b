"""The models of one event: whether and when it happens, its label, its kind, its party and its size."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.jobs import fit_all
from counterfoil.generators.ledger import features
from counterfoil.generators.ledger import memory as mem
from counterfoil.generators.ledger.amounts import Changes, FreshSizes
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.ledger.catalog import GROUP, IDENTITY, Catalog, Picker, with_passed_over
from counterfoil.generators.ledger.replay import Replay
from counterfoil.generators.ledger.timing import Timing
from counterfoil.store.record import Record
from counterfoil.trees.boosting import Training, enough_of
from counterfoil.trees.conditional import Conditional, Given


class Events(Record):
    fresh: FreshSizes  # of free rows
    timing: Timing
    picker: Picker | None
    changes: Changes
    choice: Conditional
    group: Conditional
    stays: Conditional
    first: FreshSizes  # of a series' first payment
    label: Conditional
    happens: Conditional

    @classmethod
    def fit(
        cls,
        seen: Replay,
        habits: int,
        days: Days,
        catalog: Catalog,
        decimals: int,
        training: Training,
        rng: np.random.Generator,
    ) -> "Events":
        """`training` is by event. The label is the last feature of those that have it, and marks the rare rows.

        `habits` counts the first features of a profile, which were measured on the account's rows.
        """
        training = training.take(seen.kept)
        history, typical = seen.history, seen.sampled | seen.flagged  # typical of the rows with the same label
        account, size, due = history.account, np.abs(history.amount), history.cadence > 0
        sized = history.happens & (size > 0) & typical
        free, running = np.flatnonzero(~due & typical), np.flatnonzero(due & seen.begun & seen.sampled)
        new = free[seen.choice[free] == mem.NEW]
        use, picked = with_passed_over(account[new], seen.group[new], history.entry[new], rng)

        def on(rows: Array, deadline: float, contexts: list[int], rare: int | None = None) -> Training:
            return replace(training.take(rows), deadline=deadline, contexts=contexts, rare=rare)

        def sizes(model: type[FreshSizes | Changes], which: Array, rare: int | None, deadline: float) -> Record:
            rows = np.flatnonzero(sized & which)
            rows = rows[enough_of(seen.flagged[rows])]
            return model.fit(
                size[rows], seen.payments.take(rows), account[rows], decimals, on(rows, deadline, [], rare)
            )

        def picker(deadline: float) -> Picker | None:
            rows, rare = new[use], len(seen.choices) - 1
            known = account[rows], seen.choices[:, rows], on(rows, deadline, [], rare)
            return Picker.fit(catalog, catalog.group, picked, *known) if len(rows) else None

        def decision(
            outcome: Array, given: Given, rows: Array, contexts: list[int], rare: int | None, deadline: float
        ) -> Conditional:
            return Conditional.fit(outcome[rows], given.take(rows), on(rows, deadline, contexts, rare))

        def timing(deadline: float) -> Timing:
            in_episode = (seen.waiting[mem.IN_EPISODE] > 0) & (seen.share is not None)
            waits = seen.waits._replace(left=seen.waits.left * (seen.sampled | in_episode))
            own = replace(training, deadline=deadline, rare=mem.IN_EPISODE)
            return Timing.fit(seen.found, waits, seen.waiting, days, own)

        stays = catalog.sections[seen.group] == features.section_before(seen.labelled, catalog)
        choices, groups = (
            features.given_choices(seen.choices, seen.options),
            features.given_groups(seen.labelled, stays, catalog),
        )
        dues = features.given_dues(seen.payments)
        before = [mem.FREE_GROUP_BEFORE, mem.GROUP_BEFORE]
        jobs: dict[str, Callable[[float], Record | None]] = {
            "fresh": partial(sizes, FreshSizes, ~due, len(seen.payments.features) - 1),
            "timing": timing,
            "picker": picker,
            "changes": partial(sizes, Changes, due & seen.begun, None),
            "choice": partial(decision, seen.choice, choices, free, [0], len(seen.choices) - 1),
            "group": partial(decision, seen.group, groups, free, before, len(groups.features) - 1),
            "stays": partial(decision, stays, Given(seen.labelled), free, before, len(seen.labelled) - 1),
            "first": partial(sizes, FreshSizes, due & ~seen.begun, None),
            "label": lambda deadline: _fit_label(seen, habits, replace(training, deadline=deadline)),
            "happens": partial(decision, history.happens, dues, running, [GROUP, IDENTITY], None),
        }
        models = fit_all(list(jobs.values()), training.deadline, "Learning transactions")
        return cls.model_validate(dict(zip(jobs, models, strict=True)))


def _fit_label(seen: Replay, habits: int, training: Training) -> Conditional:
    """With every onset but only a share of the ordinary rows, the odds of an onset are too high by that share."""
    history, state = seen.history, seen.labelled[:-1].copy()
    # Habits and the usual balance include frauds still to come. Trees that read them there start too many in a twin.
    state[mem.ACCOUNT_FEATURES : mem.ACCOUNT_FEATURES + habits] = state[features.AGAINST_USUAL_BALANCE] = 0
    given = features.given_labels(state, history.cadence)
    share = seen.share if len(np.unique(history.label)) == 2 else None
    extra = (seen.flagged | (given.features[features.RUN] > 0)) & (share is not None)
    rows = np.flatnonzero(history.happens & (seen.sampled | extra))
    # Trees that knew the few real onsets by heart would start too few episodes in new accounts.
    cautious = replace(training.take(rows), contexts=[features.SITUATION], rare=features.RUN, eagerness=0)
    model = Conditional.fit(history.label[rows], given.take(rows), cautious)
    if share is None:
        return model
    flag_is_higher = history.label[seen.flagged].max() == history.label.max()
    return model.leaning(np.log(share) * (1 if flag_is_higher else -1))
