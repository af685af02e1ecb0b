"""What `fraud train` and `fraud score` do with a scheduler."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any

import dask
import polars as pl
from distributed import Client

from counterfoil.cluster.connection import explained
from counterfoil.cluster.workers import Cluster
from counterfoil.files import folder
from counterfoil.files.layout import Layout
from counterfoil.files.place import Place
from counterfoil.files.scan import Scan
from counterfoil.files.source import Source, load_like
from counterfoil.files.write import write
from counterfoil.fraud.boosting import check_gpu
from counterfoil.fraud.card import Card
from counterfoil.fraud.cluster.blocks import Block, Blocks
from counterfoil.fraud.cluster.exchange import history_features, marker
from counterfoil.fraud.detector import ALERT, Detector
from counterfoil.fraud.inputs import label_column
from counterfoil.fraud.reading import Reader, scored_layout, with_verdicts
from counterfoil.fraud.settings import Settings
from counterfoil.fraud.spread import columns_of
from counterfoil.fraud.training import train
from counterfoil.history.features import UNKNOWN, Features
from counterfoil.history.marks import History
from counterfoil.progress import track
from counterfoil.schema.infer import describe_roles
from counterfoil.schema.roles import positive_class

log = logging.getLogger(__name__)


@contextmanager
def _cluster_of(client: Client) -> Iterator[Cluster]:
    # Jobs carry labels and choices of rows, on purpose.
    with explained(), dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        yield Cluster(client)


def train_on(client: Client, data: Any, options: Any, settings: Settings) -> tuple[Detector, Card, Source]:
    """The detector, its card, and the data's schema and layout with a row for each value of the label."""
    with _cluster_of(client) as cluster:
        blocks = Blocks.of(data, cluster)
        if settings.gpu:
            client.run(check_gpu, settings.gpu, "on a worker")
        scan = Scan.open(data, **options)
        assert scan is not None
        glimpse = scan.glimpse()
        like = Source(glimpse.frame.clear(), glimpse.schema, glimpse.layout)
        rows = blocks.spread(lambda raw: load_like(raw, like).frame)
        schema, label = like.schema.model_copy(deep=True), label_column(rows, like.schema)
        if schema.roles.label:
            schema.roles.positive = schema.roles.positive or positive_class(label.to_series())
        classes = Source(label.unique(), schema, like.layout, scan.place)
        log.info(f"Read {len(rows):,} rows of {scan.place.name} as a {schema.shape}. Roles: {describe_roles(schema)}.")
        return *train(rows, schema, settings), classes


def score_on(
    client: Client, detector: Detector, reader: Reader, data: Any, past: Any, output: Place
) -> tuple[int, int]:
    """Write the scored rows in their order, and count the alerts and the rows. `past` is None if `data` holds it."""
    with _cluster_of(client) as cluster:
        blocks, history, alerts = Blocks.of(data, cluster), detector.inputs.history, 0
        sources = [blocks] if past is None or history is None else [blocks, Blocks.of(past, cluster)]
        features = _features(detector, history, reader, sources) if history else repeat({})
        scoring = _Scoring(detector, reader, scored_layout(blocks.layout), folder.is_folder(output))

        def batches() -> Iterator[Any]:
            nonlocal alerts
            scored = cluster.in_order(scoring, zip(blocks.blocks, features, strict=False))
            for block, (batch, found) in zip(blocks.blocks, scored, strict=True):
                alerts += found
                advance(len(block))
                yield batch

        with track("Scoring", len(blocks)) as advance:
            write(batches(), output, scoring.layout, detector.inputs.data)
        return alerts, len(blocks)


def _features(detector: Detector, history: History, reader: Reader, sources: list[Blocks]) -> Iterator[Any]:
    """A future of each block's history features. The cluster may forget one once it has been taken and used."""
    typed = [blocks.spread(partial(_for_history, reader)) for blocks in sources]
    keys = history.shared_keys(*map(columns_of, typed)) if len(typed) > 1 else []
    marks = [rows.map(marker(history, keys)) for rows in typed]
    del typed
    labelled = (own.map(lambda block: (block["label"] != UNKNOWN).any()).results() for own in marks)
    detector.check_history(True, any(map(any, labelled)))
    futures = history_features(history, *marks).blocks[::-1]
    return (futures.pop() for _ in range(len(futures)))


def _for_history(reader: Reader, raw: pl.DataFrame) -> pl.DataFrame:
    source = reader(raw, reader.inputs.needed_in_past)
    return pl.DataFrame([values for values in source.frame if values.name in source.schema.names])


@dataclass
class _Scoring:
    detector: Detector
    reader: Reader
    layout: Layout  # of the output
    as_part: bool

    def __call__(self, job: tuple[Block, Features]) -> tuple[pl.DataFrame | bytes, int]:
        """The block's rows as they were read, with their verdicts; and the number of alerts."""
        raw, inputs = job[0].read(), self.detector.inputs
        typed = self.reader(raw, inputs.needed).frame
        verdicts = self.detector.verdicts(typed, self.detector.scorer.coder(inputs.joined(typed, job[1])))
        rows = with_verdicts(raw, verdicts)
        return folder.encoded(rows, self.layout) if self.as_part else rows, int(verdicts[ALERT].sum())
