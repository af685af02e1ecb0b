"""An item's *sort* is its kinds, the side and sign of its amount, and whether it recurs.

Only common sorts are named, so a twin has no combination of them that the data lacks.
"""

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.generators.private import names
from counterfoil.generators.private.base import too_few
from counterfoil.generators.private.budget import Counts, numbered
from counterfoil.generators.private.codecs import SURE, Bins, Categories
from counterfoil.generators.private.columns import Learner
from counterfoil.generators.private.marginals import Axis
from counterfoil.store.record import Record

MOST_SORTS, MOST_RECURRING = 64, 12


class Sort(Record):
    side: str  # the column that the amount is written in
    negative: bool
    inward: bool  # it raises the balance
    recurs: bool
    kinds: dict[str, str | None]


def kinds_of(sorts: list[Sort]) -> dict[str, Categories]:
    return {name: Categories(values=list(dict.fromkeys(sort.kinds[name] for sort in sorts))) for name in sorts[0].kinds}


def add_sorts(
    learner: Learner, items: pl.DataFrame, kinds: dict[str, pl.Series], sides: list[str], share: float
) -> tuple[list[Sort], Array]:
    """The common sorts, which become a column of `learner`, and each item's place among them, or -1."""
    traits = items.select("side", "negative", "inward", recurs=pl.col("habit") > 0)
    traits = traits.hstack([own.alias(str(place)) for place, own in enumerate(kinds.values())])
    distinct, codes = numbered(traits.to_struct())
    common, (counts, deviation) = learner.budget.common(learner.units, pl.Series(codes), share)
    sorts: dict[int, Sort] = {}
    for place, code in enumerate(common.head(MOST_SORTS)):
        side, negative, inward, recurs, *values = distinct[code].values()
        if not recurs or sum(sort.recurs for sort in sorts.values()) < MOST_RECURRING:
            own = dict(zip(kinds, values, strict=True))
            sorts[place] = Sort(side=sides[side], negative=negative, inward=inward, recurs=recurs, kinds=own)
    if not sorts:
        raise too_few("their sorts of payment")
    place_of = np.full(len(distinct), -1, np.int16)
    place_of[common.gather(list(sorts))] = range(len(sorts))
    places = place_of[codes]
    learner.codecs[names.SORT] = Bins(lows=list(range(len(sorts))), highs=list(range(1, len(sorts) + 1)))
    learner.axes[names.SORT] = Axis(places, Counts(counts[list(sorts)], deviation))
    return list(sorts.values()), places


def settle_directions(
    sorts: list[Sort], learner: Learner, items: pl.DataFrame, rows: pl.DataFrame, decimals: int, share: float
) -> None:
    """Let the balances say which way a sort moves them: a row came in if taking it away gives another balance."""

    def near(balance: pl.Expr) -> pl.Expr:
        return (balance / 10**decimals).round()

    known = rows.select("owner", near=near(pl.col("balance")), found=True).unique()

    def is_balance(balance: pl.Expr) -> Array:
        asked = items.select("owner", near=near(balance))
        return asked.join(known, ["owner", "near"], "left", maintain_order="left")["found"].is_not_null().to_numpy()

    came, went = (is_balance(pl.col("balance") + sign * pl.col("size")) for sign in (-1, 1))
    place = items["sort"].to_numpy()
    cells = np.where((came != went) & (place >= 0), 2 * place + came, 2 * len(sorts))
    counts, deviation = learner.budget.count(learner.units, cells, 2 * len(sorts) + 1, share)
    lean, written = counts[1::2] - counts[:-1:2], np.array([1 if sort.inward else -1 for sort in sorts])
    # Weak evidence decides only where the file's own signs say nothing. A card's balance may be a debt.
    is_signed = len(set(written)) > 1
    usual = written * np.sign(lean @ written) if is_signed else lean
    for sort, own, other in zip(sorts, lean, usual, strict=True):
        sort.inward = bool((own if abs(own) > SURE * deviation * 2**0.5 else other) > 0)
