"""A table as a chain of columns, each drawn given the ones before it."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.chain.conditioning import meet
from counterfoil.generators.chain.mixture import COMPONENT, fit_mixture
from counterfoil.generators.chain.planning import Planner, has_rare_class
from counterfoil.generators.chain.repeats import find_repeats
from counterfoil.generators.chain.steps import Plan, Step, add_column
from counterfoil.generators.chain.views import Rows
from counterfoil.generators.jobs import fit_all, part_of
from counterfoil.generators.settings import FitSettings
from counterfoil.parallel import in_order
from counterfoil.prepare.table import Conditions, Table
from counterfoil.progress import track
from counterfoil.store.record import Record
from counterfoil.trees.boosting import Training, folds_of

CAUTIOUS_UP_TO = 1_500  # units; from ten times as many, training is eager


class Chain(Record):
    given: list[Plan]
    steps: list[Step]

    @classmethod
    def fit(cls, table: Table, rng: np.random.Generator, settings: FitSettings) -> "Chain":
        return cls.learn(table, rng, settings.deadline)

    @classmethod
    def learn(
        cls,
        table: Table,
        rng: np.random.Generator,
        deadline: float,
        *,
        given: Sequence[str] = (),
        first: Sequence[str] = (),
        links: Sequence[Array] = (),
        eagerness: Mapping[str, float] | None = None,
        description: str = "Learning columns",
    ) -> "Chain":
        """Learn all columns but the `given` ones, starting with `first`.

        Each of `links` points from a row to an earlier one (or is -1) whose values it may repeat.
        `eagerness` (see `Training`) is by column; for the others it follows from the number of units.
        """
        label, ordinary = table.label if has_rare_class(table) else None, None
        classes = np.zeros(len(table), np.int64)
        if label:
            distinct, classes = np.unique(table.columns[label], return_inverse=True)
            ordinary = float(distinct[np.bincount(classes).argmax()])
        with track("Studying the columns") if not (given or first) else nullcontext():
            planner = Planner(table, rng)
            # Drawn first, a rare class keeps its rate and shapes every other column.
            leading = list(dict.fromkeys([*given, *([label] if label else []), *first]))
            order = list(dict.fromkeys([*leading, *planner.order([*given, *first])]))
            mixture = None if given or first else fit_mixture(table, order, classes, rng, part_of(deadline, 0.3))
            if mixture:
                planner.add(COMPONENT, mixture.components)
                order.insert(len(leading), COMPONENT)

        def planned(name: str) -> Plan:
            earlier = order[: order.index(name)]
            return Plan(name=name, bins=planner.bins(name)) if name in given else planner.plan(name, earlier)

        rows, plans, repeats = Rows(len(table)), [], {}
        for name, plan in zip(order, in_order(planned, order), strict=True):
            values = planner.table.columns[name]
            plan.ordinary = ordinary if name == label else None
            if mixture and name in mixture.guesses and not plan.baseline:
                plan.guess = mixture.guesses[name]
            if links and name not in given and not plan.orders:
                groups = rows.views[plan.inputs[0]][0].astype(np.int64)
                if found := find_repeats(values, groups, links, rng):
                    plan.link, repeats[name] = found
            add_column(rows, plan, values, repeats.get(name))
            plans.append(plan)

        folds = folds_of(table.units, rng)

        usual = float(np.clip(np.log10(len(np.unique(table.units)) / CAUTIOUS_UP_TO), 0, 1))

        def fit_step(plan: Plan, deadline: float) -> Step:
            training = Training(folds, deadline, (eagerness or {}).get(plan.name, usual))
            return Step.fit(plan, rows, training, label, links, repeats.get(plan.name))

        steps = fit_all([partial(fit_step, plan) for plan in plans[len(given) :]], deadline, description)
        return cls(given=plans[: len(given)], steps=steps)

    def draw(self, count: int, conditions: Conditions, rng: np.random.Generator) -> dict[str, Array]:
        rows = meet(self.steps, count, conditions, rng) if conditions else Rows(count)
        return self._finish(rows, (), rng)

    def draw_given(self, given: dict[str, Array], links: Sequence[Array], rng: np.random.Generator) -> dict[str, Array]:
        rows = Rows(len(next(iter(given.values()))))
        for plan in self.given:
            add_column(rows, plan, given[plan.name])
        return self._finish(rows, links, rng)

    def _finish(self, rows: Rows, links: Sequence[Array], rng: np.random.Generator) -> dict[str, Array]:
        for step in self.steps:
            if step.plan.name not in rows.values:
                step.draw(rows, links, rng)
        return rows.values
