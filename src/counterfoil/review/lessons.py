"""What a model keeps of a review: rules and counts, and none of the samples."""

from typing import Literal

import numpy as np

from counterfoil.arrays import Array
from counterfoil.review.features import Feature
from counterfoil.review.rows import Rows
from counterfoil.store.record import Record


class Condition(Record):
    feature: Feature
    test: Literal["in", "not in", "<", ">"]
    values: list[float]  # one, for "<" and ">"

    def holds(self, rows: Rows) -> Array:
        return self.holds_for(self.feature.of(rows))

    def holds_for(self, found: Array) -> Array:
        if self.test in ("in", "not in"):
            return np.isin(found, self.values, invert=self.test == "not in") & ~np.isnan(found)
        return found < self.values[0] if self.test == "<" else found > self.values[0]


class Flaw(Record):
    """Rows that meet all the conditions are what reviewers rejected."""

    conditions: list[Condition]
    text: str
    rejected: int  # samples that it explains
    accepted: int  # samples that have it and passed
    real_share: float  # of the real rows
    # "field": `columns` are drawn again, from rows that are alike in `like`. "time": the row moves to a day near by.
    # "row": it is left out of its statement. Where that fails, and for "sample", the row or account is drawn again.
    remedy: Literal["field", "time", "row", "sample"] = "sample"
    columns: list[str] = []
    like: list[Feature] = []

    def found_in(self, rows: Rows) -> Array:
        return np.all([condition.holds(rows) for condition in self.conditions], axis=0)


class Round(Record):
    """The marks on the samples of one model."""

    number: int
    samples: int
    accepted: int
    rejected: int

    @property
    def acceptance(self) -> float | None:
        return self.accepted / marked if (marked := self.accepted + self.rejected) else None


class Change(Record):
    """A score against real rows that neither model learned from."""

    title: str
    before: float
    after: float
    worse: bool  # by more than chance explains


class Lessons(Record):
    review_id: str
    file_name: str  # so that the next round finds the review
    rounds: list[Round]
    added: int  # accepted samples that were trained on
    flaws: list[Flaw]
    scores: dict[str, Change] = {}
    written_amount: tuple[str, int] | None = None
