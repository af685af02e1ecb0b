"""Writing typed rows to a file or a database, whole or not at all."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain, combinations
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import atomic, check_output
from counterfoil.files.formats import ONLY_READ, format_of, is_statement
from counterfoil.files.frames import restore
from counterfoil.files.layout import Layout
from counterfoil.files.place import Place
from counterfoil.schema.model import Schema

__all__ = ["Rows", "check_data_output", "check_data_outputs", "restore", "write", "write_together"]

Named = str | os.PathLike[str]


class Rows(NamedTuple):
    """The arguments of `write`."""

    frames: pl.DataFrame | Iterable[pl.DataFrame]
    output: Named
    layout: Layout | None = None
    schema: Schema | None = None


def check_data_output(output: Named, inputs: Iterable[Any] = ()) -> Place:
    """Refuse, before any work, a place that rows cannot be written to, or that is one of the inputs."""
    place = Place.of(output)
    if place.is_database:
        from counterfoil.files.sql import writing

        writing.check(place, [source for source in map(Place.named_by, inputs) if source])
        return place
    path = Path(place)
    check_output(path, inputs)
    format_of(path)
    for extension, instead in ONLY_READ.items():
        if path.name.lower().endswith(extension):
            raise CounterfoilError(f"{extension} files are only read. Write {instead}.")
    if is_statement(path):
        from counterfoil.files.statements import writing as statements

        statements.check(place)
    else:
        place.allow()
    return place


def check_data_outputs(outputs: Iterable[Named | None], inputs: Iterable[Any] = ()) -> list[Place]:
    """The same for several, which must also differ from each other."""
    inputs = list(inputs)
    places = [check_data_output(output, inputs) for output in outputs if output is not None]
    for one, other in combinations(places, 2):
        if (_store(one), one.settings.get("table")) == (_store(other), other.settings.get("table")):
            raise CounterfoilError(f"Two outputs are both {one}. They need a file or a table each.")
    return places


def write(
    frames: pl.DataFrame | Iterable[pl.DataFrame],
    output: Named,
    layout: Layout | None = None,
    schema: Schema | None = None,
) -> None:
    """Write a frame, or batches of one as they come. A statement's roles are inferred unless `schema` gives them."""
    write_together(Rows(frames, output, layout, schema))


def write_together(*jobs: Rows) -> None:
    """Write to several places in turn, and let the outputs appear only when all are ready."""
    places = check_data_outputs(job.output for job in jobs)
    with ExitStack() as unfinished:
        transactions: dict[Any, Any] = {}
        for (frames, _, layout, schema), place in zip(jobs, places, strict=True):
            batches, layout = _batches(frames, place), layout or Layout()
            if place.is_database:
                from counterfoil.files.sql import writing

                if _store(place) not in transactions:
                    transactions[_store(place)] = unfinished.enter_context(writing.transaction(place))
                writing.write(batches, transactions[_store(place)], place, layout, schema)
                continue
            scratch = unfinished.enter_context(atomic(Path(place)))
            if is_statement(scratch):
                from counterfoil.files.statements.writing import as_entries

                entries, layout = as_entries(batches, place, layout, schema)
                batches = [entries]
            format_of(scratch).write(batches, scratch, layout)


def _store(place: Place) -> Path | str | None:
    return place.path.resolve() if place.path else place.url


def _batches(frames: pl.DataFrame | Iterable[pl.DataFrame], place: Place) -> Iterable[pl.DataFrame]:
    batches = iter([frames] if isinstance(frames, pl.DataFrame) else frames)
    if (first := next(batches, None)) is None:
        raise CounterfoilError(f"There are no rows to write to {place}.")
    return chain([first], batches)
