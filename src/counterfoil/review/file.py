"""The review file: an SQLite database, so that a mark is on disk at once and two writers cannot lose each other's."""

import hashlib
import io
import json
import secrets
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import check_output
from counterfoil.review.lessons import Round
from counterfoil.review.samples import SAMPLE, Mark, Pointer
from counterfoil.schema.given import match_name, suggestion

APPLICATION_ID = int.from_bytes(b"CFRV")
FORMAT_VERSION = 1
MOST_MODEL_BYTES = 950 * 1000**2  # SQLite holds up to 10 ** 9 in one row
SECONDS_TO_WAIT = 30  # for another writer

_TABLES = (
    "review (id TEXT NOT NULL, model BLOB NOT NULL)",
    "rounds (number INTEGER PRIMARY KEY, sha256 TEXT NOT NULL UNIQUE, shape TEXT NOT NULL, columns TEXT NOT NULL)",
    "samples (id INTEGER PRIMARY KEY, round INTEGER NOT NULL, length INTEGER NOT NULL, cells TEXT NOT NULL)",
    "draws (round INTEGER NOT NULL, parquet BLOB NOT NULL)",
    "marks (revision INTEGER PRIMARY KEY AUTOINCREMENT, sample INTEGER NOT NULL, authentic INTEGER, wrong TEXT)",
)
_STANDING = "SELECT sample, authentic, max(revision) FROM marks GROUP BY sample"


class Overtaken(CounterfoilError):
    """The sample was marked somewhere else in the meantime."""


@dataclass(frozen=True)
class ReviewFile:
    """Samples are numbered from 1 across all rounds. Marks are only appended, and a sample's last one stands."""

    path: Path

    def begin_round(self, model: bytes, shape: str, columns: list[str]) -> int:
        """The number of this model's round, which is a new one unless the model has been reviewed here before."""
        if len(model) > MOST_MODEL_BYTES:
            raise CounterfoilError(f"A model under review may have up to {MOST_MODEL_BYTES // 1000**2} MB.")
        digest = _digest(model)
        with self._open(write=True, create=True) as db:
            if found := db.execute("SELECT number FROM rounds WHERE sha256 = ?", [digest]).fetchone():
                return int(found[0])
            last = db.execute("SELECT shape, columns FROM rounds ORDER BY number DESC").fetchone()
            if last and (last[0] != shape or not {*columns} <= {*json.loads(last[1])}):
                raise CounterfoilError(f"{self.path} is the review of other data. Name another with --file.")
            db.execute("UPDATE review SET model = ?", [model])
            added = db.execute("INSERT INTO rounds VALUES (NULL, ?, ?, ?)", [digest, shape, json.dumps(columns)])
            return int(added.lastrowid or 0)

    def has_reviewed(self, model: bytes) -> bool:
        with self._open() as db:
            return bool(db.execute("SELECT 1 FROM rounds WHERE sha256 = ?", [_digest(model)]).fetchone())

    def add_samples(self, number: int, typed: pl.DataFrame, text: pl.DataFrame) -> None:
        with self._open(write=True) as db:
            first = db.execute("SELECT coalesce(max(id), 0) + 1 FROM samples").fetchone()[0]
            for place, rows in enumerate(text.partition_by(SAMPLE, include_key=False)):
                cells = json.dumps(rows.rows(), ensure_ascii=False)
                db.execute("INSERT INTO samples VALUES (?, ?, ?, ?)", [first + place, number, len(rows), cells])
            typed.with_columns(typed[SAMPLE] + first).write_parquet(parquet := io.BytesIO())
            db.execute("INSERT INTO draws VALUES (?, ?)", [number, parquet.getvalue()])

    def set_marks(self, marks: Mapping[int, Mark], *, unless_overtaken: bool = False) -> int:
        """Save all the marks or none, and give the last revision. To check, each mark names the one it replaces."""
        with self._open(write=True) as db:
            for sample, mark in marks.items():
                wrong = self._checked(db, sample, mark)
                if unless_overtaken and _standing_revision(db, sample) not in (None, mark.revision):
                    raise Overtaken("This sample has just been marked somewhere else. Look again before you change it.")
                db.execute("INSERT INTO marks VALUES (NULL, ?, ?, ?)", [sample, mark.authentic, json.dumps(wrong)])
            return int(db.execute("SELECT coalesce(max(revision), 0) FROM marks").fetchone()[0])

    def undo(self, number: int, revision: int | None = None) -> int | None:
        """Take back a mark, by default the round's last, and give its sample."""
        with self._open(write=True) as db:
            found = db.execute(
                "SELECT revision, sample FROM marks JOIN samples ON id = sample "
                "WHERE round = ? AND revision = coalesce(?, revision) ORDER BY revision DESC",
                [number, revision],
            ).fetchone()
            if not found:
                return None
            if _standing_revision(db, found[1]) != found[0]:
                raise Overtaken("That sample has since been marked somewhere else, so nothing was undone.")
            db.execute("DELETE FROM marks WHERE revision = ?", [found[0]])
            return int(found[1])

    @property
    def id(self) -> str:
        with self._open() as db:
            return str(db.execute("SELECT id FROM review").fetchone()[0])

    def model(self) -> bytes:
        """The model file of the last round."""
        with self._open() as db:
            return bytes(db.execute("SELECT model FROM review").fetchone()[0])

    def columns(self, number: int) -> list[str]:
        with self._open() as db:
            return list(json.loads(db.execute("SELECT columns FROM rounds WHERE number = ?", [number]).fetchone()[0]))

    def sample_ids(self, number: int) -> list[int]:
        with self._open() as db:
            return [row[0] for row in db.execute("SELECT id FROM samples WHERE round = ? ORDER BY id", [number])]

    def cells(self, first: int, last: int) -> dict[int, list[list[str]]]:
        """The text of the samples in a range, row by row."""
        with self._open() as db:
            found = db.execute("SELECT id, cells FROM samples WHERE id BETWEEN ? AND ?", [first, last])
            return {sample: json.loads(cells) for sample, cells in found}

    def typed(self, number: int | None = None) -> list[pl.DataFrame]:
        with self._open() as db:
            found = db.execute("SELECT parquet FROM draws WHERE round = coalesce(?, round) ORDER BY rowid", [number])
            return [pl.read_parquet(parquet) for (parquet,) in found]

    def marks(self) -> dict[int, Mark]:
        """Those that stand."""
        return dict(self.every_mark())

    def every_mark(self) -> list[tuple[int, Mark]]:
        """Each with its sample, oldest first. Those that have been replaced are here too."""
        with self._open() as db:
            found = db.execute("SELECT sample, authentic, wrong, revision FROM marks ORDER BY revision")
            return [
                (sample, Mark(bool(authentic), tuple(Pointer(*each) for each in json.loads(wrong)), revision))
                for sample, authentic, wrong, revision in found
            ]

    def rounds(self) -> list[Round]:
        with self._open() as db:
            found = db.execute(
                "SELECT number, count(id), total(authentic), total(NOT authentic) FROM rounds LEFT JOIN samples "
                f"ON round = number LEFT JOIN ({_STANDING}) ON sample = id GROUP BY number ORDER BY number"
            )
            return [Round(number=row[0], samples=row[1], accepted=row[2], rejected=row[3]) for row in found]

    def _checked(self, db: sqlite3.Connection, sample: int, mark: Mark) -> list[Pointer]:
        query = "SELECT length, columns, shape FROM samples JOIN rounds ON round = number WHERE id = ?"
        if not (found := db.execute(query, [sample]).fetchone() if 0 < sample < 2**63 else None):
            raise CounterfoilError(f"The review has no sample {sample}.")
        if mark.authentic and mark.wrong:
            raise CounterfoilError(f"Sample {sample} cannot be authentic and have something wrong.")
        wrong, columns = [], json.loads(found[1])
        for field, row in mark.wrong:
            if (name := field and match_name(field, columns)) is None and field is not None:
                raise CounterfoilError(f"Sample {sample} has no field {field!r}. {suggestion(field, columns)}")
            if row is not None and not 1 <= row <= found[0]:
                raise CounterfoilError(f"Sample {sample} has rows 1 to {found[0]}, and no row {row}.")
            wrong.append(Pointer(name or None, row if found[2] == "ledger" else None))
        return [pointer for pointer in dict.fromkeys(wrong) if any(pointer)]

    @contextmanager
    def _open(self, *, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction, which is kept only if the block succeeds."""
        if create:
            check_output(self.path)
        elif not self.path.is_file():
            raise CounterfoilError(f"There is no review file {self.path}. `counterfoil review MODEL` makes one.")
        try:
            with closing(sqlite3.connect(self.path.absolute(), timeout=SECONDS_TO_WAIT, isolation_level=None)) as db:
                db.execute("PRAGMA trusted_schema = OFF")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                if create and not self.path.stat().st_size:
                    _make_tables(db)
                self._check_format(db)
                yield db
                db.execute("COMMIT")
        except sqlite3.OperationalError as error:
            raise CounterfoilError(f"Could not use {self.path}: {error}.") from error
        except (sqlite3.DatabaseError, json.JSONDecodeError, pl.exceptions.PolarsError) as error:
            raise self._not_a_review() from error

    def _check_format(self, db: sqlite3.Connection) -> None:
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise self._not_a_review()
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise CounterfoilError(
                f"{self.path} has review format {version}, and this Counterfoil reads up to format {FORMAT_VERSION}. "
                "Upgrade Counterfoil to open it."
            )

    def _not_a_review(self) -> CounterfoilError:
        hint = " To use marks from a spreadsheet, first run `counterfoil review MODEL --import FILE`."
        is_sheet = self.path.suffix.lower() in (".csv", ".tsv", ".xlsx")
        return CounterfoilError(f"{self.path} is not a review file, or it is damaged.{hint * is_sheet}")


def _digest(model: bytes) -> str:
    return hashlib.sha256(model).hexdigest()


def _standing_revision(db: sqlite3.Connection, sample: int) -> int | None:
    return db.execute("SELECT max(revision) FROM marks WHERE sample = ?", [sample]).fetchone()[0]


def _make_tables(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    for table in _TABLES:
        db.execute(f"CREATE TABLE {table}")
    db.execute("INSERT INTO review VALUES (?, x'')", [secrets.token_hex(3)])
