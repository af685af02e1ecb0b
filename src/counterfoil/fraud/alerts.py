"""When a score becomes an alert."""

from typing import Self

import numpy as np

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.fraud.metrics import Ranking
from counterfoil.fraud.settings import Settings
from counterfoil.store.record import Record


class AlertRule(Record):
    """Alert when the score, or with `by_amount` the score times the amount, is above `threshold`."""

    threshold: float
    by_amount: bool = False
    why: str

    @classmethod
    def choose(cls, settings: Settings, fraud: Array, scores: Array) -> Self:
        """From costs, else from the alert budget, else for the best F1. `scores` are calibrated and held out."""
        if settings.review_cost and settings.miss_cost:
            why = f"a review costs {settings.review_cost:g} and a missed fraud {settings.miss_cost:g}"
            return cls(threshold=settings.review_cost / settings.miss_cost, why=why)
        if settings.review_cost:
            why = f"a review costs {settings.review_cost:g} and a missed fraud its amount"
            return cls(threshold=settings.review_cost, by_amount=True, why=why)
        ranking = Ranking(fraud, scores)
        if settings.alert_budget:
            above = int(np.searchsorted(ranking.rows, settings.alert_budget * len(scores), side="right"))
            why = f"the alert budget is {settings.alert_budget * 100:g}% of rows"
        else:
            above = int(np.argmax(ranking.frauds / (ranking.rows + ranking.frauds[-1]))) + 1
            why = "that gave the best F1"
        steps = np.concatenate([[1], ranking.scores, [0]])
        return cls(threshold=float(steps[above : above + 2].mean()), why=why)

    def __call__(self, scores: Array, money: Array | None) -> Array:
        if not self.by_amount:
            return scores > self.threshold
        if money is None:
            raise CounterfoilError("A review cost needs either a miss cost or an amount column (--amount).")
        return scores * money > self.threshold

    def __str__(self) -> str:
        return f"Alert when the score{' times the amount' * self.by_amount} is over {self.threshold:.3g}: {self.why}."
