"""Rebalancing a whole data set by its label column."""

import logging

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.fraud.coder import Coder, separation_sample
from counterfoil.fraud.examples import examples_of
from counterfoil.fraud.inputs import check_label, choose_inputs
from counterfoil.fraud.rebalance import Job, needs_ledger, rebalance, rebalance_from_ledger, with_new_keys
from counterfoil.fraud.settings import Settings
from counterfoil.history.features import FRAUD, UNKNOWN
from counterfoil.history.marks import labels
from counterfoil.schema.model import Schema

log = logging.getLogger(__name__)

Weighted = tuple[pl.DataFrame, Array]


def rebalance_rows(frame: pl.DataFrame, schema: Schema, settings: Settings) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The real rows in their order and then the made ones; and the columns to add. Rows with no label stay."""
    label = check_label(frame, schema)
    classes = frame.select(labels(frame, schema.roles)).to_series().to_numpy().astype(int)
    known = np.flatnonzero(classes != UNKNOWN)
    columns = [column for column in schema.columns if column.name != label]
    time = frame[schema.roles.time].to_physical().to_numpy()[known] if schema.roles.time else None
    job = Job(frame.drop(label).filter(classes != UNKNOWN), columns, classes[known], settings, time=time)
    if needs_ledger(settings.rebalance):
        outcome = rebalance_from_ledger(job, settings.rebalance, frame, schema, lambda rows: rows)
    else:
        outcome = rebalance(job, settings.rebalance)
    outcome.kept = np.union1d(known[outcome.kept], np.flatnonzero(classes == UNKNOWN))
    for code, made in outcome.made.items():
        outcome.made[code] = made.with_columns(frame[label].gather(np.full(made.height, np.argmax(classes == code))))
    rows, after = with_new_keys(outcome, frame, schema.columns), outcome.classes(classes)
    weight = np.ones(len(after)) if outcome.weights is None else np.where(after == UNKNOWN, 1, outcome.weights[after])
    added = pl.DataFrame({"synthetic": np.arange(len(after)) >= len(outcome.kept), "weight": weight})
    before, now = job.counts, np.bincount(after[after != UNKNOWN])
    log.info(
        f"{settings.rebalance}: {before[1]:,} positive and {before[0]:,} other rows became {now[1]:,} and {now[0]:,}. "
        "The output holds real rows, so it is as confidential as the input. Never test on it."
    )
    if schema.roles.balance and rows.height != frame.height:
        log.warning("Rows were added or dropped, so the balances no longer add up.")
    _log_separation(_sample(frame, classes, np.ones(len(classes))), _sample(rows, after, weight), schema)
    return rows, added.drop(["weight"] if outcome.weights is None else [])


def _sample(rows: pl.DataFrame, classes: Array, weight: Array) -> Weighted:
    known = np.flatnonzero(classes != UNKNOWN)
    taken, weight = separation_sample(classes[known] == FRAUD, weight[known])
    return rows[known[taken]], weight


def _log_separation(before: Weighted, after: Weighted, schema: Schema) -> None:
    as_table = schema.model_copy(update={"shape": "table"})
    if all(column.type == "identifier" or column.name == schema.roles.label for column in schema.columns):
        return
    inputs = choose_inputs(before[0], as_table, Settings(), find_leaks=False)
    coder = Coder.learn(examples_of(before[0], inputs), inputs, Settings())
    found = coder.separation(*(coder.rows(examples_of(rows, inputs), weight) for rows, weight in (before, after)))
    for name, index in (("Davies-Bouldin", "davies_bouldin"), ("Xie-Beni", "xie_beni")):
        if (old := found["before"][index]) is not None and (new := found["after"][index]) is not None:
            log.info(f"{name} index of the two classes: {old:.3f} before, {new:.3f} after.")
