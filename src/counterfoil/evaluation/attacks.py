"""Privacy: what someone who knows a little about a person can get from the twin.

Singling out, linkage and inference are the three risks of Giomi and others (2023). Each attack runs on people who
were trained on and on people who were not, so what anyone could tell from the population at large cancels out.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.evaluation.accounts import first_rows, history
from counterfoil.evaluation.contrast import largest
from counterfoil.evaluation.exposure import Hits, against_holdout, occurrences
from counterfoil.evaluation.records import neighbours, points, record_owners, space, targets
from counterfoil.evaluation.results import Score
from counterfoil.evaluation.study import Sample, remembered

CLOSE_GUESS = 0.025  # of a number's scale
GUESSES_TO_LIST = 200  # with fewer, one column's figure is noise
LINKED_AMONG = 3
DESCRIPTIONS, TRAITS, TRAIT_BINS = 12, (3, 4, 5, 6), 24
KNOWN_PAYMENTS, TRIES = 3, 4
AMOUNT_STEP = 0.05  # amounts are known to about this much
MOST_SUSPECTS = 50


def _attack(twin: Sample, succeeds: Callable[[Sample, Array], Array]) -> tuple[Hits, Hits]:
    real, held = (
        Hits(succeeds(side, targets(side, "everyone")), record_owners(side)[targets(side, "everyone")])
        for side in (twin.real, twin.study.control())
    )
    return real, held


def attribute_inference(twin: Sample) -> Score | None:
    """Guess one column from the twin record that is nearest in all the others. The columns take turns."""
    layout = space(twin.study)
    width = len(layout.names)
    if width < 2:
        return None

    def secrets(side: Sample, count: int) -> Array:
        return np.resize(side.rng("secrets").permutation(width), count)

    def guesses_right(side: Sample, chosen: Array) -> Array:
        known, secret = points(side)[:, chosen], secrets(side, len(chosen))
        nearest = neighbours(twin).search(known, 1, using=secret[:, None] != np.arange(width))[0][:, 0]
        miss = np.abs(points(twin)[secret, nearest].astype(int) - known[secret, np.arange(len(chosen))])
        return miss <= np.where(layout.is_category[secret], 0, CLOSE_GUESS * layout.levels)

    real, held = _attack(twin, guesses_right)
    score = against_holdout(real, held)
    if min(len(real.hit), len(held.hit)) >= GUESSES_TO_LIST * width:
        own, usual = (
            np.bincount(secret, found.hit) / np.bincount(secret)
            for side, found in zip(twin.study.reals, (real, held), strict=True)
            for secret in [secrets(side, len(found.hit))]
        )
        score.details_title = "Columns best guessed, beyond the holdout"
        score.details = largest(dict(zip(layout.names, own - usual, strict=True)), 3)
    return score


def linkage(twin: Sample) -> Score | None:
    """Two halves of a person's columns, held in two places, are linked if they lead to the same twin record."""
    width = len(space(twin.study).names)
    if width < 2:
        return None
    count = min(LINKED_AMONG, points(twin).shape[1])

    def links(side: Sample, chosen: Array) -> Array:
        # Each target's columns are split afresh, so that no one lucky split decides the score.
        half = side.rng("halves").random((len(chosen), width)).argsort(axis=1) % 2 == 0
        first, second = (neighbours(twin).search(points(side)[:, chosen], count, using=on)[0] for on in (half, ~half))
        return (first[:, :, None] == second[:, None, :]).any(axis=(1, 2))

    return against_holdout(*_attack(twin, links))


def _described(sample: Sample, columns: Array) -> Array:
    """A key for each record's description: a few categories and narrow ranges."""
    layout = space(sample.study)
    step = np.where(layout.is_category[columns], 1, max(layout.levels // TRAIT_BINS, 1)).astype(np.int16)
    return pl.DataFrame(list(points(sample)[columns] // step[:, None])).hash_rows().to_numpy()


def singling_out(twin: Sample) -> Score:
    """Of the descriptions that fit just one real person, the share that also fit just one twin record."""
    sides, rng = (twin.real, twin.study.control()), twin.study.rng("descriptions")
    chosen = [targets(side, "everyone") for side in sides]
    is_unique, is_offered = [], []
    for attempt in range(DESCRIPTIONS):
        columns = rng.permutation(len(space(twin.study).names))[: TRAITS[attempt % len(TRAITS)]]
        keys = [_described(side, columns) for side in sides]
        wanted = np.concatenate([own[rows] for own, rows in zip(keys, chosen, strict=True)])
        is_unique.append(occurrences(wanted, np.concatenate(keys)) == 1)
        is_offered.append(occurrences(wanted, _described(twin, columns)) == 1)
    found = []
    parts = (np.split(np.transpose(table), [len(chosen[0])]) for table in (is_unique, is_offered))
    for side, rows, unique, offered in zip(sides, chosen, *parts, strict=True):
        found.append(Hits(offered[unique], record_owners(side)[rows][unique.nonzero()[0]]))
    return against_holdout(*found)


@remembered
def _payments(sample: Sample) -> Array:
    """A key for each row's day, direction and rough amount."""
    amount = pl.col("amount")
    rough = (amount.abs().log1p() / AMOUNT_STEP).floor()
    return history(sample).select(pl.col("day").floor(), rough, incoming=amount > 0).hash_rows().to_numpy()


def known_payments(twin: Sample) -> Score | None:
    """The share of accounts for which three known payments lead to exactly one twin account."""
    if not twin.ledger:
        return None
    offered = pl.DataFrame({"key": _payments(twin), "suspect": twin.owner}).unique()

    def picks_out(side: Sample, accounts: Array) -> Array:
        starts, rng = np.append(first_rows(side), len(side)), side.rng("payments")
        tried = np.repeat(accounts, TRIES)
        # One payment from each third of the history.
        through = (np.arange(KNOWN_PAYMENTS) + rng.random((len(tried), KNOWN_PAYMENTS))) / KNOWN_PAYMENTS
        rows = starts[tried, None] + (through * np.diff(starts)[tried, None]).astype(int)
        return _suspects(_payments(side)[rows], offered) == 1

    real, held = (Hits(found.hit, np.repeat(found.owner, TRIES)) for found in _attack(twin, picks_out))
    return against_holdout(real, held)


def _suspects(known: Array, offered: pl.DataFrame) -> Array:
    """For each row of known payments, how many twin accounts have them all; 0 if even the rarest is common."""
    crowds = occurrences(known.ravel(), offered["key"].to_numpy()).reshape(known.shape)
    ordered = np.take_along_axis(known, crowds.argsort(axis=1), axis=1)
    names = [f"payment {place}" for place in range(known.shape[1])]
    left = (
        pl.DataFrame(ordered, schema=names, orient="row").with_row_index().filter(crowds.min(axis=1) <= MOST_SUSPECTS)
    )
    left = left.join(offered, left_on=names[0], right_on="key")
    for name in names[1:]:
        left = left.join(offered, left_on=[name, "suspect"], right_on=["key", "suspect"], how="semi")
    return np.bincount(left["index"].to_numpy(), minlength=len(known))
