"""New rows, read with the types that a detector was trained on and given back with its verdicts."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from counterfoil.files.layout import Layout, unique_names
from counterfoil.files.options import reading_options
from counterfoil.files.source import Source, load_like
from counterfoil.fraud.detector import ALERT, REASONS, SCORE
from counterfoil.fraud.inputs import Inputs


@dataclass
class Reader:
    inputs: Inputs
    layout: Layout  # of the training data
    options: dict[str, Any]

    def __call__(self, data: Any, needed: list[str]) -> Source:
        """All columns. Those that the detector has a use for are typed, and the `needed` ones must be there."""
        inputs, roles = self.inputs, self.inputs.data.roles
        useful = {*needed, roles.label, roles.account, *(inputs.history.keys if inputs.history else ())}
        schema = inputs.data.model_copy(update={"columns": [own for own in inputs.data.columns if own.name in useful]})
        optional = set(schema.names) - set(needed)
        # No rows, but the time zones and spellings of training, which settle what a few new rows leave open.
        empty = pl.DataFrame(schema={name: pl.Datetime("us", inputs.zones.get(name)) for name in schema.names})
        like = Source(empty, schema, self.layout)
        source = load_like(data, like, optional=optional, keep_extra=True, **reading_options(self.options))
        source.frame = inputs.conformed(source.frame)
        return source


def with_verdicts(rows: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    return rows.rename(_moved(rows.columns)).hstack(verdicts)


def scored_layout(layout: Layout) -> Layout:
    """The layout of what `with_verdicts` gives."""
    moved, columns = _moved(list(layout.columns)), {}
    for name, column in layout.columns.items():
        columns[moved.get(name, name)] = column.model_copy(update={"label": moved[name]}) if name in moved else column
    return layout.model_copy(update={"columns": columns})


def _moved(names: list[str]) -> dict[str, str]:
    """Scores that the rows already had stay, under the next free name."""
    added = [SCORE, ALERT, REASONS]
    free = unique_names([*added, *names])[len(added) :]
    return {old: new for old, new in zip(names, free, strict=True) if old in added}
