"""History features on a cluster, equal to those of one machine.

A row's features need all earlier rows of its account, and of its party whatever their account. So the marks of each
block are dealt into groups of whole accounts, and from there into groups of whole parties. Each group is described by
the code that describes a whole file, and its features go back to the blocks that the rows came from.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import getitem
from typing import Any

import numpy as np
import polars as pl
from distributed import Client, Future

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.fraud.cluster.blocks import threads_of
from counterfoil.fraud.inputs import Inputs
from counterfoil.fraud.spread import Spread
from counterfoil.history.features import ACCOUNT, NO_PARTY, PARTY, Features
from counterfoil.history.marks import History, runs_backwards, steps_in_time
from counterfoil.history.merge import merged

GROUP_ROWS = 2_000_000
MOST_GROUPS = 64  # each block has a part for each group, so without a limit the tasks would grow with the rows squared
ROW = "row"  # a row's position among those to describe. It is null for a row that is only their past
TURN = "turn"  # settles ties in time as the order of one file would
AFTER_THE_PAST = 2**60


def spread_features(inputs: Inputs, rows: Spread) -> Spread:
    """What `inputs.features` gives, for rows that hold their own past."""
    if inputs.history is None:
        return rows.map(inputs.features)
    described = history_features(inputs.history, rows.map(marker(inputs.history)))
    joined = rows.cluster.client.map(inputs.joined, rows.blocks, described.blocks, pure=False)
    return Spread(rows.cluster, joined, rows.sizes)


def marker(history: History, keys: Sequence[str] = ()) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """Makes marks whose hashes mean the same on every worker."""
    roles, version = history.roles, pl.__version__
    names = {*filter(None, [roles.account, roles.party]), *roles.kind, *keys}

    def marks(frame: pl.DataFrame) -> pl.DataFrame:
        if pl.__version__ != version:
            raise CounterfoilError(f"A worker has Polars {pl.__version__}. All need this machine's version, {version}.")
        # Codes that are all digits in one block may be text in the next.
        return history.marks(frame.cast({name: pl.String for name in names if frame[name].dtype.is_integer()}), keys)

    return marks


def history_features(history: History, marks: Spread, past: Spread | None = None) -> Spread:
    """The `Features` of each block of `marks`. Each row sees the earlier rows of both."""
    client, sources = marks.cluster.client, [marks] if past is None else [marks, past]
    each = partial(client.map, pure=False)
    groups = min(MOST_GROUPS, max(threads_of(client), sum(map(len, sources)) // GROUP_ROWS))
    whole = {ACCOUNT: each(_merged, *(_by_account(source, groups) for source in sources))}
    if PARTY in history.sides:
        whole[PARTY] = each(pl.concat, _dealt(client, whole[ACCOUNT], _group_of_party, groups))
    block_of = partial(_block_of, np.cumsum(marks.sizes))
    returned = [
        _dealt(client, each(partial(_described, history, side), own), block_of, len(marks.blocks))
        for side, own in whole.items()
    ]
    return Spread(marks.cluster, each(_side_by_side, *returned), marks.sizes)


def _dealt(
    client: Client, frames: list[Future], hand_of: Callable[[pl.DataFrame, int], Any], hands: int
) -> list[list[Future]]:
    """For each hand, its rows of each frame."""

    def deal(frame: pl.DataFrame) -> list[pl.DataFrame]:
        parts = frame.with_columns(hand=hand_of(frame, hands)).partition_by("hand", as_dict=True, include_key=False)
        return [parts.get((hand,), frame.clear()) for hand in range(hands)]

    dealt, numbers = client.map(deal, frames, pure=False), np.arange(hands).repeat(len(frames)).tolist()
    parts = client.map(getitem, dealt * hands, numbers, pure=False)  # so that only a part travels to its hand
    return [parts[hand * len(frames) : (hand + 1) * len(frames)] for hand in range(hands)]


def _by_account(marks: Spread, groups: int) -> list[Future]:
    """Groups of whole accounts, oldest first. Which way the file runs is judged from all of its accounts."""
    client, starts = marks.cluster.client, (np.cumsum(marks.sizes) - marks.sizes).tolist()
    each = partial(client.map, pure=False)
    whole = each(pl.concat, _dealt(client, each(_numbered, marks.blocks, starts), _group_of_account, groups))
    return each(_oldest_first, whole, [each(steps_in_time, whole)] * groups)


def _numbered(marks: pl.DataFrame, start: int) -> pl.DataFrame:
    return marks.with_columns(pl.int_range(start, start + marks.height).alias(ROW))


def _group_of_account(marks: pl.DataFrame, groups: int) -> pl.Series:
    return marks[ACCOUNT] % groups


def _group_of_party(marks: pl.DataFrame, groups: int) -> pl.Series:
    """Rows without a party need no other row, and may be too many for one group."""
    return marks[PARTY].zip_with(marks[PARTY] != NO_PARTY, marks[ACCOUNT]) % groups


def _block_of(ends: Array, described: pl.DataFrame, blocks: int) -> Array:
    return np.searchsorted(ends, described[ROW].to_numpy(), side="right")


def _oldest_first(marks: pl.DataFrame, steps: list[set[int]]) -> pl.DataFrame:
    way = -1 if runs_backwards(set.union(*steps)) else 1
    return marks[::way].with_columns((way * pl.col(ROW)).alias(TURN))


def _merged(marks: pl.DataFrame, past: pl.DataFrame | None = None) -> pl.DataFrame:
    if past is None:
        return marks
    together, place = merged(marks.drop(ROW, TURN), past.drop(ROW, TURN))
    row = pl.repeat(None, together.height, dtype=pl.Int64, eager=True).scatter(place, marks[ROW])
    turn = pl.concat([past[TURN], marks[TURN].filter(place >= past.height) + AFTER_THE_PAST])
    return together.with_columns(row.alias(ROW), turn.alias(TURN))


def _described(history: History, side: str, marks: pl.DataFrame) -> pl.DataFrame:
    marks = marks.sort(TURN)
    wanted = marks[ROW].is_not_null().arg_true().to_numpy()
    features = history.features(marks.drop(ROW, TURN), wanted, [side]) if len(wanted) else {}
    return pl.DataFrame({ROW: marks[ROW].drop_nulls(), **features})


def _side_by_side(*sides: list[pl.DataFrame]) -> Features:
    frames = (pl.concat([part for part in parts if part.height]).sort(ROW).drop(ROW) for parts in sides)
    return {column.name: column.to_numpy() for frame in frames for column in frame}
