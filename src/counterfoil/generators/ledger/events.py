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
from counterfoil.generators.ledger.history import History
from counterfoil.generators.ledger.replay import Replay
from counterfoil.generators.ledger.timing import Timing
from counterfoil.store.record import Record
from counterfoil.trees.boosting import Training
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
        history: History,
        seen: Replay,
        days: Days,
        catalog: Catalog,
        decimals: int,
        training: Training,
        rng: np.random.Generator,
    ) -> "Events":
        """`training` is by event. The label is the last feature of those that have it, and marks the rare rows."""
        account, size, due = history.account, np.abs(history.amount), history.cadence > 0
        sized = history.happens & (size > 0)
        free, running, real = (np.flatnonzero(rows) for rows in (~due, due & seen.begun, history.happens))
        new = free[seen.choice[free] == mem.NEW]
        use, picked = with_passed_over(account[new], seen.group[new], history.entry[new], rng)

        def on(rows: Array, deadline: float, contexts: list[int], rare: int | None = None) -> Training:
            return replace(training.take(rows), deadline=deadline, contexts=contexts, rare=rare)

        def sizes(model: type[FreshSizes | Changes], which: Array, rare: int | None, deadline: float) -> Record:
            rows = np.flatnonzero(sized & which)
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

        def label(deadline: float) -> Conditional:
            # Trees that knew the few real onsets by heart would start too few episodes in new accounts.
            cautious = replace(on(real, deadline, [0], 1), eagerness=0)
            return Conditional.fit(history.label[real], labels.take(real), cautious)

        stays = catalog.sections[seen.group] == features.section_before(seen.labelled, catalog)
        choices, groups = (
            features.given_choices(seen.choices, seen.options),
            features.given_groups(seen.labelled, stays, catalog),
        )
        labels, dues = features.given_labels(seen.labelled[:-1], history.cadence), features.given_dues(seen.payments)
        before = [mem.FREE_GROUP_BEFORE, mem.GROUP_BEFORE]
        jobs: dict[str, Callable[[float], Record | None]] = {
            "fresh": partial(sizes, FreshSizes, ~due, len(seen.payments.features) - 1),
            "timing": lambda deadline: Timing.fit(
                seen.found, seen.waits, seen.waiting, days, replace(training, deadline=deadline, rare=mem.IN_EPISODE)
            ),
            "picker": picker,
            "changes": partial(sizes, Changes, due & seen.begun, None),
            "choice": partial(decision, seen.choice, choices, free, [0], len(seen.choices) - 1),
            "group": partial(decision, seen.group, groups, free, before, len(groups.features) - 1),
            "stays": partial(decision, stays, Given(seen.labelled), free, before, len(seen.labelled) - 1),
            "first": partial(sizes, FreshSizes, due & ~seen.begun, None),
            "label": label,
            "happens": partial(decision, history.happens, dues, running, [GROUP, IDENTITY], None),
        }
        models = fit_all(list(jobs.values()), training.deadline, "Learning transactions")
        return cls.model_validate(dict(zip(jobs, models, strict=True)))
