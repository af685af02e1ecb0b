"""`fit`, `sample` and `synth` on a table, through the real command."""

import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest

import counterfoil as cf

COMMAND = [sys.executable, "-m", "counterfoil"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    columns = {"shop": rng.choice(["a", "b=c"], 300), "price": rng.gamma(2, 20, 300).round(2), "same": "x"}
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(columns).write_csv("real.csv", separator=";")
    pl.DataFrame(columns).head(5).write_csv("short.csv")
    (tmp_path / "empty.csv").touch()
    cf.fit("real.csv", seed=0).save("model.cfm")
    return tmp_path


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def test_synth_is_fit_then_sample(run, folder):
    wishes = "--num-rows 40 --where shop=b=c --seed 3"
    assert run("fit real.csv -o again.cfm --seed 3")[0] == 0
    assert run(f"sample again.cfm -o two.csv {wishes}")[0] == 0
    code, said = run(f"synth real.csv -o one.csv {wishes}")
    assert code == 0
    assert "Values kept: shop, same." in said
    assert (folder / "one.csv").read_bytes() == (folder / "two.csv").read_bytes()
    assert pl.read_csv("one.csv", separator=";")["shop"].to_list() == ["b=c"] * 40


def test_synth_with_a_report_keeps_the_files_size(run, folder):
    assert run("synth real.csv -o twin.parquet --report report.html --seed 0")[0] == 0
    assert len(pl.read_parquet("twin.parquet")) == 300
    assert "</html>" in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv -o out.cfm", "no file"),
        ("fit empty.csv -o out.cfm", "empty"),
        ("fit short.csv -o out.cfm", "at least 20 rows"),
        ("fit real.csv -o out.cfm --label prize", "prize"),
        ("fit real.csv -o out.cfm --label same", "one class"),
        ("fit real.csv -o out.cfm --method magic", "chain"),
        ("fit real.csv -o out.cfm --method ledger", "for a ledger"),
        ("fit real.csv -o out.cfm --max-time nan", "--max-time"),
        ("fit real.csv -o real.csv", "never overwritten"),
        ("synth real.csv -o ./real.csv", "never overwritten"),
        ("synth real.csv -o out.csv --report real.csv", "never overwritten"),
        ("synth real.csv -o out.xyz", ".csv"),
        ("synth real.csv -o absent/out.csv", "does not exist"),
        ("sample absent.cfm -o out.csv", "no file"),
        ("sample real.csv -o out.csv", "not a Counterfoil model"),
        ("sample model.cfm -o model.cfm", "never overwritten"),
        ("sample model.cfm -o out.csv --where shop", "COL=VALUE"),
        ("sample model.cfm -o short.csv --where price=-1", "No row meets"),
        ("sample model.cfm -o out.csv --num-rows 0", "--num-rows"),
        ("sample model.cfm -o out.csv --accounts-out more.csv", "no accounts table"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(run, folder, line, message):
    before = contents(folder)
    code, said = run(line)
    assert code == 2
    assert said.count("Error: ") == 1
    assert message in said.partition("Error: ")[2]
    assert contents(folder) == before


@posix_only
@pytest.mark.parametrize(
    "line", ["sample model.cfm -o short.csv", "sample model.cfm -o out.parquet", "fit real.csv -o model.cfm"]
)
def test_a_full_disk_leaves_the_old_files(folder, line):
    cf.load("model.cfm").sample()  # so that the compiled code is cached before the disk fills
    before = contents(folder)
    done = subprocess.run(["sh", "-c", 'ulimit -f 1; exec "$@"', "sh", *COMMAND, *line.split()], capture_output=True)
    assert done.returncode == 2
    assert b"Error: Could not write" in done.stderr
    assert b"Traceback" not in done.stderr
    assert contents(folder) == before


@posix_only
@pytest.mark.parametrize(
    ("line", "step", "stop"),
    [
        ("fit wide.parquet -o model.cfm", "Learning", signal.SIGINT),
        ("sample model.cfm -o out.csv --num-rows 1000000000", "Drawing", signal.SIGINT),
        ("sample model.cfm -o out.parquet --num-rows 1000000000", "Drawing", signal.SIGTERM),
    ],
)
def test_stopping_leaves_no_unfinished_file(folder, line, step, stop):
    pl.DataFrame(np.random.default_rng(0).integers(90, size=(30_000, 30))).write_parquet("wide.parquet")
    before = contents(folder)

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [*COMMAND, *line.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal) as process:
        try:
            assert any(step in said for said in process.stderr)
            time.sleep(0.2)
            process.send_signal(stop)
            assert process.wait(60) == 130
        finally:
            process.kill()
        assert process.stderr.read().strip() == "Stopped. No unfinished file was left."
    assert contents(folder) == before
