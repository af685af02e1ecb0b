"""Privacy: is the twin nearer to the people it was trained on than to others?"""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.evaluation.columns import two_class_label
from counterfoil.evaluation.contrast import Measure, estimate, under_views
from counterfoil.evaluation.exposure import Hits, against_control, against_holdout, joined
from counterfoil.evaluation.records import (
    Group,
    neighbours,
    neighbours_of,
    points,
    record_owners,
    some_records,
    targets,
)
from counterfoil.evaluation.results import Score
from counterfoil.evaluation.study import FOLDS, Sample, Study, remembered
from counterfoil.stats.chance import chance_of_excess
from counterfoil.stats.distances import chi_square, mutual_information, shares
from counterfoil.stats.intervals import Estimate, around, wilson
from counterfoil.stats.neighbours import Neighbours
from counterfoil.stats.ranking import Ranking

NEAR = 4  # a near copy is this many times nearer to one real record than to the next
CROWD = 5
SIGNAL_BINS = (0.1, 0.3, 0.6)
EVEN = 0.5


@remembered
def _to_twin(twin: Sample, side: Sample, group: Group) -> Array:
    """The distances from a real file's targets to the nearest few twin records."""
    count = min(CROWD, points(twin).shape[1])
    return neighbours(twin).search(points(side)[:, targets(side, group)], count)[1]


@remembered
def _near_copies(sample: Sample) -> Hits:
    """A real record is compared with other owners' records, which the generator did not make from it."""
    chosen = some_records(sample) if sample.part == "twin" else targets(sample, "everyone")
    owners = record_owners(sample)[chosen]
    own = owners if sample is sample.real else None
    distances = neighbours(sample.real).search(points(sample)[:, chosen], 2, skipping=own)[1]
    return Hits(NEAR * distances[:, 0] < distances[:, 1], owners)


def near_copies(twin: Sample) -> Score:
    return against_control(_near_copies(twin), joined([_near_copies(side) for side in twin.study.reals]))


def _pool_owners(side: Sample) -> Array:
    return 2 * record_owners(side) + (side is side.real)


@remembered
def _pool(study: Study) -> Neighbours:
    """The real file, then the holdout."""
    pooled = np.hstack([points(side) for side in study.reals])
    return neighbours_of(study, pooled, np.concatenate([_pool_owners(side) for side in study.reals]))


@remembered
def _to_anyone_else(side: Sample, group: Group) -> Array:
    chosen = targets(side, group)
    return _pool(side.study).search(points(side)[:, chosen], 1, skipping=_pool_owners(side)[chosen])[1][:, 0]


def nearest_share(twin: Sample) -> Score:
    """As if the real file and the holdout were of one size. A tie between the two nearest counts for half."""
    sides = twin.real, twin.study.control()
    sizes = np.array([points(side).shape[1] for side in sides])
    found, distances = _pool(twin.study).search(points(twin)[:, some_records(twin)], 2)
    decided = distances[:, 0] < distances[:, 1]
    times = np.bincount(found[decided, 0], minlength=sizes.sum())
    real, held = np.split(times, sizes[:1])
    # Twin records that share a nearest record are not independent trials.
    lump = max(1.0, float(times.var() / times.mean())) if times.any() else 1.0

    def evened(raw: Estimate) -> Estimate:
        odds = shares(np.array([[share, 1 - share] for share in raw]) / sizes)[:, 0]
        return Estimate(*(EVEN + (odds - EVEN) * decided.mean()).tolist())

    trials = times.sum() / lump
    own = evened(wilson(real.sum() / lump, trials))
    p_value = chance_of_excess(real, record_owners(sides[0]), held, record_owners(sides[1]))
    return Score(
        twin=own, holdout=evened(wilson(trials * shares(sizes)[0], trials)), gap=own.value - EVEN, p_value=p_value
    )


def _signals(twin: Sample, group: Group) -> tuple[Array, Array, Array]:
    """How far each target's nearest twin record stands out from the next few; who was trained on; their owners."""
    sides = twin.real, twin.study.control()
    distances = np.vstack([_to_twin(twin, side, group) for side in sides])
    owners = [record_owners(side)[targets(side, group)] for side in sides]
    signal = 1 - (distances[:, 0] + 1) / (distances[:, -1] + 1) + (distances[:, 0] == 0)
    return signal, np.repeat([True, False], [len(part) for part in owners]), np.concatenate(owners)


def _applies(twin: Sample, group: Group) -> bool:
    return group != "victims" or two_class_label(twin.study) is not None


def membership(group: Group) -> Measure:
    def measure(twin: Sample) -> Score | None:
        if not _applies(twin, group):
            return None
        signal, is_member, owners = _signals(twin, group)
        auc = under_views(Ranking(signal, is_member).auc, _folds(owners, is_member))
        ordered = np.sort(signal)
        ranks = np.searchsorted(ordered, signal) + np.searchsorted(ordered, signal, side="right")
        p_value = chance_of_excess(ranks[is_member], owners[is_member], ranks[~is_member], owners[~is_member])
        by_chance = around(EVEN, np.sqrt((len(signal) + 1) / (12 * is_member.sum() * (~is_member).sum())))
        return Score(twin=estimate(auc).clipped(), holdout=by_chance.clipped(), gap=auc[0] - EVEN, p_value=p_value)

    return measure


def _folds(owners: Array, is_member: Array) -> Array:
    """Folds that keep owners whole and deal members and others out evenly."""
    return np.unique(owners + is_member * (owners.max() + 1), return_inverse=True)[1] % FOLDS


def membership_information(twin: Sample) -> Score:
    """Mutual information between being trained on and the attack's signal, for an attacker with even odds."""
    signal, is_member, owners = _signals(twin, "everyone")
    edges = np.quantile(signal, 1 - np.array(SIGNAL_BINS[::-1]))
    cells, size, fold = np.searchsorted(edges, signal), len(edges) + 1, _folds(owners, is_member)

    def table(members: Array, weights: Array | None = None) -> Array:
        return np.bincount(members * size + cells, weights, 2 * size).reshape(2, size)

    bits = under_views(lambda weights: mutual_information(shares(table(is_member, weights))), fold)
    rng = twin.study.rng("information")
    shuffled = [mutual_information(shares(table(rng.permutation(is_member)))) for _ in range(200)]
    usual = Estimate(float(np.mean(shuffled)), *np.quantile(shuffled, [0.025, 0.975]).tolist())
    p_value = chi_square(table(is_member))[1]
    return Score(twin=estimate(bits).clipped(), holdout=usual, gap=bits[0] - usual.value, p_value=p_value)


def reidentification(group: Group) -> Measure:
    """The share of people whom a twin record resembles more than any other real person does (Yoon and others, 2020)."""

    def measure(twin: Sample) -> Score | None:
        if not _applies(twin, group):
            return None
        found = []
        for side in twin.real, twin.study.control():
            nearer = _to_twin(twin, side, group)[:, 0] < _to_anyone_else(side, group)
            found.append(Hits(nearer, record_owners(side)[targets(side, group)]))
        return against_holdout(*found)

    return measure
