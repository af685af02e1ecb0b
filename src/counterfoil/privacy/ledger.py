"""A bank's privacy ledger: its budget, and every job that has been paid for from it.

A job is paid for in full before its first release, and the epsilons and deltas of jobs add up. That sum holds
however each job was chosen in the light of the last, which the tighter rules for fixed plans do not.
The file is SQLite, so that a release and its record are one durable step under one lock.
"""

import math
import secrets
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from counterfoil.errors import CounterfoilError
from counterfoil.privacy.guarantee import Unit

IN_FOLDER = "privacy.ledger"  # a bank's ledger, in its folder
VERSION, APPLICATION = 1, 0x43464C47
DEFAULT_TOTAL_DELTA = 1e-5
ROUNDING = 1 + 1e-9  # so that ten jobs of 0.1 fit a budget of 1
WAIT_SECONDS = 600
TABLES = (
    "CREATE TABLE budget (epsilon REAL NOT NULL, delta REAL NOT NULL, date TEXT NOT NULL)",
    "CREATE TABLE jobs (job TEXT PRIMARY KEY, date TEXT NOT NULL, purpose TEXT NOT NULL, epsilon REAL NOT NULL,"
    " delta REAL NOT NULL, unit TEXT NOT NULL, terms TEXT NOT NULL, releases INTEGER NOT NULL DEFAULT 0,"
    " last_round INTEGER NOT NULL DEFAULT -1, last_reply BLOB)",
)


class OverBudget(CounterfoilError):
    """The ledger refuses to pay."""


def ledger_file(path: str | Path) -> Path:
    """The file that `path` is, or the one in the bank's folder that it is."""
    path = Path(path).expanduser()
    if path.is_dir() and not (path / IN_FOLDER).is_file():  # a lost ledger must not come back as a fresh budget
        raise CounterfoilError(f"There is no privacy ledger in the folder {path}.")
    return path / IN_FOLDER if path.is_dir() else path


class PrivacyLedger:
    """Open the ledger in a file or a bank's folder. `with_budget` makes one. Processes and threads may share it."""

    def __init__(self, path: str | Path | None, *, create: bool = False) -> None:
        self.path = None if path is None else ledger_file(path)
        if self.path and not create and not self.path.is_file():
            raise CounterfoilError(
                f"There is no privacy ledger {self.path}. Start one with: counterfoil federate ledger {self.path} "
                "--budget EPSILON"
            )
        self._lock = threading.RLock()
        with self._errors():
            self._db = sqlite3.connect(
                self.path or ":memory:", timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._db.execute("PRAGMA synchronous = EXTRA")
        self._db.row_factory = sqlite3.Row
        with self._transaction() as db:
            if create and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                for command in (*TABLES, f"PRAGMA user_version = {VERSION}", f"PRAGMA application_id = {APPLICATION}"):
                    db.execute(command)
            if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION:
                raise CounterfoilError(f"{self.path} is not a privacy ledger.")
            if db.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise CounterfoilError(f"{self.path} was written by a newer Counterfoil. Upgrade to open it.")

    @classmethod
    def with_budget(cls, path: str | Path | None, epsilon: float, delta: float | None = None) -> Self:
        """Make a ledger, or change the total budget of one. What was spent stays spent. No path means in memory."""
        if not (0 < epsilon < math.inf and (delta is None or 0 < delta < 1)):
            raise CounterfoilError("A budget needs an epsilon above 0 and a delta between 0 and 1.")
        ledger = cls(path, create=True)
        with ledger._transaction() as db:
            before = ledger.summary()["budget"]
            after = {"epsilon": epsilon, "delta": delta or before["delta"] or DEFAULT_TOTAL_DELTA}
            if after != before:
                db.execute("INSERT INTO budget VALUES (?, ?, ?)", (*after.values(), _now()))
        return ledger

    def summary(self) -> dict[str, Any]:
        """`budget`, `spent` and `left`, each an epsilon and a delta; the `unit`; the `jobs`; and past `budgets`."""
        with self._transaction() as db:
            budgets = [dict(row) for row in db.execute("SELECT * FROM budget ORDER BY rowid")]
            fields = "job, date, purpose, epsilon, delta, unit, releases"
            jobs = [dict(row) for row in db.execute(f"SELECT {fields} FROM jobs ORDER BY rowid")]
        budget = {name: budgets[-1][name] if budgets else 0.0 for name in ("epsilon", "delta")}
        spent = {name: math.fsum(job[name] for job in jobs) for name in budget}
        left = {name: max(0.0, budget[name] - spent[name]) for name in budget}
        unit = jobs[0]["unit"] if jobs else None
        return {"budget": budget, "spent": spent, "left": left, "unit": unit, "jobs": jobs, "budgets": budgets}

    def check(self, epsilon: float, delta: float, unit: Unit, *, job: str | None = None, terms: str = "") -> bool:
        """Raise `OverBudget` if `spend` would. Returns whether `job` is paid for already."""
        if not (0 < epsilon < math.inf and 0 <= delta < 1):
            raise CounterfoilError("A job needs an epsilon above 0 and a delta between 0 and 1.")
        with self._transaction() as db:
            paid = db.execute("SELECT epsilon, delta, unit, terms FROM jobs WHERE job = ?", (job,)).fetchone()
            state = self.summary()
        if paid:
            if tuple(paid) != (epsilon, delta, unit, terms):
                raise OverBudget("This job was paid for on other terms. Start it as a new job.")
            return True
        if state["unit"] not in (None, unit):
            raise OverBudget(
                f"This privacy ledger protects each {state['unit']}, and the job would protect each {unit}."
            )
        for name, asked in (("epsilon", epsilon), ("delta", delta)):
            if state["spent"][name] + asked > state["budget"][name] * ROUNDING:
                raise OverBudget(
                    f"The job asks for {name} {asked:g}, but only {state['left'][name]:.4g} is left of the privacy "
                    f"budget of {state['budget'][name]:g}."
                )
        return False

    def spend(
        self, purpose: str, epsilon: float, delta: float, unit: Unit, *, job: str | None = None, terms: str = ""
    ) -> None:
        """Pay for a job, before anything of it is released. A named `job` is paid for once, on fixed `terms`."""
        with self._transaction() as db:
            if not self.check(epsilon, delta, unit, job=job, terms=terms):
                db.execute(
                    "INSERT INTO jobs (job, date, purpose, epsilon, delta, unit, terms) VALUES (?, ?, ?, ?, ?, ?, ?)",
                    (job or secrets.token_hex(8), _now(), purpose, epsilon, delta, unit, terms),
                )

    def release(self, job: str, round: int, make: Callable[[], bytes]) -> bytes:
        """A paid job's reply for one round: made once, on disk before it is returned, and the same when asked again.

        Rounds may be skipped, but only the latest can be asked for again.
        """
        with self._transaction() as db:
            row = db.execute("SELECT last_round, last_reply FROM jobs WHERE job = ?", (job,)).fetchone()
            if row is None:
                raise OverBudget("This job has not been paid for.")
            if round < row["last_round"]:
                raise OverBudget(f"Round {round} of this job is past, and answering it again would spend twice.")
            if round == row["last_round"]:
                return bytes(row["last_reply"])
            reply = make()
            db.execute(
                "UPDATE jobs SET releases = releases + 1, last_round = ?, last_reply = ? WHERE job = ?",
                (round, reply, job),
            )
        return reply

    def __del__(self) -> None:
        if hasattr(self, "_db"):
            self._db.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._errors():
            if self._db.in_transaction:
                yield self._db
                return
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield self._db

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise CounterfoilError(f"Could not use {self.path} as a privacy ledger: {error}.") from error


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
