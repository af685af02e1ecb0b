"""Reading only what is learned of a ledger that is too large to hold."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from counterfoil.files.scan import Scan
from counterfoil.files.source import Options, Source, load
from counterfoil.generators.methods import DEFAULTS
from counterfoil.generators.request import check_seed
from counterfoil.prepare.thinning import MOST_ROWS, Thinning, columns_of, rows_to_learn


@dataclass(kw_only=True)
class Thinned(Source):
    """The rows that `thinning` kept."""

    thinning: Thinning


def load_to_learn(data: Any, options: Options, settings: dict[str, Any]) -> Source:
    """`settings` has the keywords of `fit`. Only the default method, without a review, learns from part of a ledger."""
    method = str(settings.get("method") or DEFAULTS["ledger"]).lower()
    thins = method == DEFAULTS["ledger"] and not settings.get("review")
    scan = Scan.open(data, **options) if thins and options.get("shape") != "table" else None
    if scan is None or scan.rows <= MOST_ROWS:
        return load(data, **options)
    like = scan.glimpse()
    roles, seconds = like.schema.roles, settings.get("max_time") or np.inf
    if not (wanted := rows_to_learn(scan.rows, like.schema, seconds, keeps_frauds=True)):
        return load(data, **options)
    check_seed(seed := settings.get("seed"))
    labels = like.frame[roles.label] if roles.label else None
    thinning = Thinning.plan(partial(scan.batches, like), roles, wanted, labels, np.random.default_rng(seed))
    return Thinned(**vars(scan.load(like, columns_of(roles), thinning.keeps)), thinning=thinning)
