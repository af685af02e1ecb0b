"""Writing typed rows to a file, a folder of parts or a database, whole or not at all."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain, combinations, permutations
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files import folder
from counterfoil.files.atomic import atomic, check_output
from counterfoil.files.formats import ONLY_READ, format_of, is_statement
from counterfoil.files.layout import Layout
from counterfoil.files.place import Place
from counterfoil.schema.model import Schema

Named = str | os.PathLike[str]
# Frames; for a folder, also what `folder.encoded` made of them.
Batches = pl.DataFrame | Iterable[pl.DataFrame] | Iterable[bytes]


class Rows(NamedTuple):
    """The arguments of `write`."""

    frames: Batches
    output: Named
    layout: Layout | None = None
    schema: Schema | None = None


def check_data_output(output: Named, inputs: Iterable[Any] = ()) -> Place:
    """Refuse, before any work, a place that rows cannot be written to, or that is one of the inputs."""
    place = Place.of(output)
    if place.is_database:
        from counterfoil.files.sql import writing

        writing.check(place, [source for source in map(Place.named_by, inputs) if source])
    elif folder.is_folder(place):
        folder.check(place, inputs)
    else:
        _check_file(place, inputs)
    return place


def check_data_outputs(outputs: Iterable[Named | None], inputs: Iterable[Any] = ()) -> list[Place]:
    """The same for several, which must also differ from each other."""
    inputs = list(inputs)
    places = [check_data_output(output, inputs) for output in outputs if output is not None]
    for one, other in combinations(places, 2):
        if (_store(one), one.settings.get("table")) == (_store(other), other.settings.get("table")):
            raise CounterfoilError(f"Two outputs are both {one}. They need a file or a table each.")
    for one, other in permutations(places, 2):
        check_outside(one.path, other)
    return places


def check_outside(path: Path | None, output: Place) -> None:
    """Refuse a second output that would be lost when the folder `output` is replaced."""
    if path and output.path and output.path.resolve() in path.resolve().parents:
        raise CounterfoilError(f"{path} is inside {output}, which may hold only parts. Choose a place outside it.")


def write(frames: Batches, output: Named, layout: Layout | None = None, schema: Schema | None = None) -> None:
    """Write a frame, or batches of one as they come. A statement's roles are inferred unless `schema` gives them."""
    write_together(Rows(frames, output, layout, schema))


def write_together(*jobs: Rows) -> None:
    """Write to several places in turn, and let the outputs appear only when all are ready."""
    places = check_data_outputs(job.output for job in jobs)
    with ExitStack() as unfinished:
        transactions: dict[Any, Any] = {}
        for (frames, _, layout, schema), place in zip(jobs, places, strict=True):
            layout = layout or Layout()
            if place.is_database:
                from counterfoil.files.sql import writing

                batches = _batches(frames, place)  # before the transaction: the first may be long in coming
                if _store(place) not in transactions:
                    transactions[_store(place)] = unfinished.enter_context(writing.transaction(place))
                writing.write(batches, transactions[_store(place)], place, layout, schema)
            elif folder.is_folder(place):
                scratch = unfinished.enter_context(folder.atomic_folder(place))
                folder.write(_batches(frames, place), scratch, layout)
            else:
                scratch = unfinished.enter_context(atomic(Path(place)))
                _write_file(_batches(frames, place), scratch, place, layout, schema)


def _check_file(place: Place, inputs: Iterable[Any]) -> None:
    path = Path(place)
    check_output(path, inputs)
    if not path.suffix:
        raise CounterfoilError(
            f"The format of {path} is not known. Add an extension such as .csv, or a / for a folder of Parquet parts."
        )
    format_of(path)
    for extension, instead in ONLY_READ.items():
        if path.name.lower().endswith(extension):
            raise CounterfoilError(f"{extension} files are only read. Write {instead}.")
    if is_statement(path):
        from counterfoil.files.statements import writing

        writing.check(place)
    else:
        place.allow()


def _write_file(
    batches: Iterable[pl.DataFrame], scratch: Path, place: Place, layout: Layout, schema: Schema | None
) -> None:
    if is_statement(scratch):
        from counterfoil.files.statements.writing import as_entries

        entries, layout = as_entries(batches, place, layout, schema)
        batches = [entries]
    format_of(scratch).write(batches, scratch, layout)


def _store(place: Place) -> Path | str | None:
    return place.path.resolve() if place.path else place.url


def _batches(frames: Batches, place: Place) -> Iterable[Any]:
    batches = iter([frames] if isinstance(frames, pl.DataFrame) else frames)
    if (first := next(batches, None)) is None:
        raise CounterfoilError(f"There are no rows to write to {place}.")
    return chain([first], batches)
