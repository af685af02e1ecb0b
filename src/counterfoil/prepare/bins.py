"""Cutting a column into ordered bins that each hold at least five units."""

from functools import cached_property
from itertools import pairwise

import numpy as np
from numba import njit
from scipy.ndimage import uniform_filter1d

from counterfoil.arrays import Array
from counterfoil.prepare.rarity import FEWEST, public_bounds, reach, roundest
from counterfoil.prepare.table import Grid
from counterfoil.store.record import Record, Stored

MOST_RANGES = 96
MOST_SPIKES = 128
MOST_LISTED = 400  # with no more distinct values than this, each public one gets a bin
MOSTLY_SINGLE = 0.8
MOST_CODE_BINS = 254
SPIKE_HEIGHT = 4  # times the count of the values around it


class NumberBins(Record):
    """Ranges of ticks, ends included. A value that many units share is a range of its own."""

    grid: Grid
    low: Stored
    high: Stored
    exact: Stored  # the value of a bin that holds just one, else NaN

    @classmethod
    def fit(cls, values: Array, units: Array, grid: Grid, *, listed: bool = False) -> "NumberBins":
        """With `listed`, only public values get bins."""
        present = ~np.isnan(values)
        values, units = values[present], units[present]
        if not len(values):
            return cls(grid=grid, low=np.zeros(1), high=np.zeros(1), exact=np.zeros(1))
        unclipped = np.rint(grid.ticks(values))
        ticks = unclipped.clip(*public_bounds(unclipped, units))
        distinct, first, codes, counts = np.unique(ticks, return_index=True, return_inverse=True, return_counts=True)
        wanted = int(np.clip(3.0 * len(ticks) ** 0.5, 4, MOST_RANGES))
        spikes = _spikes(distinct, counts, reach(codes, units, len(distinct)) >= FEWEST, wanted)
        low, high = distinct[spikes], distinct[spikes]
        exact = np.where(unclipped[first] == distinct, values[first], grid.values(distinct))[spikes]
        if not listed or not spikes.any():
            loose = ~spikes[codes]
            ranges = _ranges(ticks[loose], units[loose], low, max(wanted * loose.mean() ** 0.5, 1))
            low, high = np.concatenate([low, ranges[:, 0]]), np.concatenate([high, ranges[:, 1]])
            exact = np.concatenate([exact, np.full(len(ranges), np.nan)])
        order = np.argsort(low)
        return cls(grid=grid, low=low[order], high=high[order], exact=exact[order])

    def __len__(self) -> int:
        return len(self.low)

    def index(self, values: Array) -> Array:
        """The nearest bin of each value; -1 for a blank."""
        return _places(self._borders, np.ravel(values).astype(np.float64)).reshape(np.shape(values))

    @cached_property
    def _borders(self) -> Array:
        single, below, above = ~np.isnan(self.exact), self.high[:-1], self.low[1:]
        # What lies between a range and a single value belongs to the range, or that value would gain.
        beside_single = np.where(single[:-1], below + 0.5, above - 0.5)
        return self.grid.values(np.where(single[:-1] == single[1:], (below + above) / 2, beside_single))

    def is_common(self, bins: Array) -> Array:
        """Whether each is a single value's bin, among bins of which many are not."""
        single = ~np.isnan(self.exact)
        return single[bins] & (single.mean() < MOSTLY_SINGLE)

    def feature(self, bins: Array) -> Array:
        """Bins as bytes, 0 for a blank."""
        return (bins + 1 if len(self) < 256 else (bins * 254 // (len(self) - 1) + 1) * (bins >= 0)).astype(np.uint8)

    def values(self, bins: Array, ticks: Array) -> Array:
        exact = self.exact[bins]
        return np.where(np.isnan(exact) | (ticks != self.low[bins]), self.grid.values(ticks), exact)

    def redraw(self, values: Array, rng: np.random.Generator) -> Array:
        """Other values from the same bins."""
        bins = self.index(values)
        ticks = np.floor(rng.uniform(self.low[bins], self.high[bins] + 1))
        return np.where(bins < 0, np.nan, self.values(bins, ticks))


@njit(cache=True, nogil=True)
def _places(borders: Array, values: Array) -> Array:
    """As `searchsorted`, with -1 for NaN. Halving for all values at once has no branches, so it is far quicker."""
    places, left = np.zeros(len(values), np.int64), len(borders) + 1
    while left > 1:
        half = left >> 1
        for row in range(len(values)):
            places[row] += half * (borders[np.uint64(places[row] + half - 1)] < values[row])
        left -= half
    for row in range(len(values)):
        places[row] -= np.isnan(values[row])
    return places


def _spikes(distinct: Array, counts: Array, public: Array, wanted: int) -> Array:
    """Which distinct values get a bin of their own."""
    if len(distinct) <= MOST_LISTED:
        return public
    around = 21
    others = uniform_filter1d(counts.astype(float), around) * around - counts
    span = uniform_filter1d(np.gradient(distinct), around) * around
    stands_out = public & ((counts > SPIKE_HEIGHT * others / span + 2) | (counts > counts.sum() / wanted))
    spikes = np.zeros_like(public)
    spikes[np.argsort(-counts * stands_out, kind="stable")[:MOST_SPIKES]] = True
    return spikes & stands_out


def _ranges(ticks: Array, units: Array, spikes: Array, wanted: float) -> Array:
    """(low, high) of the bins for values between the spikes. Stretches that too few units use get none."""
    order = np.argsort(ticks, kind="stable")
    ticks, units, count = ticks[order], units[order], len(ticks)
    if not count:
        return np.zeros((0, 2))
    size = count / wanted
    tails = size / 2 ** np.arange(1, max(np.log2(size / FEWEST), 0))  # ever finer towards both ends
    cuts = np.unique(np.concatenate([tails, np.arange(size, count - size / 2, size), count - tails]).astype(int))
    slack = np.diff(cuts, prepend=0).clip(max=np.diff(cuts, append=count)) // 8
    edges = np.unique([roundest(ticks[max(c - s - 1, 0)] + 1, ticks[c + s]) for c, s in zip(cuts, slack, strict=True)])

    def enough(start: int, end: int) -> bool:
        return any(len(set(units[start:end][:head].tolist())) >= FEWEST for head in (2 * FEWEST, 4096))

    ranges: list[tuple[float, float]] = []
    breaks = [0]
    for place in _wide_gaps(ticks)[: int(wanted)]:  # a bin across a gap would fill it
        breaks += [place] * (enough(breaks[-1], place) and enough(place, count))
    stretches = np.unique(np.concatenate([breaks, [count], ticks.searchsorted(spikes)]))
    for start, end in pairwise(stretches):
        if len(spikes) and not enough(start, end):
            continue
        inner, at = [], start
        for edge in edges[(edges > ticks[start]) & (edges <= ticks[end - 1])]:
            if enough(at, cut := ticks.searchsorted(edge)) and enough(cut, end):
                inner.append(edge)
                at = cut
        lows, highs = [ticks[start], *inner], [*(edge - 1 for edge in inner), ticks[end - 1]]
        below, above = spikes[spikes < lows[0]].max(initial=-np.inf), spikes[spikes > highs[-1]].min(initial=np.inf)
        lows[0], highs[-1] = _outer_end(lows[0], highs[0], below + 1), _outer_end(highs[-1], lows[-1], above - 1)
        ranges += zip(lows, highs, strict=True)
    return np.array(ranges).reshape(-1, 2)


def _wide_gaps(ticks: Array) -> Array:
    """Places in sorted ticks where the gap is wider than the spans of the ten distinct values on each side."""
    distinct, first = np.unique(ticks, return_index=True)
    places = np.arange(FEWEST, len(distinct) - FEWEST + 1)
    before = distinct[places - 1] - distinct[np.maximum(places - 2 * FEWEST, 0)]
    after = distinct[np.minimum(places + 2 * FEWEST, len(distinct)) - 1] - distinct[places]
    return first[places[distinct[places] - distinct[places - 1] > np.maximum(before, after)]]


def _outer_end(end: float, other_end: float, beside_spike: float) -> float:
    """The end of a range is somebody's value, so it moves out to a spike that is near, or else is rounded inwards."""
    if abs(end - beside_spike) <= abs(other_end - end) / 2:
        return beside_spike
    return roundest(*sorted((end, end + (other_end - end) / 8)))


class CodeBins(Record):
    """Codes in an order that puts alike ones side by side. Where they are many, the small ones share bins."""

    order: Stored  # the codes, bin after bin
    starts: Stored  # each bin's first place in `order`, and the end
    weights: Stored  # of each code

    @classmethod
    def fit(
        cls, codes: Array, units: Array, order: Array, sections: Array | None = None, most: int = MOST_CODE_BINS
    ) -> "CodeBins":
        """Codes of different `sections` never share a bin; `order` must keep each section together."""
        weights, users = np.bincount(codes, minlength=len(order)), reach(codes, units, len(order))
        weight, alone = weights[order], users[order] >= FEWEST
        least_mass = 0.0
        if len(order) > most:
            alone &= np.argsort(np.argsort(-weight, kind="stable")) < most // 2
            least_mass = weight[~alone].sum() / (most // 4)
        section = np.zeros(len(order), int) if sections is None else sections[order]
        # A shared bin gathers the small codes that come next, and takes its place when it is full.
        bins: list[list[int]] = []
        for members in np.split(np.arange(len(order)), np.flatnonzero(np.diff(section)) + 1):
            shared: list[int] = []
            mass = people = 0
            for place in members.tolist():
                if alone[place]:
                    bins.append([place])
                    continue
                if not shared or (people >= FEWEST and mass >= least_mass):
                    bins.append(shared := [])
                    mass = people = 0
                shared.append(place)
                mass, people = mass + weight[place], people + users[order[place]]
        starts = np.cumsum([0, *map(len, bins)])
        return cls(order=order[np.concatenate(bins)], starts=starts, weights=weights.astype(float))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def of_codes(self) -> Array:
        """The bin of every code."""
        bins = np.empty(len(self.order), np.int64)
        bins[self.order] = np.repeat(np.arange(len(self)), np.diff(self.starts))
        return bins

    def index(self, codes: Array) -> Array:
        return self.of_codes()[codes]

    def feature(self, bins: Array) -> Array:
        return (bins if len(self) <= 256 else bins * 255 // (len(self) - 1)).astype(np.uint8)

    def share(self, codes: Array) -> Array:
        """Each code's part of its bin."""
        bins = self.of_codes()
        return self.weights[codes] / np.bincount(bins, self.weights)[bins[codes]].clip(1e-12)

    def draw(self, bins: Array, rng: np.random.Generator) -> Array:
        if len(self) == len(self.order):
            return self.order[bins]
        mass, start, end = self._mass_before, self.starts[bins], self.starts[bins + 1]
        places = mass.searchsorted(rng.uniform(mass[start], mass[end]), side="right") - 1
        return self.order[np.minimum(places, end - 1)]

    @cached_property
    def _mass_before(self) -> Array:
        return np.concatenate([[0], np.cumsum(self.weights[self.order])])
