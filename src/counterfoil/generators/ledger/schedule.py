"""The model of recurring series: month by month some end and others begin, each with a party, a cadence and a day."""

from dataclasses import replace

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.chain.model import Chain
from counterfoil.generators.columns.texture import weekday
from counterfoil.generators.ledger.cadence import CADENCES, MONTH, MOST_OFFSET, RULES, day_at
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.ledger.catalog import GROUP, IDENTITY, Catalog, Picker
from counterfoil.generators.ledger.months import CALENDAR_FEATURES, Months
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.generators.ledger.standing import NEVER, Dues, Standing, in_months
from counterfoil.prepare.rarity import FEWEST, reach
from counterfoil.prepare.table import Codes, Table
from counterfoil.store.record import Record, Stored
from counterfoil.trees.boosting import Training
from counterfoil.trees.conditional import Conditional, Given

TERMS = {"cadence": len(CADENCES), "rule": RULES, "day": MONTH, "weekday": 7}
MOST_OWN_SORTS = 24
MOST_IN_A_MONTH = 200
MOST_QUESTIONS = 4_000_000
TRIES = 3

Examples = tuple[Array, Array, Array]  # outcomes, accounts and features


class Schedule(Record):
    sorts: Stored  # of each entry: a popular payee is a sort of its own, the others go by their group
    begins: Conditional
    ends: Conditional
    picker: Picker
    terms: Chain
    offset: Conditional

    @classmethod
    def fit(
        cls,
        standing: Standing,
        paid: tuple[Dues, Array],
        accounts: Accounts,
        sampled: Array,
        days: Days,
        catalog: Catalog,
        shift_days: bool,
        training: Training,
        rng: np.random.Generator,
    ) -> "Schedule":
        """`paid` has the due dates that were met, and by how many days each was late. `training` is by account."""
        (dues, lateness), learned = paid, _affordable(standing, accounts, sampled, catalog, rng)
        series = learned[standing.account]
        own = series[dues.series]
        dues, lateness = Dues((np.cumsum(series) - 1)[dues.series[own]], dues.day[own]), lateness[own]
        sorts = _sorts(standing := standing.take(series), catalog)
        months = Months(replace(accounts, recurs=learned), days, sorts.max() + 1)
        beginnings, endings, at_start = _replay(standing, sorts[standing.entry], months, catalog)

        def learn(outcome: Array, owner: Array, features: Array, contexts: list[int]) -> Conditional:
            return Conditional.fit(outcome, Given(features), replace(training.take(owner), contexts=contexts))

        return cls(
            sorts=sorts,
            begins=learn(*beginnings, contexts=[0]),
            ends=learn(*endings, contexts=[GROUP, IDENTITY]),
            picker=Picker.fit(
                catalog, sorts, standing.entry, standing.account, at_start, training.take(standing.account)
            ),
            terms=_fit_terms(standing, at_start, catalog, shift_days, training, rng),
            offset=learn(
                lateness + MOST_OFFSET,
                standing.account[dues.series],
                _when_due(standing, dues, days, catalog),
                contexts=[0],
            ),
        )

    def draw(self, accounts: Accounts, days: Days, catalog: Catalog, rng: np.random.Generator) -> tuple[Standing, Dues]:
        months = Months(accounts, days, self.sorts.max() + 1)
        series = dict.fromkeys(("account", "entry", "begins", "ends", *TERMS), np.zeros(0, np.int64))
        while len(months.open_accounts()):
            alive = np.flatnonzero((series["ends"] == NEVER) & (months.room(series["account"]) >= 0))
            owner, entry = series["account"][alive], series["entry"][alive]
            features = months.ending(owner, catalog.traits[:, entry], series["cadence"][alive], series["begins"][alive])
            ends = self.ends.draw(Given(features), rng) == 1
            series["ends"][alive[ends]] = months.month
            months.end(owner[ends], self.sorts[entry[ends]])
            if new := self._begin(months, catalog, rng):
                series = {name: np.concatenate([values, new[name]]) for name, values in series.items()}
            months.advance()

        month_begins = months.first[series["account"]] + MONTH * series["begins"]
        position = month_begins + (series.pop("day") - month_begins) % MONTH
        on_weekday = day_at(position) + (series.pop("weekday") - weekday(day_at(position))) % 7
        standing = Standing(position=np.where(CADENCES[series["cadence"], 0], position, on_weekday), **series)
        dues = standing.dues(standing.count_dues(accounts, days), days)
        day = dues.day + self.offset.draw(Given(_when_due(standing, dues, days, catalog)), rng) - MOST_OFFSET
        owner = standing.account[dues.series]
        within = (day >= accounts.opened[owner]) & (day <= accounts.closed[owner])
        return standing, Dues(dues.series[within], day[within])

    def _begin(self, months: Months, catalog: Catalog, rng: np.random.Generator) -> dict[str, Array]:
        """This month's new series."""
        begun = []
        for sort in range(len(months.active)):
            waiting = months.open_accounts()
            for _ in range(MOST_IN_A_MONTH):
                features = months.beginning(waiting, sort)
                if not (begins := self.begins.draw(Given(features), rng) == 1).any():
                    break
                months.begin(waiting := waiting[begins], sort)
                begun.append((waiting, np.full(len(waiting), sort), features[:, begins]))
        if not begun:
            return {}
        owner, sorts, features = _joined(begun)
        entry = self.picker.draw(sorts, features, rng)
        terms = self.terms.draw_given(_known_of(entry, features, catalog), (), rng)
        for _ in range(TRIES):  # in an account's last, short month, the day must still come
            if len(late := np.flatnonzero((terms["day"] - months.first[owner]) % MONTH > months.room(owner))):
                again = self.terms.draw_given(_known_of(entry[late], features[:, late], catalog), (), rng)
                for name in TERMS:
                    terms[name][late] = again[name]
        return terms | {
            "account": owner,
            "entry": entry,
            "begins": np.full(len(owner), months.month),
            "ends": np.full(len(owner), NEVER),
        }


def _affordable(
    standing: Standing, accounts: Accounts, sampled: Array, catalog: Catalog, rng: np.random.Generator
) -> Array:
    """The accounts whose series are learned. Each month of each is a question for every sort."""
    learned = accounts.recurs & sampled
    months = (accounts.closed - accounts.opened)[learned] // MONTH + 1
    share = MOST_QUESTIONS / (months.sum() * (_sorts(standing, catalog).max() + 1))
    return learned if share >= 1 else learned & (rng.random(len(learned)) < share)


def _sorts(standing: Standing, catalog: Catalog) -> Array:
    """-1 for an entry that no series has."""
    users = reach(standing.entry, standing.account, len(catalog.sign))
    popular = (users >= FEWEST) & (np.argsort(np.argsort(-users, kind="stable")) < MOST_OWN_SORTS)
    key = np.where(popular, catalog.groups + np.arange(len(users)), catalog.group)
    _, codes, counts = np.unique(key[standing.entry], return_inverse=True, return_counts=True)
    sorts = np.full(len(users), -1)
    sorts[standing.entry] = np.argsort(np.argsort(-counts, kind="stable"))[codes]
    return sorts


def _replay(standing: Standing, sort_of: Array, months: Months, catalog: Catalog) -> tuple[Examples, Examples, Array]:
    """The questions that `draw` would have asked of real accounts, and each series' features when it began."""
    beginnings, endings = [], []
    at_start = np.zeros((len(months.beginning(sort_of[:0], 0)), len(sort_of)), np.uint8)
    while len(months.open_accounts()):
        running = (standing.begins < months.month) & (months.month <= standing.ends)
        alive = np.flatnonzero(running & (months.room(standing.account) >= 0))
        owner, ends = standing.account[alive], standing.ends[alive] == months.month
        traits = catalog.traits[:, standing.entry[alive]]
        endings.append((ends, owner, months.ending(owner, traits, standing.cadence[alive], standing.begins[alive])))
        months.end(owner[ends], sort_of[alive[ends]])
        for sort in range(len(months.active)):
            waiting, new = months.open_accounts(), np.flatnonzero((standing.begins == months.month) & (sort_of == sort))
            while len(waiting):
                owners, first = np.unique(standing.account[new], return_index=True)
                features, begins = months.beginning(waiting, sort), np.isin(waiting, owners)
                at_start[:, new[first]] = features[:, begins]
                beginnings.append((begins, waiting, features))
                months.begin(owners, sort)
                waiting, new = owners, np.delete(new, first)
        months.advance()
    return _joined(beginnings), _joined(endings), at_start


def _joined(parts: list[Examples]) -> Examples:
    first, second, features = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    return first, second, features


def _when_due(standing: Standing, dues: Dues, days: Days, catalog: Catalog) -> Array:
    rule = standing.rule[dues.series]
    own = np.array([7 * rule + weekday(dues.day + days.start), rule], np.uint8)
    return np.vstack([own, catalog.traits[:, standing.entry[dues.series]]])


def _known_of(entry: Array, features: Array, catalog: Catalog) -> dict[str, Array]:
    known = [catalog.traits[IDENTITY, entry], catalog.traits[GROUP, entry], *features[CALENDAR_FEATURES]]
    return {str(place): values.astype(np.int64) for place, values in enumerate(known)}


def _fit_terms(
    standing: Standing,
    features: Array,
    catalog: Catalog,
    shift_days: bool,
    training: Training,
    rng: np.random.Generator,
) -> Chain:
    day = in_months(standing.cadence, standing.position) % MONTH
    day_of_week = np.where(CADENCES[standing.cadence, 0], 0, weekday(standing.position))
    if shift_days:
        shift = rng.integers(1, 5, len(day))
        day = np.where(day + shift < 28, day + shift, day.clip(max=27) - shift)
        day_of_week = np.where(day_of_week < 5, (day_of_week + shift) % 5, 11 - day_of_week)
    known = _known_of(standing.entry, features, catalog)
    columns = known | dict(zip(TERMS, (standing.cadence, standing.rule, day, day_of_week), strict=True))
    table = Table(columns, {name: Codes(size=TERMS.get(name, 256)) for name in columns}, standing.account)
    eagerness, description = dict.fromkeys(TERMS, training.eagerness), "Learning recurring payments"
    return Chain.learn(
        table,
        rng,
        training.deadline,
        given=list(known),
        first=list(TERMS),
        eagerness=eagerness,
        description=description,
    )
