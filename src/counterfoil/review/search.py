"""Finding the few short rules that tell rejected samples from accepted ones.

A rule is kept if it makes the marks likelier by more than it costs to state, so careless marks teach nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln

from counterfoil.arrays import Array
from counterfoil.prepare.rarity import round_significant
from counterfoil.review.features import Feature
from counterfoil.review.lessons import Condition

NOWHERE = -1  # the row of a complaint about a whole statement
MOST_CONDITIONS, MOST_RULES, BEAM = 4, 20, 8
MOST_CUTS, MOST_LISTED = 24, 8
FEWEST_EXPLAINED = 3  # samples
LEAST_REJECTED = 0.4  # of the samples that have the flaw
LEAST_EVIDENCE = 2.0  # log odds
LIKING = 0.3  # the prior weight of each field; under 1, since a reviewer has favourites
NOTICED = 4, 1  # the beta prior of the chance that a reviewer rejects a sample with a flaw


@dataclass(frozen=True)
class Evidence:
    """Marked samples, and the complaints about the rejected ones: each has a sample, a row and a prepared column."""

    owner: Array  # the sample of each row, ascending
    accepted: Array  # by sample
    sample: Array
    row: Array
    column: list[str | None]
    width: int  # how many columns there are to point at

    @cached_property
    def first_complaints(self) -> Array:
        return np.flatnonzero(np.diff(self.sample, prepend=-1))

    @cached_property
    def fields(self) -> Array:
        """One-hot: what each rejected sample's first complaint points at."""
        codes = np.unique([self.column[place] or "" for place in self.first_complaints], return_inverse=True)[1]
        return np.eye(codes.max() + 1)[codes]

    def about(self, kept: Array) -> "Evidence":
        columns = [self.column[place] for place in np.flatnonzero(kept)]
        return replace(self, sample=self.sample[kept], row=self.row[kept], column=columns)

    def explained_by(self, flawed: Array, columns: set[str]) -> Array:
        """For each complaint, and for each row of `flawed` (rules, rows)."""
        in_sample = self.counts(flawed)[:, self.sample] > 0
        return np.where(self.row == NOWHERE, in_sample, flawed[:, self.row]) & self.concerns(columns)

    def concerns(self, columns: set[str]) -> Array:
        return np.array([column is None or column in columns for column in self.column], bool)

    def counts(self, flawed: Array) -> Array:
        if len(self.owner) == len(self.accepted):
            return flawed
        return np.add.reduceat(flawed, np.flatnonzero(np.diff(self.owner, prepend=-1)), axis=1, dtype=np.int32)


@dataclass(frozen=True)
class Candidate:
    """A feature, with its value in every marked row."""

    feature: Feature
    found: Array
    cost: float  # of naming it, in nats
    tests: str = "<>"
    values: Array | None = None  # those that it may be said to equal
    group: Array | None = None  # values that count only all together

    @property
    def columns(self) -> set[str]:
        return {self.feature.column, self.feature.other or self.feature.column}


Part = tuple[Candidate, Condition, float]  # with its cost


@dataclass(frozen=True)
class Rule:
    parts: tuple[Part, ...]
    flawed: Array
    score: float = 0.0

    @property
    def columns(self) -> set[str]:
        return {name for candidate, _, _ in self.parts for name in candidate.columns}


def find_rules(evidence: Evidence, candidates: list[Candidate]) -> Iterator[tuple[Rule, Evidence]]:
    """The best rule with the complaints that it explains, then the best for the others, and so on."""
    for _ in range(MOST_RULES):
        if len(np.unique(evidence.sample)) < FEWEST_EXPLAINED or not (rule := _best_rule(evidence, candidates)):
            return
        explained = evidence.explained_by(rule.flawed[None], rule.columns)[0]
        yield rule, evidence.about(explained)
        evidence = evidence.about(~explained)


def _best_rule(evidence: Evidence, candidates: list[Candidate]) -> Rule | None:
    beam, found = [_rule_of((), evidence)], list[Rule]()
    for length in range(1, MOST_CONDITIONS + 1):
        longer = [rule for parent in beam for each in candidates if (rule := _extended(parent, each, evidence))]
        distinct = {rule.flawed.tobytes(): rule for rule in sorted(longer, key=lambda rule: rule.score)}
        beam = sorted(distinct.values(), key=lambda rule: -rule.score)[:BEAM]
        found += [variant for rule in beam for variant in _variants(rule, evidence)]
        if not beam or (length > 1 and len(max(found, key=lambda rule: rule.score).parts) < length):
            break
    best = max(
        (rule for rule in found if _is_often_rejected(rule, evidence)), key=lambda rule: rule.score, default=None
    )
    return best if best and best.score > LEAST_EVIDENCE else None


def _is_often_rejected(rule: Rule, evidence: Evidence) -> bool:
    return bool(np.mean(~evidence.accepted[evidence.counts(rule.flawed[None])[0] > 0]) >= LEAST_REJECTED)


def _rule_of(parts: Sequence[Part], evidence: Evidence) -> Rule:
    holding = [condition.holds_for(candidate.found) for candidate, condition, _ in parts]
    return Rule(tuple(parts), np.all([np.ones(len(evidence.owner), bool), *holding], axis=0))


def _variants(rule: Rule, evidence: Evidence) -> Iterator[Rule]:
    """The rule with each condition chosen again now that the others are known, also with one of those left out."""
    yield rule
    for size in range(max(len(rule.parts) - 1, 1), len(rule.parts) + 1):
        for parts in combinations(rule.parts, size):
            for _ in parts:
                if again := _extended(_rule_of(parts[1:], evidence), parts[0][0], evidence):
                    yield again
                parts = again.parts if again else (*parts[1:], parts[0])


def _extended(parent: Rule, candidate: Candidate, evidence: Evidence) -> Rule | None:
    """The parent with the best condition on this candidate."""
    columns, rows = parent.columns | candidate.columns, np.flatnonzero(parent.flawed)
    concerned, found = evidence.concerns(columns), candidate.found[rows]
    suspects = np.where(
        np.isin(evidence.owner, evidence.sample[concerned & (evidence.row == NOWHERE)]), evidence.owner, -1
    )
    pointed = evidence.row[concerned & (evidence.row != NOWHERE)]
    suspects[pointed] = evidence.owner[pointed]
    suspects = suspects[rows]
    if (suspects >= 0).sum() < FEWEST_EXPLAINED or not (choices := list(_conditions(candidate, found, suspects))):
        return None
    flawed = np.zeros((len(choices), len(evidence.owner)), bool)
    flawed[:, rows] = [condition.holds_for(found) for condition, _ in choices]
    costs = candidate.cost + np.array([cost for _, cost in choices])
    scores = _gains(evidence, flawed, columns) - costs - sum(cost for _, _, cost in parent.parts)
    best = int(np.argmax(np.where(flawed.sum(axis=1) < len(rows), scores, -np.inf)))
    if scores[best] == -np.inf or flawed[best].sum() == len(rows):
        return None
    return Rule((*parent.parts, (candidate, choices[best][0], costs[best])), flawed[best], scores[best])


def _gains(evidence: Evidence, flawed: Array, columns: set[str]) -> Array:
    """How much likelier each rule makes the marks, in nats: which samples were rejected, for which field and row.

    A reviewer notices the flaw or not. Samples in which none is noticed are rejected at some rate, for any field.
    """
    counts, explained = evidence.counts(flawed), evidence.explained_by(flawed, columns)
    firsts, accepted = evidence.first_complaints, evidence.accepted.sum()
    hit = np.logical_or.reduceat(explained, firsts, axis=1)
    hits, passed = hit.sum(axis=1), (counts[:, evidence.accepted] > 0).sum(axis=1)
    missed = passed + (counts[:, evidence.sample[firsts]] > 0).sum(axis=1) - hits
    noticed = betaln(hits + NOTICED[0], missed + NOTICED[1]) - betaln(*NOTICED)
    others = betaln(len(firsts) - hits + 1, accepted + 1) - betaln(len(firsts) + 1, accepted + 1)

    blamed, everything, choices = hit @ evidence.fields, evidence.fields.sum(axis=0), evidence.width + 1
    fields = _chance_of(blamed, len(columns) + 1) + _chance_of(everything - blamed, choices)
    aim = np.maximum.reduceat(_aim(evidence, flawed, counts) * explained, firsts, axis=1).sum(axis=1)
    gains = noticed + others + fields - _chance_of(everything, choices) + aim
    return np.where(hits >= FEWEST_EXPLAINED, gains, -np.inf)


def _aim(evidence: Evidence, flawed: Array, counts: Array) -> Array | float:
    """The gain on which row is pointed at: as often as not the first flawed one, and otherwise any."""
    if not (pointed := evidence.row != NOWHERE).any():
        return 0.0
    start = evidence.owner.searchsorted(evidence.sample)
    row = np.where(pointed, evidence.row, start)
    earlier = np.logical_or.reduceat(flawed, np.column_stack([start, row]).ravel(), axis=1)[:, ::2] & (row > start)
    with_rule = ~earlier + 1 / np.maximum(counts[:, evidence.sample], 1)
    without = (row == start) + 1 / np.bincount(evidence.owner)[evidence.sample]
    return np.log(with_rule / without) * pointed


def _chance_of(counts: Array, choices: int) -> Array:
    """The log chance of a run of choices with these counts, when the shares are unknown (Dirichlet-multinomial)."""
    each = (gammaln(counts + LIKING) - gammaln(LIKING)).sum(axis=-1)
    return each + gammaln(choices * LIKING) - gammaln(choices * LIKING + counts.sum(axis=-1))


def _conditions(candidate: Candidate, found: Array, suspects: Array) -> Iterator[tuple[Condition, float]]:
    """Each with its cost. `suspects` has the sample of every row that a complaint may be about, and -1 elsewhere."""

    def condition(test: Any, values: Array | list[float]) -> Condition:
        return Condition.model_construct(feature=candidate.feature, test=test, values=list(map(float, values)))

    for test in candidate.tests:
        side = 1 if test == ">" else -1
        for cut in _cuts(side * found, suspects):
            yield condition(test, [side * cut + 0.0]), np.log(MOST_CUTS)
    if candidate.group is not None:
        yield condition("in", candidate.group), 1.0
    if candidate.values is not None and len(candidate.values):
        distinct, codes, counts = np.unique(found, return_inverse=True, return_counts=True)
        blamed, allowed = np.bincount(codes, suspects >= 0), np.isin(distinct, candidate.values)
        cost = np.log(len(distinct) + 1)
        worst = [place for place in np.argsort(-blamed / (counts + 2), kind="stable") if allowed[place]]
        for size in range(1, min(int(np.count_nonzero(blamed * allowed)), MOST_LISTED) + 1):
            yield condition("in", np.sort(distinct[worst[:size]])), size * cost
        for place in np.argsort(-blamed * allowed, kind="stable")[:MOST_LISTED]:
            if allowed[place] and blamed[place]:
                yield condition("in", [distinct[place]]), cost
        for place in np.argsort((blamed - counts) * allowed, kind="stable")[: 1 if candidate.tests else MOST_LISTED]:
            if allowed[place]:
                yield condition("not in", [distinct[place]]), cost + 1


def _cuts(found: Array, suspects: Array) -> Array:
    """Round numbers, each well inside the gap under the highest suspect of a sample."""
    distinct, highest = np.unique(found[np.isfinite(found)]), np.full(suspects.max() + 1, -np.inf)
    np.fmax.at(highest, suspects[suspects >= 0], found[suspects >= 0])
    places = np.unique(distinct.searchsorted(highest))
    places = places[(places > 0) & (places < len(distinct))]
    places = places[np.diff(places, prepend=-2) > 1] if len(places) > MOST_CUTS else places
    places = places[:: len(places) // MOST_CUTS + 1]
    low, high = distinct[places - 1], distinct[places]
    cuts = middle = np.where(low * high > 0, np.sign(low) * np.sqrt(np.abs(low * high)), (low + high) / 2)
    for digits in range(12, 0, -1):
        rounded = round_significant(middle, digits)
        cuts = np.where((rounded > (low + middle) / 2) & (rounded < (high + middle) / 2), rounded, cuts)
    return cuts
