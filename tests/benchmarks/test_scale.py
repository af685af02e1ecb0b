import sys

import polars as pl
import pytest
from polars import col

import counterfoil as cf


@pytest.fixture
def shapes(module):
    return module("shapes")


def test_every_shape_has_the_rows_asked_for_with_a_rare_label_and_balances_that_add_up(shapes):
    for name, shape in shapes.SHAPES.items():
        rows = shapes.make(name, 3000)
        assert len(rows) == 3000
        assert 0.002 < rows["is_fraud"].mean() < 0.03
        assert rows.equals(shapes.make(name, 3000))
        if "balance" in shape.roles:
            assert cf.inspect(rows, **shape.roles).ledger["balance_breaks"] == 0


def test_the_odd_shapes_are_as_odd_as_their_names_say_across_blocks(shapes):
    rows = shapes.BLOCK_ROWS + 100_000
    assert shapes.make("wide", 10).width == 300
    assert shapes.make("many_categories", 300_000)["employer"].n_unique() == 100_000
    assert shapes.make("many_parties", 300_000)["reference"].n_unique() == 100_000
    long, short, cards = (shapes.make(name, rows) for name in ("long_account", "short_accounts", "cards"))
    assert long["account_id"].n_unique() == 1
    assert short["account_id"].n_unique() == pytest.approx(rows / 3, rel=0.01)
    for ledger in (long, short):
        gap = pl.when(col("account_id").diff() == 0).then(col("balance").diff() - col("amount"))
        assert ledger.select(gap.abs().max()).item() < 0.001
    assert long["timestamp"].is_sorted()
    assert cards["timestamp"].is_sorted()
    assert cards.group_by("account_id").agg(col("is_fraud").max())["is_fraud"].mean() > 0.5


def test_a_process_is_stopped_when_late_or_ready_and_a_failure_is_named(module, tmp_path):
    def attempt(code, **settings):
        return module("timing").attempt([sys.executable, "-c", code], tmp_path / "log", **settings)

    assert attempt("pass").failed is None
    assert attempt("raise SystemExit(3)").failed == "exit status 3, see log"
    assert attempt("import signal; signal.pause()", timeout=0.1).failed == "gave up after 0.1 s"
    assert attempt("import signal; print('up', flush=True); signal.pause()", until="up").failed is None
    assert attempt("raise SystemExit(3)", until="up").failed


def test_gaps_are_ranked_by_growth_and_against_an_ordinary_shape_of_as_many_cells(module):
    run = module("scale_runs").Run
    seconds = {
        run("fit", "table", 1000, "call"): 1,
        run("fit", "table", 10_000, "call"): 6,
        run("fit", "wide", 800, "call"): 60,  # the cells of 20,000 rows of 12 columns, which would take 12 s
        run("sample", "table", 1000, "call"): 1,
        run("sample", "table", 10_000, "call"): 24,
    }
    results = {
        own: {"seconds": found, "peak_megabytes": 9, "failed": None, "cores": 2} for own, found in seconds.items()
    }
    results[run("evaluate", "wide", 800, "call")] = {"failed": "gave up", "cores": 2}
    text = module("scale_report").markdown(results)
    assert "| sample | table | call | 1.00 s, 9 MB | 24.00 s, 9 MB | 24.0 |" in text
    gaps, failed = (part.strip().splitlines()[2:] for part in text.partition("### Gaps")[2].split("### Failed"))
    assert [line.split(" | ")[2] for line in gaps] == ["5.00", "2.00", "0.50"]
    assert failed == ["| evaluate on wide, 800 rows, call | gave up |"]


def test_a_job_runs_through_both_interfaces_and_is_not_run_again_on_resuming(script, tmp_path):
    options = ["--jobs", "convert", "--shapes", "table", "--sizes", "50", "--interfaces", "command,call"]
    first = script("scale.py", "sweep", "--work", "a folder", *options)
    assert first.returncode == 0, first.stderr
    assert first.stdout.count("| convert | table |") == 2
    again = script("scale.py", "sweep", "--work", "a folder", "--resume", *options)
    assert (again.stdout, again.stderr) == (first.stdout, "")
