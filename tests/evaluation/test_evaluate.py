"""`cf.evaluate` and `counterfoil evaluate`, as users call them."""

import hashlib
import json
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from polars import col
from typer.testing import CliRunner

import counterfoil as cf
from counterfoil.cli.main import app

ALL_PASS = {"testing": "pass", "training": "pass", "sharing": "pass"}


@pytest.fixture(scope="module")
def small(make):
    return make.table(400, 200)


@pytest.fixture(scope="module")
def report(small):
    spoiled = small.fresh.with_columns(col("income").shuffle(0) * 2)
    twins = {"fresh": small.fresh, "copy": small.real, "spoiled": spoiled}
    return cf.evaluate(small.real, twins, holdout=small.holdout, label="fraud")


@pytest.fixture
def files(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("real", "holdout", "fresh"):
        getattr(small, name).write_csv(f"{name}.csv")
    return tmp_path


def run(line):
    return CliRunner().invoke(app, ["evaluate", *line.split()])


def test_twins_side_by_side(report):
    assert report.verdicts["fresh"] == ALL_PASS
    assert report.verdicts["copy"] == ALL_PASS | {"sharing": "fail"}
    assert report.verdicts["spoiled"]["training"] == "fail"
    assert not report.passed
    fresh, _, spoiled = (twin["scores"]["fidelity"]["combined"]["twin"]["value"] for twin in report.to_dict()["twins"])
    assert fresh < 0.5
    assert spoiled == pytest.approx(1)


def test_every_score_has_an_interval_and_a_yardstick(report):
    for section in report.to_dict()["twins"][0]["scores"].values():
        for score in section.values():
            assert score["twin"].keys() == score["holdout"].keys() == {"value", "low", "high"}


def test_scores_depend_neither_on_other_twins_nor_on_the_container(small, report):
    alone = cf.evaluate(small.real.to_pandas(), small.fresh.to_pandas(), holdout=small.holdout, label="fraud")
    together = report.to_dict()["twins"][0]["scores"]
    del together["fidelity"]["combined"]
    assert alone.to_dict()["twins"][0]["scores"] == together


def test_no_real_value_is_in_the_results(small, report):
    for text in (report.to_html(), report.to_json()):
        for name in ("name", "card_id"):
            assert not any(value in text for value in small.real[name])
        assert not any(f"{value:.2f}" in text for value in small.real["income"])
    assert [bool(twin.samples) for twin in report.results.twins[:2]] == [True, False]


def test_a_stray_real_row_is_never_a_sample(small):
    twin = pl.concat([small.real[:1], small.fresh[:8]])
    found = cf.evaluate(small.real, twin, holdout=small.holdout).results.twins[0]
    assert found.verdicts["sharing"].status == "pass"
    assert {row["name"] for row in found.samples[0]} == set(small.fresh["name"][:8])


def test_a_ledger_with_dates_as_text(make):
    bench = make.ledger(20, 20)
    private = (col("account_id").rank("dense") <= 4) & (col("channel") == "card")
    real = bench.real.with_columns(channel=pl.when(private).then(pl.lit("clinic")).otherwise("channel"))
    as_text = bench.fresh.with_columns(col("timestamp").dt.to_string("%Y-%m-%d %H:%M:%S"))
    told = [SimpleNamespace(name="reference", action="rare values invented", kept=3, invented=40)]
    found = cf.evaluate(real, [bench.fresh, as_text], holdout=bench.holdout, treatment=told, kind=["channel"])
    first, second = found.results.twins
    assert first.scores == second.scores
    assert len(first.samples) == 3
    assert "account_id" not in first.samples[0][0]
    assert "3 kept, 40 invented" in found.to_html()
    assert "clinic" not in found.to_html()  # hundreds of rows, but 4 accounts


@pytest.mark.parametrize("ignore", [[], ["account_id"]])
def test_a_twin_of_few_accounts_cannot_be_shared(ledger, ignore):
    real, twin = (
        frame.filter(col("account_id").rank("dense") <= (1 if ignore else 4)) for frame in (ledger.real, ledger.fresh)
    )
    found = cf.evaluate(real.drop(ignore), twin.drop(ignore), shape="ledger").results
    assert found.twins[0].verdicts["sharing"].status == "fail"
    assert "fewer than 5 accounts" in found.twins[0].verdicts["sharing"].reasons[0]
    assert not found.charts


def test_a_twin_too_small_to_attack_is_not_cleared(small):
    assert cf.evaluate(small.real, small.fresh[:4], holdout=small.holdout).verdicts["twin"]["sharing"] == "fail"


def test_without_a_holdout_a_copy_fails_and_nothing_else_passes_for_sharing(small):
    found = cf.evaluate(small.real, {"fresh": small.fresh, "copy": small.real}, label="fraud")
    assert found.verdicts["fresh"] == {"testing": "pass", "training": "not measured", "sharing": "not measured"}
    assert found.verdicts["copy"]["sharing"] == "fail"
    membership = found.results.twins[0].scores["privacy"]["membership"]
    assert (membership.twin, membership.note) == (None, "there is no holdout")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda held: held[:10], "has 10 rows"), (lambda held: held.with_columns(col("score") + 5), "not a random part")],
)
def test_a_poor_holdout_clears_nothing(small, spoil, cause):
    found = cf.evaluate(small.real, small.fresh, holdout=spoil(small.holdout))
    assert found.verdicts["twin"]["sharing"] != "pass"
    assert cause in found.results.notes[0]


def test_a_holdout_that_was_trained_on_is_refused(small):
    with pytest.raises(cf.CounterfoilError, match="also in the real data"):
        cf.evaluate(small.real, small.real, holdout=small.real[:100])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda twin: twin.drop("age", "debt"), "twin.*lacks.*'age'.*'debt'"),
        (lambda twin: twin.with_columns(secret=1), "twin has columns.*'secret'"),
        (lambda twin: twin.clear(), "no rows"),
        (lambda twin: [], "from 1 to"),
    ],
)
def test_files_that_do_not_match(small, change, message):
    with pytest.raises(cf.CounterfoilError, match=message):
        cf.evaluate(small.real, change(small.fresh))


@pytest.mark.parametrize("change", [pl.DataFrame.head, lambda twin: twin[[0] * 50], lambda twin: twin.clear(30)])
def test_degenerate_twins_get_finite_scores(small, change):
    found = cf.evaluate(small.real, change(small.fresh), holdout=small.holdout, label="fraud")
    assert not found.passed or found.verdicts["twin"]["training"] != "pass"
    json.dumps(found.results.model_dump(), allow_nan=False)
    assert "nan" not in found.to_html().split()


def test_the_command_writes_everything_and_records_what_it_judged(files):
    result = run("real.csv fresh.csv --holdout holdout.csv --label fraud -o r.html --json r.json --seed 7 --strict")
    assert result.exit_code == 0
    assert "Fit for sharing: pass" in result.stdout
    found = json.loads((files / "r.json").read_text())
    digest = hashlib.sha256((files / "fresh.csv").read_bytes()).hexdigest()
    assert (found["twins"][0]["file"]["sha256"], found["seed"]) == (digest, 7)
    assert digest in (files / "r.html").read_text()


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("real.csv real.csv --holdout holdout.csv --strict", 1),
        ("real.csv real.csv --holdout holdout.csv", 0),
        ("real.csv fresh.csv --strict", 1),
    ],
)
def test_strict(files, line, code):
    result = run(f"{line} --json -")
    assert result.exit_code == code
    assert json.loads(result.stdout)["twins"]


def test_a_policy_moves_a_limit(files):
    (files / "bank.toml").write_text("[limits]\nexact_copies = 1\nmmd = 0.5\n")
    found = json.loads(run("real.csv real.csv --policy bank.toml --json -").stdout)["twins"][0]["verdicts"]
    checks = {check["score"]: check for verdict in found.values() for check in verdict["checks"]}
    assert (checks["exact_copies"]["status"], checks["near_copies"]["status"]) == ("pass", "fail")
    assert checks["mmd"]["limit"] == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[limits]\ndetecton = 0.1", "detecton.*detection"),
        ("[limits]\nlinkage = -1", "linkage"),
        ("limits {", "not a TOML"),
    ],
)
def test_a_wrong_policy(files, text, message):
    (files / "bank.toml").write_text(text)
    with pytest.raises(cf.CounterfoilError, match=message):
        cf.evaluate("real.csv", "fresh.csv", policy="bank.toml")


def test_an_input_is_never_overwritten(files):
    before = (files / "fresh.csv").read_bytes()
    command = [sys.executable, "-m", "counterfoil", "evaluate", "real.csv", "fresh.csv", "--json", "fresh.csv"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    with pytest.raises(cf.CounterfoilError, match="never overwritten"):
        cf.evaluate("real.csv", "fresh.csv").to_html("fresh.csv")
    assert (files / "fresh.csv").read_bytes() == before


def test_a_page_can_go_to_stdout(files):
    assert run("real.csv fresh.csv -o -").stdout.startswith("<!doctype html>")
    assert not (files / "-").exists()


def test_a_wide_report_leads_with_the_worst_column():
    real, twin = (pl.DataFrame(np.random.default_rng(seed).normal(size=(60, 70))) for seed in range(2))
    found = cf.evaluate(real, twin.with_columns(col("column_69") + 3))
    assert (found.results.charts[0].title, len(found.results.charts)) == ("column_69", 60)
    assert found.results.twins[0].scores["fidelity"]["three_way"].note == "60 of 70 columns"
    shown, folded = found.to_html().split('id="columns"')[1].split("The other 50 columns")
    assert re.findall(r'"row">(column_\d+)', shown)[::20] == ["column_69"]
    assert len(re.findall(r'"row">column_', folded)) == 50
    assert folded.split("The next 48 columns")[0].count("<svg") == 12
