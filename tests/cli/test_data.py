import json
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import counterfoil as cf
from counterfoil.cli.data import app

STATEMENT = """Umsätze;Girokonto

Buchungstag;Empfänger;Art;Soll;Haben;Saldo;amount
14.03.24;Bäcker;Karte;3,50;;2.196,50 €;x
13.03.24;Miete;Dauerauftrag;800,00;;2.200,00 €;y
13.03.24;Lohn;Eingang;;2.000,00;3.000,00 €;z
"""


@pytest.fixture
def statement(tmp_path):
    (tmp_path / "in.csv").write_text(STATEMENT, encoding="cp1252")
    return tmp_path / "in.csv"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_inspect_shows_types_and_roles(statement):
    lines = [line.split() for line in run("inspect", statement).splitlines()]
    assert ["Soll", "money", "debit", "2", "1"] in lines
    assert ["Every", "balance", "adds", "up."] in lines


def test_the_json_is_a_schema_file_to_edit(statement, tmp_path):
    schema = json.loads(run("inspect", statement, "--json", "-"))
    assert schema["findings"]["ledger"]["net_amount"] == 1196.5
    schema["roles"]["ignore"] = ["Empfänger"]
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    run("convert", statement, "-o", tmp_path / "out.parquet", "--schema", tmp_path / "schema.json")
    assert "Empfänger" not in pl.read_parquet(tmp_path / "out.parquet")


def test_convert_canonical(statement, tmp_path):
    run("convert", statement, "-o", tmp_path / "out.csv", "--canonical")
    assert (tmp_path / "out.csv").read_text(encoding="utf-8").splitlines() == [
        "account,time,amount,balance,party,Art,source_amount",
        ",2024-03-13,2000.00,3000.00,Lohn,Eingang,z",
        ",2024-03-13,-800.00,2200.00,Miete,Dauerauftrag,y",
        ",2024-03-14,-3.50,2196.50,Bäcker,Karte,x",
    ]


def test_an_input_is_never_overwritten(statement):
    for arguments in (["convert", statement, "-o", statement], ["inspect", statement, "--json", statement]):
        with pytest.raises(cf.CounterfoilError, match="never overwritten"):
            run(*arguments)
    assert statement.read_text(encoding="cp1252") == STATEMENT


def test_bad_input_exits_2_with_one_message(statement):
    command = [sys.executable, "-m", "counterfoil", "inspect", statement, "--balance", "Sado"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.endswith("Error: There is no column 'Sado' (--balance). Did you mean 'Saldo'?\n")


def test_python_reads_and_writes_in_a_files_layout(statement, tmp_path):
    data = cf.read(statement)
    cf.write(data.to_pandas(), tmp_path / "like.csv", like=statement)
    assert (tmp_path / "like.csv").read_text(encoding="cp1252") == STATEMENT.split("\n\n")[1]
    cf.write(pd.DataFrame({0: [1.5, None], "a b": ["x", "y"]}), tmp_path / "plain.csv")
    assert (tmp_path / "plain.csv").read_text() == "0,a b\n1.5,x\n,y\n"


def test_python_inspect_finds_rules_and_mixed_signs():
    net, tax = pl.int_range(200) * 37 % 101 + 0.5, pl.int_range(200) * 11 % 17 + 0.25
    found = cf.inspect(pl.select(net=net, tax=tax, gross=net + tax, price=pl.Series(["$1.50", "€2.00"] * 100)))
    assert "net + tax = gross" in found.rules
    assert any("'price' has 2 currencies" in caution for caution in found.cautions)
