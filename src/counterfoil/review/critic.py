"""Drawing without the flaws that a review found. A method's draws are checked and mended before the twin sees them."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.ledger_twin import LedgerTwin
from counterfoil.generators.table_twin import TableTwin
from counterfoil.prepare.book import Drawn, Window, balances
from counterfoil.prepare.preparation import Preparation
from counterfoil.prepare.scramble import scramble
from counterfoil.prepare.table import SECONDS_A_DAY, Conditions
from counterfoil.review.features import pair_keys
from counterfoil.review.lessons import Flaw, Lessons
from counterfoil.review.rows import AMOUNT, Rows, of_ledger, of_table

TRIES = 6  # to mend a row; each looks three times as far for its donor
DAY_STEPS = (1, -1, 2, -2, 3, -3)
FEWEST_DRAWN = 512  # rows, so that a small sample has donors
MOST_REDRAWS = 20
MOST_REMOVALS = 3  # leaving a row out can give the next one the flaw

AnyTwin = TypeVar("AnyTwin", bound=TableTwin | LedgerTwin)


def with_critic(twin: AnyTwin, lessons: Lessons | None) -> AnyTwin:
    """A twin to draw from, and not to save."""
    if not lessons or not lessons.flaws:
        return twin
    critic = _LedgerCritic if isinstance(twin, LedgerTwin) else _TableCritic
    return twin.model_copy(update={"model": critic(twin, lessons)})  # type: ignore[return-value]


@dataclass(frozen=True)
class _Critic:
    twin: Any
    lessons: Lessons

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # unpickling asks for these before there is a twin
            raise AttributeError(name)
        return getattr(self.twin.model, name)


class _TableCritic(_Critic):
    def draw(self, count: int, conditions: Conditions, rng: np.random.Generator) -> dict[str, Array]:
        parts, missing = [], count
        for redraw in range(MOST_REDRAWS):
            columns = self.twin.model.draw(max(min(missing * 2**redraw, count), FEWEST_DRAWN), conditions, rng)
            for flaw in self.lessons.flaws:
                columns = self._mended(columns, flaw, rng) if flaw.remedy == "field" else columns
            good = np.flatnonzero(~_flawed(of_table(columns, self.twin.preparation), self.lessons.flaws))[:missing]
            parts.append({name: values[good] for name, values in columns.items()})
            if not (missing := missing - len(good)):
                return {name: np.concatenate([part[name] for part in parts]) for name in columns}
        raise CounterfoilError("Nearly all such rows have a flaw that the review rejected. Ask for something else.")

    def _mended(self, columns: dict[str, Array], flaw: Flaw, rng: np.random.Generator) -> dict[str, Array]:
        preparation = self.twin.preparation
        rows = of_table(columns, preparation)
        wrong = flaw.found_in(rows)
        donors = _Donors(rows, wrong, flaw, rng)
        for attempt in range(TRIES):
            if not len(places := np.flatnonzero(wrong)):
                break
            columns = columns | _copied(columns, flaw.columns, places, donors.of(places, attempt))
            mended = of_table({name: values[places] for name, values in columns.items()}, preparation)
            wrong[places] = flaw.found_in(mended) | _breaks_rules(mended, preparation)
        return columns


class _LedgerCritic(_Critic):
    """One wrong row does not condemn an account: drawing it again for that would leave only the quiet ones."""

    def draw(self, accounts: int, window: Window, rng: np.random.Generator, **given: Any) -> Drawn:
        drawn = original = self.twin.model.draw(accounts, window, rng, **given)
        flaws, first_is_given = self.lessons.flaws, "first" in given
        if window.end - window.start != self.twin.end - self.twin.start:
            flaws = [flaw for flaw in flaws if all(test.feature.kind != "rows" for test in flaw.conditions)]
        if not len(drawn.account) or not flaws:
            return drawn
        for flaw in flaws:
            if flaw.remedy in ("field", "time"):
                drawn = self._mended(drawn, flaw, first_is_given, rng)
        for _ in range(MOST_REMOVALS):
            wrong = self._wrong(drawn, [flaw for flaw in flaws if flaw.remedy != "sample"], first_is_given)
            if not wrong.any():
                break
            drawn = _taken(drawn, ~wrong)
        condemned = np.zeros(len(drawn.opening), bool)
        condemned[drawn.account[self._wrong(drawn, flaws, first_is_given)]] = True
        if self.twin.source.roles.balance:
            condemned |= crosses_zero(drawn) & ~crosses_zero(original)
        return drawn.of_accounts(np.flatnonzero(~condemned))

    def _rows(self, drawn: Drawn) -> Rows:
        return of_ledger(drawn, self.twin.preparation, self.twin.form.decimals, self.lessons.written_amount)

    def _wrong(self, drawn: Drawn, flaws: list[Flaw], first_is_given: bool) -> Array:
        if not len(drawn.account):
            return np.zeros(0, bool)
        wrong = _flawed(self._rows(drawn), flaws)
        return wrong & (np.diff(drawn.account, prepend=-1) == 0) if first_is_given else wrong

    def _mended(self, drawn: Drawn, flaw: Flaw, first_is_given: bool, rng: np.random.Generator) -> Drawn:
        wrong, time = self._wrong(drawn, [flaw], first_is_given), str(self.twin.source.roles.time)
        donors, sign = _Donors(self._rows(drawn), wrong, flaw, rng), np.sign(drawn.amount)
        for attempt in range(TRIES):
            if not len(places := np.flatnonzero(wrong)):
                break
            columns, chosen = drawn.rows | {AMOUNT: drawn.amount}, donors.of(places, attempt)
            if flaw.remedy == "time":
                changes = {time: _moved(columns[time], places, chosen, DAY_STEPS[attempt], flaw)}
            else:
                changes = _copied(columns, flaw.columns, places, np.where(sign[chosen] == sign[places], chosen, places))
            rows = self._rows(_with(drawn, changes))
            mended = wrong & ~flaw.found_in(rows) & ~_breaks_rules(rows, self.twin.preparation)
            drawn = _with(drawn, {name: np.where(mended, values, columns[name]) for name, values in changes.items()})
            wrong &= ~mended
        return _taken(drawn, np.lexsort((drawn.rows[time], drawn.account))) if flaw.remedy == "time" else drawn


class _Donors:
    """Sound rows, sorted so that each flawed row finds alike ones beside it."""

    def __init__(self, rows: Rows, wrong: Array, flaw: Flaw, rng: np.random.Generator) -> None:
        order = np.lexsort([rows.owner, *(feature.of(rows) for feature in reversed(flaw.like))])
        self.sound = order[~wrong[order]]
        self.place = np.empty(len(rows), np.int64)
        self.place[order] = np.cumsum(~wrong[order])
        # An account's rows with the same wrong value get the same donor, so that a series stays one.
        self.chance = scramble(pair_keys(rows.owner, rows.columns[flaw.columns[0]]), int(rng.integers(2**62)))

    def of(self, places: Array, attempt: int) -> Array:
        if not len(self.sound):
            return places
        reach = 2 * 3**attempt
        steps = scramble(self.chance[places], attempt) % (2 * reach) - reach
        return self.sound[(self.place[places] + steps).clip(0, len(self.sound) - 1)]


def crosses_zero(drawn: Drawn) -> Array:
    """For each account, whether it is sometimes in credit and sometimes in debt."""
    balance, count = balances(drawn.account, drawn.amount, drawn.opening), len(drawn.opening)
    return (np.bincount(drawn.account, balance < 0, count) > 0) & (np.bincount(drawn.account, balance > 0, count) > 0)


def _flawed(rows: Rows, flaws: list[Flaw]) -> Array:
    return np.any([np.zeros(len(rows), bool), *(flaw.found_in(rows) for flaw in flaws)], axis=0)


def _breaks_rules(rows: Rows, preparation: Preparation) -> Array:
    orders = [order for order in preparation.orders if {order.lesser, order.greater} <= rows.columns.keys()]
    broken = preparation.model_copy(update={"orders": orders}).broken(rows.columns)
    return np.any([np.zeros(len(rows), bool), *broken], axis=0)


def _copied(columns: dict[str, Array], names: list[str], places: Array, donors: Array) -> dict[str, Array]:
    copies = {name: columns[name].copy() for name in names}
    for values in copies.values():
        values[places] = values[donors]
    return copies


def _moved(times: Array, places: Array, donors: Array, days: int, flaw: Flaw) -> Array:
    """With the donor's time of day or weekday where that is wrong, or else some days off, but within the sample."""
    (day, clock), kinds = np.divmod(times, SECONDS_A_DAY), {each.feature.kind for each in flaw.conditions}
    if "hour" in kinds:
        clock[places] = clock[donors]
    else:
        step = (day[donors] - day[places] + 3) % 7 - 3 if "weekday" in kinds else days
        day[places] = (day[places] + step).clip(day.min(), day.max())
    return day * SECONDS_A_DAY + clock


def _with(drawn: Drawn, changes: dict[str, Array]) -> Drawn:
    columns = drawn.rows | changes
    return replace(drawn, amount=columns.pop(AMOUNT, drawn.amount), rows=columns)


def _taken(drawn: Drawn, rows: Array) -> Drawn:
    columns = {name: values[rows] for name, values in drawn.rows.items()}
    return replace(drawn, rows=columns, account=drawn.account[rows], amount=drawn.amount[rows])
