"""Making accounts start with the transaction that a user gave."""

from dataclasses import replace

import numpy as np

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.sequence.fields import AMOUNT, CLOCK, ENTRY, OPENS, STEP, Fields, Rows
from counterfoil.generators.sequence.outline import Outline, Transactions
from counterfoil.prepare.bins import NumberBins
from counterfoil.prepare.book import Drawn, First
from counterfoil.prepare.table import SECONDS_A_DAY
from counterfoil.prepare.where import among

PER_BIN = 1e-6  # the weight of a bin falls by this for each that lies between it and the given number
MOST_BINS_APART = 4


class Opening:
    """`weights` steer the network's first row to what is given, and what is left open to values that suit it."""

    def __init__(self, first: First, fields: Fields, outline: Outline) -> None:
        self.first, catalog = first, outline.catalog
        fits = np.full(len(catalog.sign), True) if first.sign is None else catalog.sign == first.sign
        fits &= (catalog.sign != 0) | (not first.size)
        weights, self.details = dict[int, Array](), dict[str, Array]()
        for name, values in first.allowed.items():
            if name in catalog.columns:
                fits &= among(catalog.columns[name], values)
            elif name in (field.name for field in fields.fields):
                place = fields.place_of(name)
                weights[place] = 1.0 * among(np.arange(len(fields.fields[place].words)), values)
            elif outline.details and name in (step.plan.name for step in outline.details.steps):
                self.details[name] = values[0]
            else:
                raise CounterfoilError(f"--first cannot set {name!r}, which belongs to the account. See --where.")
        self.bins, self.entry = (
            fields.entries.model_copy(update={"weights": fields.entries.weights * fits}),
            fields.place_of(ENTRY),
        )
        weights[self.entry] = np.bincount(self.bins.of_codes(), fields.entries.share(np.arange(len(fits))) * fits)
        if first.size:
            weights[fields.place_of(AMOUNT)] = _near(fields.sizes, first.size)
        if first.timed and first.moment is not None and fields.clock:
            weights[fields.place_of(CLOCK)] = _near(fields.clock, first.moment % SECONDS_A_DAY)
        # An earlier field must leave the later ones a way to be what is given.
        for place, field in reversed(list(enumerate(fields.fields))):
            if place in weights:
                chance = field.rates @ weights[place]
                if not chance.any():
                    raise CounterfoilError("The model knows no transaction that has all the values in --first.")
                if field.parent is not None:
                    weights[field.parent] = weights.get(field.parent, 1) * chance / chance.max()
        self.weights = weights

    def entries(self, rows: Rows, rng: np.random.Generator) -> Array:
        """The entry of each account's first row."""
        return self.bins.draw(rows.codes[rows.codes[:, STEP] == OPENS, self.entry], rng)

    def at_its_time(self, made: Transactions) -> Transactions:
        if not self.first.timed or self.first.moment is None:
            return made
        opens = np.diff(made.account, prepend=-1) != 0
        return replace(made, time=np.where(opens, self.first.moment, made.time.clip(self.first.moment)))

    def finish(self, drawn: Drawn) -> Drawn:
        opens = np.diff(drawn.account, prepend=-1) != 0
        rows = drawn.rows | {name: np.where(opens, value, drawn.rows[name]) for name, value in self.details.items()}
        opening = drawn.opening if self.first.balance is None else self.first.balance - drawn.amount[opens]
        return replace(drawn, rows=rows, opening=opening)


def _near(bins: NumberBins, value: float) -> Array:
    return PER_BIN ** np.abs(np.arange(len(bins)) - bins.index(np.array(float(value)))).clip(max=MOST_BINS_APART)
