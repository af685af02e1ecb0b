"""One link of the chain: what a column depends on, and its model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.chain.mixture import Guess
from counterfoil.generators.chain.views import Bins, Rows, view
from counterfoil.generators.columns.number import Known, NumberModel
from counterfoil.prepare.bins import NumberBins
from counterfoil.prepare.table import Order
from counterfoil.store.record import Record
from counterfoil.trees.boosting import Training
from counterfoil.trees.conditional import Conditional, Given


class Baseline(Record):
    """An earlier column that a number lies so close to that only the distance is modelled."""

    column: str
    bins: NumberBins  # of the distance


class Plan(Record):
    """The earlier columns that a column is drawn from, and the part that each plays."""

    name: str
    bins: Bins
    inputs: list[str] = []  # the most related first
    anchors: list[str] = []
    copies: list[str] = []
    orders: list[Order] = []
    baseline: Baseline | None = None
    guess: Guess | None = None
    ordinary: float | None = None  # in a label with a rare class, the commonest value
    link: int | None = None  # the kind of earlier row whose value it tends to repeat

    def known(self, rows: Rows) -> tuple[Known, Array | float]:
        """What the number model is given, and the origin of its values."""
        assert isinstance(self.bins, NumberBins)
        features, (low, high) = rows.features(self.inputs), self._bounds(rows, self.bins)
        anchors, copies = ([rows.values[name] for name in names] for names in (self.anchors, self.copies))
        if self.baseline:
            origin = rows.values[self.baseline.column]
            return Known(
                features, (), (), *(None if bound is None else bound - origin for bound in (low, high))
            ), origin
        if self.guess:
            centre, spread = self.guess.of(rows.values)
            anchors = [centre, centre - spread, centre + spread]
            own = [
                self.bins.index(anchors[2]) - self.bins.index(anchors[1]),
                16 * np.log2(1 + 8 * self.guess.strayed(rows.values)),
            ]
            features = np.vstack([features, np.clip(own, 0, 255).astype(np.uint8)])
        return Known(features, anchors, copies, low, high), 0.0

    def view(self, values: Array, rows: Rows) -> list[Array]:
        features = view(values, self.bins)
        if self.ordinary is not None:
            features.insert(0, (values != self.ordinary).astype(np.uint8))
        if self.baseline:
            features += view(values - rows.values[self.baseline.column], self.baseline.bins)
        return features

    def _bounds(self, rows: Rows, bins: NumberBins) -> tuple[Array | None, Array | None]:
        lows, highs = [], []
        for order in self.orders:
            margin = bins.grid.values(np.array(order.strict / 2))
            if order.greater == self.name:
                lows.append(rows.values[order.lesser] + margin)
            else:
                highs.append(rows.values[order.greater] - margin)
        if self.baseline and not bins.grid.calendar:  # the distance knows nothing of the column's own range
            lows.append(np.full(rows.count, bins.grid.values(bins.low[0])))
            highs.append(np.full(rows.count, bins.grid.values(bins.high[-1])))
        return np.fmax.reduce(lows) if lows else None, np.fmin.reduce(highs) if highs else None


class Step(Record):
    plan: Plan
    model: Conditional | NumberModel
    repeat: Conditional | None = None

    @classmethod
    def fit(
        cls,
        plan: Plan,
        rows: Rows,
        training: Training,
        label: str | None,
        links: Sequence[Array],
        repeats: Array | None,
    ) -> "Step":
        """`label` is a column with a rare class. `repeats` marks the rows that are put down to their linked row."""
        firsts = np.cumsum([0, *(len(rows.views[name]) for name in plan.inputs)])
        rare = int(firsts[plan.inputs.index(label)]) if label in plan.inputs else None
        training, repeat = replace(training, contexts=firsts[:-1][:2].tolist(), rare=rare), None
        if plan.link is not None and repeats is not None:
            linked = np.flatnonzero(links[plan.link] >= 0)
            repeat = Conditional.fit(
                repeats[linked], Given(rows.features(plan.inputs)[:, linked]), training.take(linked)
            )
            rows, training = rows.take(np.flatnonzero(~repeats)), training.take(~repeats)
        values = rows.values[plan.name]
        if not isinstance(plan.bins, NumberBins):
            codes = Conditional.fit(plan.bins.index(values), Given(rows.features(plan.inputs)), training)
            return cls(plan=plan, model=codes, repeat=repeat)
        known, origin = plan.known(rows)
        bins = plan.baseline.bins if plan.baseline else plan.bins
        return cls(plan=plan, model=NumberModel.fit(values - origin, known, bins, training), repeat=repeat)

    def draw(self, rows: Rows, links: Sequence[Array], rng: np.random.Generator) -> None:
        plan = self.plan
        if isinstance(self.model, NumberModel):
            assert isinstance(plan.bins, NumberBins)
            known, origin = plan.known(rows)
            values = self.model.draw(known, rng)
            values = plan.bins.grid.snap(values + origin) if plan.baseline else values
        else:
            assert not isinstance(plan.bins, NumberBins)
            values = plan.bins.draw(self.model.draw(Given(rows.features(plan.inputs)), rng), rng)
        repeats = None
        if self.repeat and plan.link is not None:
            repeats = (self.repeat.draw(Given(rows.features(plan.inputs)), rng) == 1) & (links[plan.link] >= 0)
            values = values[origins(np.where(repeats, links[plan.link], np.arange(rows.count)))]
        add_column(rows, plan, values, repeats)

    def chance_of(self, values: Array, rows: Rows) -> Array:
        plan = self.plan
        if isinstance(self.model, NumberModel):
            known, origin = plan.known(rows)
            return self.model.chance_of(values - origin, known)
        assert not isinstance(plan.bins, NumberBins)
        return self.model.chance_of(plan.bins.index(values), Given(rows.features(plan.inputs))) * plan.bins.share(
            values
        )


def add_column(rows: Rows, plan: Plan, values: Array, repeats: Array | None = None) -> None:
    rows.views[plan.name] = plan.view(values, rows) + ([] if repeats is None else [repeats.astype(np.uint8)])
    rows.values[plan.name] = values
    if plan.guess:
        rows.values |= plan.guess.note(values, rows.values)


def origins(pointers: Array) -> Array:
    """Follow each chain of pointers to the row that points at itself."""
    while not ((further := pointers[pointers]) == pointers).all():
        pointers = further
    return pointers
