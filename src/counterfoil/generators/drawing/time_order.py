"""A ledger in time order. Its accounts are drawn whole, so no row can be written before the last one is there.

Meanwhile the rows wait on disk in sorted runs, each cut into small pieces. Taking the pieces of all runs in the order
of their first rows merges them with at most one piece of each run left over in memory.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from counterfoil.files.shelf import Shelf
from counterfoil.generators.drawing.sampler import Outlet, Sampler
from counterfoil.parallel import Workers, in_order
from counterfoil.progress import track

TIME, PLACE = "\0sorting time", "\0sorting place"
RUN_CELLS = 4_000_000
PIECES_A_RUN = 128
MOST_RUNS = 256  # that are merged at once
BATCH_CELLS = 2_000_000


def with_sort_keys(rows: pl.DataFrame, time: str, before: int, newest_first: bool) -> pl.DataFrame:
    """Rows of the same time keep their order, which is by account and as booked."""
    sign = -1 if newest_first else 1
    places = pl.int_range(before, before + len(rows), eager=True)
    return rows.with_columns((rows[time].to_physical() * sign).alias(TIME), (places * sign).alias(PLACE))


@dataclass(frozen=True)
class InTimeOrder:
    by_account: Sampler  # its rows have sort keys
    finish: Callable[[pl.DataFrame, int], pl.DataFrame]  # sorted rows, given how many come before them

    def batches(self, workers: Workers, outlet: Outlet) -> Iterator[Any]:
        def finished(job: tuple[pl.DataFrame, int]) -> Any:
            return outlet.pack(self.finish(job[0].drop(TIME, PLACE), job[1]))

        unsorted = self.by_account.batches(workers, replace(outlet, pack=Outlet().pack))
        in_time = sorted_on_disk(unsorted, outlet.scratch) if outlet.scratch else _sorted_in_memory(unsorted)
        return in_order(finished, _with_rows_before(in_time))


class _Piece(NamedTuple):
    time: Any  # the sort keys of its first row
    place: int
    number: int  # on the shelf


def sorted_on_disk(frames: Iterable[pl.DataFrame], folder: Path) -> Iterator[pl.DataFrame]:
    """The rows by their sort keys, in batches. Memory does not grow with their number."""
    groups = _grouped(frames, RUN_CELLS)
    first = next(groups)
    if _cells(first) < RUN_CELLS:  # then it is also the last
        yield from _sorted_in_memory(first)
        return
    with Shelf(folder) as shelf:
        runs = [_shelved([_sorted(group)], shelf) for group in chain([first], groups)]
        while len(runs) > MOST_RUNS:
            taken = min(MOST_RUNS, len(runs) - MOST_RUNS + 1)
            runs = [*runs[taken:], _shelved(_merged(runs[:taken], shelf), shelf)]
        yield from _merged(runs, shelf)


def _sorted_in_memory(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    rows = _sorted(frames)
    return rows.iter_slices(BATCH_CELLS // rows.width)


def _shelved(batches: Iterable[pl.DataFrame], shelf: Shelf) -> list[_Piece]:
    return [
        _Piece(piece[TIME][0], piece[PLACE][0], shelf.add(piece))
        for batch in batches
        for piece in batch.iter_slices(max(RUN_CELLS // PIECES_A_RUN // batch.width, 1))
    ]


def _merged(runs: list[list[_Piece]], shelf: Shelf) -> Iterator[pl.DataFrame]:
    pieces, taken = sorted(chain.from_iterable(runs)), 0
    left: list[pl.DataFrame] = []
    with track("Putting the rows in time order", len(pieces)) as advance:
        for group in _grouped((shelf[piece.number] for piece in pieces), BATCH_CELLS):
            rows, taken = pl.concat([*left, *group], rechunk=True), taken + len(group)
            if taken < len(pieces):  # no row that is still on the shelf comes before the next piece's first
                time, place, _ = pieces[taken]
                early = (rows[TIME] < time) | ((rows[TIME] == time) & (rows[PLACE] < place))
                rows, left = rows.filter(early), [rows.filter(~early)]
            advance(len(group))
            yield _sorted([rows])


def _sorted(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames, rechunk=True).sort(TIME, PLACE)


def _grouped(frames: Iterable[pl.DataFrame], cells: int) -> Iterator[list[pl.DataFrame]]:
    """Neighbours, in groups of at least so many cells but for the last."""
    group: list[pl.DataFrame] = []
    for frame in frames:
        group.append(frame)
        if _cells(group) >= cells:
            yield group
            group = []
    if group:
        yield group


def _cells(frames: list[pl.DataFrame]) -> int:
    return sum(map(len, frames)) * frames[0].width


def _with_rows_before(frames: Iterable[pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, int]]:
    before = 0
    for frame in frames:
        yield frame, before
        before += len(frame)
