"""The review file, the spreadsheet and the command."""

import csv
import shutil
import signal
import sqlite3
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import counterfoil as cf
from counterfoil.review import adding, samples


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, table_model):
    monkeypatch.chdir(tmp_path)
    table_model.save("bank.cfm")
    return tmp_path


def said(review):
    return {s.id: (s.mark.authentic, [*map(tuple, s.mark.wrong)]) for s in review.samples if s.mark}


def lines_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def save_as(path, lines, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(lines)


def test_a_review_is_resumed_and_undone_step_by_step(table_model):
    review = cf.Review("bank.cfm", num_samples=5, seed=0)
    review.accept(1)
    review.reject(2, field="Income")
    review.reject(1)
    again = cf.Review(table_model, "bank.review")
    assert [s.rows.equals(t.rows) for s, t in zip(review.samples, again.samples, strict=True)] == [True] * 5
    assert said(again) == {1: (False, []), 2: (False, [("income", None)])}
    assert (again.undo(), said(again)[1]) == (1, (True, []))
    assert [again.undo() for _ in range(3)] == [2, 1, None]

    more = pl.concat(sample.rows for sample in cf.Review("bank.cfm", num_samples=10, seed=0).samples)
    assert more["income"].n_unique() == 10


def test_two_writers_lose_nothing():
    reviews = [cf.Review("bank.cfm", num_samples=40) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda sample: reviews[sample % 2].accept(sample), range(1, 41)))
    assert reviews[0].rounds[0].accepted == 40


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_mark_outlives_the_command(stop):
    command = [sys.executable, "-m", "counterfoil", "review", "bank.cfm"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            link = process.stdout.readline().strip()
            post = urllib.request.Request(
                f"{link}samples/3", b'{"authentic": true}', {"Origin": link.rsplit("/", 2)[0]}
            )
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(post).close()
        finally:
            process.send_signal(getattr(signal, stop))
        messages = process.stderr.read()
    assert said(cf.Review("bank.cfm")) == {3: (True, [])}
    assert stop == "SIGKILL" or (process.returncode, "1 of 100 samples marked" in messages) == (0, True)


def test_the_whole_loop_by_command_and_spreadsheet(run, clients, folder):
    clients(400, 0).write_csv("real.csv")
    assert run("fit real.csv -o bank.cfm --seed 0")[0] == run("review bank.cfm --export out.csv --seed 0")[0] == 0
    header, *lines = lines_of(folder / "out.csv")
    for line in lines:
        line[1:3] = ["No", "town"] if line[6] == "Elm" else ["YES ", ""]
    # As a German Excel saves it, sorted by another column and with a note beside it.
    lines = [[*line, "geprüft"] for line in sorted(lines, key=lambda line: line[5])]
    save_as(folder / "back.csv", [[*header, "Notiz"], *lines], "cp1252", delimiter=";")
    assert "100 new or changed marks" in run("review bank.cfm --import back.csv")[1]
    assert "Took 0 new" in run("review bank.cfm --import back.csv")[1]

    code, messages = run("fit real.csv --review bank.review -o second.cfm --seed 0")
    assert code == 0
    for part in ("Round 1: 100 of 100", "Avoided: town is 'Elm'", "Holdout, Detection AUC"):
        assert part in messages
    assert run("sample second.cfm -o twin.csv")[0] == 0
    assert set(pl.read_csv("twin.csv")["town"]) == {"Ash", "Oak"}
    assert "Round 2: 0 of 100" in run("review second.cfm --export out.csv")[1]
    assert not (folder / "second.review").exists()


def test_statements_go_through_a_spreadsheet(ledger_model, folder):
    review = cf.Review(ledger_model, "first.review", num_samples=4, seed=0)
    shutil.copy("first.review", "copy.review")
    review.accept(1)
    review.reject(2, field=["day", "amount"], row=3)
    review.reject(3, row=2)
    review.reject(4, field="balance")
    review.export_marks("out.csv")
    copy = cf.Review(ledger_model, "copy.review")
    assert copy.import_marks("out.csv") == 4
    assert said(copy) == said(review)
    assert len(lines_of(folder / "out.csv")) == 1 + sum(len(sample.rows) + 1 for sample in review.samples)


def test_cells_never_become_formulas(folder):
    rng = np.random.default_rng(0)
    texts = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3"]
    model = cf.fit(pl.DataFrame({"=name": rng.choice(texts, 100), "x": rng.normal(size=100).round(2)}), seed=0)
    review = cf.Review(model, "r.review", num_samples=30, seed=0)
    review.reject(1, field="=name")
    review.export_marks("out.csv")
    header, *lines = lines_of(folder / "out.csv")
    assert {header[3], lines[0][2], *(line[3] for line in lines)} == {f"'{text}" for text in ["=name", *texts]}
    review.undo()
    assert (review.import_marks("out.csv"), said(review)) == (1, {1: (False, [("=name", None)])})


@pytest.mark.parametrize(
    ("place", "cell", "message"),
    [
        (1, "x", "must be yes, no or empty"),
        (2, "incme", "no field 'incme'"),
        (0, "cf000000-00002", "another review"),
        (0, "2", "missing or has been changed"),
    ],
)
def test_a_mistake_in_a_sheet_saves_none_of_it(place, cell, message, folder):
    review = cf.Review("bank.cfm", num_samples=3)
    review.export_marks("out.csv")
    lines = lines_of(folder / "out.csv")
    lines[1][1], lines[2][1] = "yes", "no"
    lines[2][place] = cell
    save_as(folder / "out.csv", lines)
    with pytest.raises(cf.CounterfoilError, match=message):
        review.import_marks("out.csv")
    assert said(review) == {}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("review bank.cfm --file real.csv --export out.csv", "not a review file"),
        ("review bank.cfm --file bank.cfm --export out.csv", "never overwritten"),
        ("review bank.cfm --file newer.review --export out.csv", "Upgrade"),
        ("review bank.cfm --num-samples 0", "from 1 to 10,000"),
        ("review bank.cfm --import real.csv", "with the columns"),
        ("review bank.cfm --export real.csv", "already"),
        ("review bank.cfm --export out.xlsx", "as CSV"),
        ("review bank.cfm --port 70000", "not free"),
        ("review ledger.cfm --file bank.review", "other data"),
        ("fit real.csv --review nothing.review -o m.cfm", "no review file"),
        ("fit real.csv --review bank.review -o m.cfm", "no marks yet"),
        ("fit real.csv --review marked.review -o marked.review", "never overwritten"),
        ("fit real.csv --review real.csv -o m.cfm", "--import"),
        ("fit other.csv --review marked.review -o m.cfm", "lack 'extra'"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(line, message, run, clients, ledger_model, folder):
    clients(400, 0).write_csv("real.csv")
    clients(400, 0).with_columns(extra=1).write_csv("other.csv")
    ledger_model.save("ledger.cfm")
    cf.Review("bank.cfm", num_samples=2)
    cf.Review("bank.cfm", "marked.review", num_samples=2).accept(1)
    with closing(sqlite3.connect(shutil.copy("bank.review", "newer.review"))) as db:
        db.execute("PRAGMA user_version = 2")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    code, messages = run(line)
    assert (code, messages.count("Error: ")) == (2, 1)
    assert message in messages
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_export_does_not_replace_marks_that_were_never_imported(folder):
    review = cf.Review("bank.cfm", num_samples=3)
    review.export_marks("out.csv")
    review.export_marks("out.csv")
    lines = lines_of(folder / "out.csv")
    lines[1][1] = "yes"
    save_as(folder / "out.csv", lines)
    with pytest.raises(cf.CounterfoilError, match="--import"):
        review.export_marks("out.csv")
    review.import_marks("out.csv")
    review.export_marks("out.csv")
    assert lines_of(folder / "out.csv") == lines

    lines[1][1] = "no"  # a change of mind in the sheet is not lost either
    save_as(folder / "out.csv", lines)
    with pytest.raises(cf.CounterfoilError, match="--import"):
        review.export_marks("out.csv")
    review.import_marks("out.csv")
    review.accept(1)  # while one in the review only makes the sheet out of date
    review.export_marks("out.csv")
    assert lines_of(folder / "out.csv")[1][1] == "yes"


def test_a_very_long_statement_is_cut_and_not_trained_on(ledger_model, book, roles, monkeypatch):
    for module in (samples, adding):
        monkeypatch.setattr(module, "MOST_ROWS", 5)
    review = cf.Review(ledger_model, "long.review", num_samples=20, seed=0)
    assert max(len(sample.rows) for sample in review.samples) == 5
    for sample in review.samples:
        if len(sample.rows) == 5:
            review.accept(sample.id)
    assert cf.fit(book(30, 0), review="long.review", seed=0, **roles).lessons.added == 0


def test_samples_of_pandas_data_are_pandas(clients):
    review = cf.Review(cf.fit(clients(100, 0).to_pandas(), seed=0), "pandas.review", num_samples=3, seed=0)
    assert [(sample.id, sample.rows["age"][0] >= 18, len(sample.rows)) for sample in review.samples] == [
        (number, True, 1) for number in (1, 2, 3)
    ]


def test_a_round_that_an_older_version_began_is_resumed():
    stored = Path(__file__).parents[1] / "stored/format-1"
    review = cf.Review(cf.load(stored / "copula.cfm"), shutil.copy(stored / "copula.review", "old.review"))
    assert len(review.rounds) == 1
    assert said(review)


def test_format_1_still_opens(clients, folder):
    """Written as docs/review.md describes it, without the product's own writer."""
    row = {
        "age": clients(400, 0)["age"].mode().sort()[:1],
        "job": ["cook"],
        "income": [2000.0],
        "town": ["Elm"],
        "\x1fsample": [1],
    }
    pl.DataFrame(row).write_parquet("rows.parquet")
    with closing(sqlite3.connect("old.review")) as db:
        db.executescript("""
            PRAGMA application_id = 1128682070; PRAGMA user_version = 1;
            CREATE TABLE review (id, model); CREATE TABLE draws (round, parquet);
            CREATE TABLE rounds (number INTEGER PRIMARY KEY, sha256, shape, columns);
            CREATE TABLE samples (id INTEGER PRIMARY KEY, round, length, cells);
            CREATE TABLE marks (revision INTEGER PRIMARY KEY AUTOINCREMENT, sample, authentic, wrong);
            INSERT INTO rounds VALUES (1, '', 'table', '["age", "job", "income", "town"]');
            INSERT INTO samples VALUES (1, 1, 1, '[["40", "cook", "2000.00", "Elm"]]');
            INSERT INTO marks VALUES (1, 1, 0, '[["age", null]]'), (2, 1, 1, '[]');
        """)
        db.execute("INSERT INTO review VALUES ('abc123', ?)", [(folder / "bank.cfm").read_bytes()])
        db.execute("INSERT INTO draws VALUES (1, ?)", [(folder / "rows.parquet").read_bytes()])
        db.commit()
    assert cf.fit(clients(400, 0), review="old.review", holdout=clients(50, 2), seed=0).lessons.added == 1
