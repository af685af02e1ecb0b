"""Every command takes any place, for what it reads and for the rows it writes."""

import sys

import numpy as np
import polars as pl
import pytest

import counterfoil as cf
from counterfoil.cli.main import main


@pytest.fixture
def run(monkeypatch, tmp_path, capfd):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["counterfoil", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        shown = "".join(capfd.readouterr())
        assert stop.value.code == code, shown
        assert "s3cr" not in shown
        assert not [path for path in tmp_path.rglob("*.*") if b"s3cr" in path.read_bytes()]
        return shown

    return run


@pytest.fixture(params=["postgres", "glob"])
def places(request, tmp_path, ledger):
    """Where a labelled ledger lies, and a way to name other places."""
    rows = ledger.with_columns(is_fraud=np.random.default_rng(0).random(len(ledger)) < 0.3)
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").url
        cf.write(rows, url, table="real")
        return f"{url}?table=real", f"{url}?table={{}}".format
    for number, part in enumerate(rows.iter_slices(100)):
        part.write_parquet(tmp_path / f"real-{number}.parquet")
    return "real-*.parquet", "sqlite:///out.db?table={}".format


def test_twins(run, places):
    real, out = places
    assert "288 rows" in run("inspect", real, "--json", "schema.json")
    run("convert", real, "-o", out("copy"))
    run("fit", real, "-o", "bank.cfm", "--seed", 0)
    run("sample", "bank.cfm", "-o", out("twin"), "--num-accounts", 9)
    assert cf.read(out("twin"))["account"].n_unique() == 9
    assert "exists" in run("sample", "bank.cfm", "-o", out("twin"), code=2)
    run("evaluate", real, out("twin"), out("copy"), "-o", "report.html", "--json", "report.json")
    run("synth", real, "-o", "twin.sta", "--report", "report.html")
    assert cf.read("twin.sta")["account"].n_unique() == 12


def test_fraud(run, places):
    real, out = places
    run("rebalance", real, "-o", out("even"), "--method", "oversample")
    assert cf.read(out("even"))["is_fraud"].mean() == 0.5
    run("fraud", "train", real, "-o", "fraud.cfm", "--detector", "logistic", "--report", "card.html")
    run("fraud", "score", "fraud.cfm", real, "--history", real, "-o", out("scores"))
    assert cf.read(out("scores"))["fraud_score"].count() == 288
    run("fraud", "compare", real, "--detector", "logistic", "--method", "none", "--json", "compare.json")


def test_a_federation_s_schema(run, places):
    real, _ = places
    run("federate", "schema", real, "-o", "public.json")
    assert "fits public.json" in run("federate", "check", real, "--schema", "public.json")


def test_a_ledger_and_its_accounts_in_one_database(run, database, ledger):
    accounts = ledger.select(pl.col("account").unique()).with_columns(region=pl.lit("north"))
    cf.write(ledger, database.url, table="ledger")
    cf.write(accounts, database.url, table="accounts")
    table = f"{database.url}?table={{}}&if_exists=replace".format
    synth = "synth", database.url, "--table", "ledger", "--accounts-table", f"{database.url}?table=accounts"
    for twin, twin_accounts in (("ledger", "b"), ("a", "accounts")):
        assert "is an input" in run(*synth, "-o", table(twin), "--accounts-out", table(twin_accounts), code=2)
    run(*synth, "-o", table("a"), "--accounts-out", table("b"))
    assert database("SELECT count(DISTINCT account) FROM a JOIN b USING (account)") == [(12,)]


@pytest.mark.parametrize("output", ["a.xml", "a.db?table=t"])
def test_simulate(run, output):
    run("simulate", "-o", output, "--num-accounts", 2, "--seed", 0)
    expected, found = cf.simulate(num_accounts=2, seed=0), cf.read(output)
    assert found["balance"].to_list() == expected["balance"].to_list()


def test_a_model_or_report_never_replaces_a_database(run, sqlite, ledger):
    cf.write(ledger, sqlite.url, table="t")
    assert "is an input" in run("fit", sqlite.url, "-o", "bank.db", code=2)
    assert "is an input" in run("inspect", sqlite.url, "--json", "bank.db", code=2)


def test_a_url_in_the_wrong_place_is_not_repeated(run, postgres):
    url = postgres.url
    for arguments in (
        ("sample", url, "-o", "a.csv"),
        ("fit", "a.csv", "-o", url),
        ("inspect", "a.csv", url),
        ("inspect", url.replace("127.0.0.1:", "127.0.0.1:x")),
        (url,),
    ):
        run(*arguments, code=2)
