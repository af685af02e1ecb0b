import json
import logging
import sys

import polars as pl
import pytest

import counterfoil as cf
from counterfoil import progress
from counterfoil.cli.main import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs the command in a fresh folder. Returns its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    logger, display = logging.getLogger("counterfoil"), progress.display.get()
    handlers, level = logger.handlers, logger.level

    def run(line):
        monkeypatch.setattr(sys, "argv", ["counterfoil", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    yield run
    logger.handlers = handlers
    logger.setLevel(level)
    progress.display.set(display)


def test_train_then_score_a_ledger(run, small_bank, tmp_path):
    cf.write(small_bank, tmp_path / "bank.csv")
    new = small_bank.drop("is_fraud").sample(500, seed=0, shuffle=True)
    cf.write(new, tmp_path / "new.csv")
    code, out, err = run("fraud train bank.csv --label is_fraud -o model.cfm --report card.html --json -")
    assert code == 0
    assert "Label delay: 7d" in err
    assert json.loads(out)["test"]["average_precision"] > 0.5
    page = (tmp_path / "card.html").read_text()
    assert all(f"<h2>{part}" in page for part in ("Features", "Split", "Calibration", "Error rates by", "Limits"))

    code, _, err = run("fraud score model.cfm new.csv -o out.csv")
    assert (code, "--history" in err, (tmp_path / "out.csv").exists()) == (2, True, False)
    assert run("fraud score model.cfm new.csv --history bank.csv -o out.csv")[0] == 0
    assert run("fraud score model.cfm bank.csv --history bank.csv -o all.csv")[0] == 0
    scored, everything = pl.read_csv(tmp_path / "out.csv"), pl.read_csv(tmp_path / "all.csv")
    assert scored.drop("fraud_score", "fraud_alert", "fraud_reasons").equals(pl.read_csv(tmp_path / "new.csv"))
    both = scored.join(everything, on="transaction_id")
    assert (both["fraud_score"] == both["fraud_score_right"]).sum() == 500


def test_rebalance_keeps_real_lines_and_marks_made_ones(run, claims, tmp_path):
    rows = claims(1000)[0].with_columns(pl.col("is_fraud").replace_strict({0: "no", 1: "yes"}))
    rows.with_columns(pl.selectors.float().abs()).write_csv(tmp_path / "in.csv", separator=";", float_precision=2)
    code, _, err = run("rebalance in.csv --label is_fraud --ratio 0.25 -o out.csv")
    assert (code, "Davies-Bouldin" in err, "Xie-Beni" in err) == (0, True, True)
    real, lines = ((tmp_path / name).read_text().splitlines() for name in ("in.csv", "out.csv"))
    assert lines[:1001] == [real[0] + ";synthetic", *(line + ";false" for line in real[1:])]
    assert all(line.endswith(";yes;true") for line in lines[1001:])
    assert len(lines) - 1 == round(1.25 * (rows["is_fraud"] == "no").sum())
    assert run("rebalance in.csv --method weights -o out.parquet")[0] == 0
    totals = pl.read_parquet(tmp_path / "out.parquet").group_by("is_fraud").agg(pl.sum("weight"))["weight"]
    assert totals[0] == pytest.approx(totals[1])


def test_compare_writes_a_report_in_which_user_text_stays_text(run, claims, tmp_path):
    claims(1500)[0].rename({"claim_id": "<b>id</b>"}).write_csv(tmp_path / "in.csv")
    code, out, _ = run("fraud compare in.csv --detector logistic --method undersample -o r.html --json r.json")
    assert code == 0
    assert json.loads((tmp_path / "r.json").read_text())["verdict"]["answer"] in out
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;id" in page
    assert "<b>id" not in page


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fraud train in.csv -o in.csv", "never overwritten"),
        ("fraud train in.csv -o out --report out", "same file"),
        ("fraud train in.csv -o out --label nothing", "nothing"),
        ("fraud train in.csv -o out --label channel", "3 classes"),
        ("fraud train in.csv -o out --alert-budget lots", "alert_budget"),
        ("fraud score in.csv in.csv -o out.csv", "not a Counterfoil model"),
        ("fraud compare in.csv --method magic", "Choose from"),
        ("rebalance in.csv -o out.csv --method ledger", "these rows are a table"),
        ("rebalance in.csv -o out.csv --ratio 0", "ratio"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(line, message, run, claims, tmp_path):
    claims(500)[0].write_csv(tmp_path / "in.csv")
    code, _, err = run(line)
    assert code == 2
    assert message in err.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
