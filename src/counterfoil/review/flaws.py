"""From marks to flaws: what to look at, how to say what was found, and what to do about it."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.generators.columns.association import coarse, mutual_information
from counterfoil.prepare.book import Book
from counterfoil.prepare.numbers import is_public
from counterfoil.prepare.preparation import Preparation
from counterfoil.prepare.rarity import FEWEST, reach, round_significant
from counterfoil.prepare.table import Codes, Grid, Table
from counterfoil.review.encoding import Shown
from counterfoil.review.features import Feature, Kind, pair_keys
from counterfoil.review.lessons import Flaw
from counterfoil.review.rows import AMOUNT, BALANCE, Rows, of_prepared
from counterfoil.review.search import NOWHERE, Candidate, Evidence, Rule, find_rules
from counterfoil.review.wording import describe

logger = logging.getLogger(__name__)

STUDIED_ROWS = 20_000
MOST_BLAMED, MOST_COLUMNS, MOST_RELATED, MOST_ALIKE = 8, 60, 12, 3
FEW_VALUES = 64  # a number column with no more is also looked at as categories
FURTHER_FETCHED = 1.5  # nats; of two rules that fit alike, the one on plain values is likelier what was meant
MOST_REAL_SHARE = 0.5
OF_ONE_FIELD = ("size", "zeros", "weekday", "day", "hour", "relative")


class Yardstick:
    """The real data, which says what is usual."""

    def __init__(self, data: Table | Book, preparation: Preparation, shown: dict[str, Shown]) -> None:
        self.preparation, self.shown, self.real = preparation, shown, of_prepared(data, preparation)
        self.book = data if isinstance(data, Book) else None

    def flaws(self, seen: Rows, evidence: Evidence) -> list[Flaw]:
        if not len(evidence.sample):
            return []
        found = [self._flaw(*each) for each in find_rules(evidence, list(self._candidates(seen, evidence)))]
        for flaw in found:
            if flaw.real_share > MOST_REAL_SHARE:
                logger.warning(f"Rejected, but not avoided, since most real rows are like that: {flaw.text}.")
        return [flaw for flaw in found if flaw.real_share <= MOST_REAL_SHARE]

    def _flaw(self, rule: Rule, explained: Evidence) -> Flaw:
        conditions = sorted(
            (condition for _, condition, _ in rule.parts), key=lambda each: each.feature.kind != "value"
        )
        flaw = Flaw(
            conditions=conditions,
            text=" and ".join(describe(condition, self.shown) for condition in conditions),
            rejected=len(np.unique(explained.sample)),
            accepted=int(np.count_nonzero(explained.counts(rule.flawed[None])[0, explained.accepted])),
            real_share=0,
        )
        flaw.real_share = round(float(flaw.found_in(self.real).mean()), 2)
        blamed = [name for name, _ in Counter(filter(None, explained.column)).most_common(1)]
        if self.book and (explained.row == NOWHERE).all():  # nobody said that a whole row should go
            blamed += [each.feature.column for each in conditions if each.feature.kind in OF_ONE_FIELD]
        self._choose_remedy(flaw, next(iter(blamed), None))
        return flaw

    def _choose_remedy(self, flaw: Flaw, blamed: str | None) -> None:
        kinds = {condition.feature.kind for condition in flaw.conditions}
        columns = self._drawn_for(blamed) if blamed else []
        if book := self.book:
            of_accounts = {BALANCE, *book.accounts.columns}
            read = {name for each in flaw.conditions for name in (each.feature.column, each.feature.other) if name}
            if "rows" in kinds or read <= of_accounts or of_accounts & {*columns}:
                return
            if "gap" in kinds or not columns:
                flaw.remedy = "row"
                return
        if not columns:
            return
        flaw.remedy, flaw.columns = "time" if book and book.time in columns else "field", columns
        # A donor that agrees in the rule's other columns has a value that suits them.
        context = [name for each in flaw.conditions for name in (each.feature.column, each.feature.other) if name]
        context += [*book.kinds, *filter(None, [book.party])] if book else self._related(str(blamed))[:MOST_ALIKE]
        moving = {*columns, blamed, *(each.child for each in self.preparation.lookups if each.parent in columns)}
        flaw.like = [Feature(kind="value", column=name) for name in dict.fromkeys(context) if name not in moving]
        flaw.like.sort(key=lambda feature: not self._is_discrete(feature.column))
        if "zeros" in kinds:  # only its ending is wrong
            flaw.like.append(Feature(kind="value", column=str(blamed)))

    def _drawn_for(self, name: str) -> list[str]:
        """The drawn columns that a column is worked out from."""
        if self.book and self.book.written_amount and name == self.book.written_amount[0]:
            return [AMOUNT]
        parents = [each.parent for each in self.preparation.lookups if each.child == name]
        parents += [part for each in self.preparation.sums if each.total == name for part in (each.first, each.second)]
        return [drawn for parent in parents for drawn in self._drawn_for(parent)] or [name]

    def _candidates(self, seen: Rows, evidence: Evidence) -> Iterator[Candidate]:
        pointed = Counter(filter(None, evidence.column))
        blamed = [name for name, count in pointed.most_common(MOST_BLAMED) if count > 1]
        if self.book:  # what anyone reads in a statement
            blamed = list(dict.fromkeys([*blamed, *(name for name in (AMOUNT, self.book.time) if name in self.shown)]))
        ranked = zip(*(self._related(name) for name in blamed), strict=True) if blamed else [tuple(self.shown)]
        names = list(dict.fromkeys([*blamed, *(name for rank in ranked for name in rank)]))[:MOST_COLUMNS]
        for name in names:
            naming = float(np.log(min(len(names), (pointed.total() + 1) / max(pointed[name], 1e-9))))
            own = list(self._own_features(name))
            for feature in own:
                yield self._candidate(feature, seen, naming + np.log(len(own)))
            joint = list(self._joint_features(name)) if name in blamed else []
            for feature in joint:
                yield self._candidate(feature, seen, naming + np.log(len(joint)) + FURTHER_FETCHED)

    def _candidate(self, feature: Feature, seen: Rows, cost: float) -> Candidate:
        found, vocabulary = feature.of(seen), self.shown[feature.column].vocabulary
        if feature.kind == "value" and vocabulary:
            private = np.flatnonzero(~vocabulary.public)
            return Candidate(
                feature, found, cost, "", np.flatnonzero(vocabulary.public), private if len(private) else None
            )
        if feature.kind in ("value", "size"):
            real = feature.of(self.real)
            return Candidate(feature, found, cost, values=np.unique(real[is_public(real, self.real.owner)]))
        values: dict[Kind, list[int]] = {"blank": [0, 1], "weekday": [*range(7)], "ratio": [1], "change": [1]}
        tests = {"blank": "", "share": "<"}.get(feature.kind, "<>")
        return Candidate(feature, found, cost, tests, np.array(values.get(feature.kind, [])))

    def _own_features(self, name: str) -> Iterator[Feature]:
        column, kinds = self.shown[name], list[Kind](["value"])
        if self.book and name == self.book.time:
            kinds = ["gap", "rows"]  # a sample may be of any period
        if not column.vocabulary and np.isnan(self.real.columns[name]).any():
            kinds.append("blank")
        if column.is_date:
            kinds += ["weekday", "day", *(["hour"] if column.codec and column.codec.kind == "timestamp" else [])]  # type: ignore[list-item]
        elif not column.vocabulary and (column.codec is None or column.codec.grid.decimals <= 2):
            kinds.append("zeros")
        if name == AMOUNT:
            kinds += ["size", "change"]
        return (Feature(kind=kind, column=name) for kind in kinds)

    def _joint_features(self, name: str) -> Iterator[Feature]:
        column, series = self.shown[name], [*self.book.kinds, self.book.party] if self.book else []
        for other in dict.fromkeys([*self._related(name)[:MOST_RELATED], *filter(None, series)]):
            beside = self.shown[other]
            if other == name or (column.is_date != beside.is_date and other not in series):
                continue
            if not column.vocabulary and not beside.vocabulary:
                yield Feature(kind="difference", column=name, other=other)
                if not column.is_date:
                    yield Feature(kind="ratio", column=name, other=other)
            if self._is_discrete(other) and self._is_discrete(name):
                yield from self._shares(name, other)
            if self._is_discrete(other) and not column.vocabulary and not column.is_date:
                yield from self._usual_sizes(name, other)
            if self.book and other in series and name in (AMOUNT, self.book.time):
                yield Feature(kind="change" if name == AMOUNT else "gap", column=name, other=other)

    def _shares(self, name: str, other: str) -> Iterator[Feature]:
        given = self.real.columns[other]
        keys, first, pairs, counts = np.unique(
            pair_keys(given, self.real.columns[name]), return_index=True, return_inverse=True, return_counts=True
        )
        groups = np.unique(given, return_inverse=True)[1]
        if (public := reach(pairs, self.real.owner, len(keys)) >= FEWEST).any():
            shares = round_significant(counts / np.bincount(groups)[groups[first]], 2)
            yield Feature(kind="share", column=name, other=other, keys=keys[public], values=shares[public])

    def _usual_sizes(self, name: str, other: str) -> Iterator[Feature]:
        real = self.real
        columns = {"size": np.abs(real.columns[name]), "group": real.columns[other], "owner": real.owner}
        groups = pl.DataFrame(columns, nan_to_null=True).drop_nulls().group_by("group")
        usual = groups.agg(pl.median("size"), pl.n_unique("owner")).sort("group")
        if len(usual := usual.filter(pl.col("owner") >= 2 * FEWEST, pl.col("size") > 0)):
            keys, sizes = usual["group"].to_numpy(), round_significant(usual["size"].to_numpy(), 2)
            yield Feature(kind="relative", column=name, other=other, keys=keys, values=sizes)

    def _is_discrete(self, name: str) -> bool:
        column = self.shown[name]
        return bool(column.vocabulary) or (not column.is_date and len(np.unique(self._studied[name])) <= FEW_VALUES)

    def _related(self, name: str) -> list[str]:
        """The other columns, those that say most about this one first."""
        own, others = self._levels[name], [other for other in self.shown if other != name]
        return sorted(others, key=lambda other: -mutual_information([own, self._levels[other]])[0, 1])

    @cached_property
    def _studied(self) -> dict[str, Array]:
        return {name: self.real.columns[name][:: len(self.real) // STUDIED_ROWS + 1] for name in self.shown}

    @cached_property
    def _levels(self) -> dict[str, Array]:
        return {
            name: coarse(self._studied[name], Codes(size=len(column.vocabulary)) if column.vocabulary else Grid())
            for name, column in self.shown.items()
        }
