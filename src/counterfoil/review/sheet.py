"""Samples out to a spreadsheet, and their marks back. Only the marks are read, so a changed value changes nothing."""

import csv
import io
import re
from collections import defaultdict
from pathlib import Path

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.delimited_writing import unguarded
from counterfoil.files.formats import format_name
from counterfoil.files.layout import Dialect, Layout, unique_names
from counterfoil.files.text import read_text
from counterfoil.files.write import write
from counterfoil.review.file import ReviewFile
from counterfoil.review.samples import Mark, Pointer
from counterfoil.schema.given import match_name

KEY, VERDICT, FIELD = "review sample", "authentic?", "wrong field"
FIELD_SEPARATOR = "|"
_VERDICTS = dict.fromkeys(("yes", "y", "true", "1", "ok", "authentic", "accept", "accepted"), True)
_VERDICTS |= dict.fromkeys(("no", "n", "false", "0", "not authentic", "reject", "rejected"), False)
# It starts with letters, so that no spreadsheet takes it for a number or a date.
_KEY = re.compile(r"cf(?P<review>[0-9a-f]+)-(?P<sample>\d{1,9})(?:-row(?P<row>\d{1,9}))?")


def write_sheet(file: ReviewFile, number: int, statements: bool, path: Path) -> None:
    """A statement has a line of its own for its mark, and then a line for each row."""
    _check_format(path)
    if path.exists():
        _check_replaceable(file, path)
    ids, columns, marks, review = file.sample_ids(number), file.columns(number), file.marks(), file.id
    cells, lines = file.cells(ids[0], ids[-1]), []
    for sample in ids:
        key, mark, rows = f"cf{review}-{sample:05}", marks.get(sample), cells[sample]
        lines.append([key, *_marked(mark, None), *([""] * len(columns) if statements else rows[0])])
        for place, row in enumerate(rows if statements else [], 1):
            lines.append([f"{key}-row{place:05}", *_marked(mark, place), *row])
    names = unique_names([KEY, VERDICT, FIELD, *columns])
    frame = pl.DataFrame(lines, dict.fromkeys(names, pl.String), orient="row").select(pl.all().replace("", None))
    write(frame, path, Layout(dialect=Dialect(byte_order_mark=True, line_end="\r\n")))


def _marked(mark: Mark | None, row: int | None) -> tuple[str, str]:
    here = [pointer for pointer in mark.wrong if pointer.row == row] if mark else []
    verdict = "" if not mark or (row and not here) else "yes" if mark.authentic else "no"
    return verdict, f" {FIELD_SEPARATOR} ".join(pointer.field for pointer in here if pointer.field)


def _check_replaceable(file: ReviewFile, path: Path) -> None:
    """Somebody may have spent hours on a sheet of that name."""
    try:
        marks = _marks(file, path)
    except CounterfoilError:
        raise CounterfoilError(f"{path} already exists, and is no sound sheet of this review. Name another.") from None
    saved = {(sample, mark.says) for sample, mark in file.every_mark()}
    if any((sample, mark.says) not in saved for sample, mark in marks.items()):
        raise CounterfoilError(
            f"{path} has marks that the review lacks. Take them with --import, or name another file."
        )


def read_sheet(file: ReviewFile, path: Path) -> int:
    """Save the marks that are new or changed, or none if there is a mistake, and give their number."""
    said = {sample: mark.says for sample, mark in file.marks().items()}
    marks = {sample: mark for sample, mark in _marks(file, path).items() if said.get(sample) != mark.says}
    try:
        file.set_marks(marks)
    except CounterfoilError as error:
        raise CounterfoilError(f"No mark of {path} was saved. {error}") from error
    return len(marks)


def _marks(file: ReviewFile, path: Path) -> dict[int, Mark]:
    verdicts, wrong = defaultdict[int, set[bool]](set), defaultdict[int, list[Pointer]](list)
    review, columns = file.id, file.columns(1)
    for key, verdict, fields in _lines(path):
        if not (found := _KEY.fullmatch(key.lower())):
            raise CounterfoilError(f"{path} has a mark on a line whose {KEY!r} is missing or has been changed.")
        if found["review"] != review:
            raise CounterfoilError(f"{path} was written from another review than {file.path}.")
        if (authentic := _VERDICTS.get(verdict.lower() or "no")) is None:
            raise CounterfoilError(f"{path}: the mark of {key} must be yes, no or empty.")
        sample, row = int(found["sample"]), int(found["row"]) if found["row"] else None
        if authentic and fields:
            raise CounterfoilError(f"{path}: {key} is marked authentic, but names a wrong field.")
        if not (authentic and row):  # one sound row does not settle a statement
            verdicts[sample].add(authentic)
        if not authentic:
            names = [fields] if match_name(fields, columns) else re.split(f"[{FIELD_SEPARATOR},;]", fields)
            wrong[sample] += [Pointer(match_name(name.strip(), columns) or name.strip() or None, row) for name in names]
    if both := [sample for sample, found in verdicts.items() if len(found) > 1]:
        raise CounterfoilError(f"{path}: sample {both[0]} is marked both yes and no.")
    return {sample: Mark(found.pop(), tuple(filter(any, wrong[sample]))) for sample, found in verdicts.items()}


def _lines(path: Path) -> list[tuple[str, str, str]]:
    """The key, the verdict and the wrong fields of each line that has a mark.

    The reader of data is no use here: it would take a statement's own line for a note, and leave it out.
    """
    _check_format(path)
    if not path.is_file():
        raise CounterfoilError(f"There is no file {path}.")
    text, _ = read_text(path)
    for separator in ",;\t":
        try:
            lines = csv.DictReader(io.StringIO(text), delimiter=separator, restval="", strict=True)
            names = [match_name(name, list(lines.fieldnames or [])) for name in (KEY, VERDICT, FIELD)]
            if None not in names:
                cells = pl.DataFrame([[line[name].strip() for name in names] for line in lines], orient="row")
                return [line for line in zip(*map(unguarded, cells), strict=True) if line[1] or line[2]]
        except csv.Error:
            continue
    raise CounterfoilError(f"{path} must be CSV with the columns {KEY!r}, {VERDICT!r} and {FIELD!r}, as from --export.")


def _check_format(path: Path) -> None:
    if format_name(path) != "delimited":
        raise CounterfoilError(f"Marks go out and come back as CSV, and {path} is not named so. Save it as .csv.")
