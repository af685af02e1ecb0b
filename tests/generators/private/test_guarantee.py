"""Nothing may depend on one unit except through noise. The noise cannot be seeded, so margins are wide."""

import gzip
import json
import logging
import zipfile
from datetime import date

import numpy as np
import polars as pl
import pytest

import counterfoil as cf
from counterfoil.errors import CounterfoilError
from counterfoil.generators.private.opening import open_data
from counterfoil.privacy.ledger import PrivacyLedger

RUNS = 5
SECRETS = ("Zanzibar", "987654", "2077")


def leaves(value, path=""):
    if isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        return {place: leaf for key, own in children for place, leaf in leaves(own, f"{path}/{key}").items()}
    return {path: value}


def outcomes(data, folder, caplog, **options):
    """What is the same in every fit of `data`, and what any fit gave, in the model file and in the messages."""
    runs = []
    for _ in range(RUNS):
        caplog.clear()
        with caplog.at_level(logging.INFO, "counterfoil"):
            cf.fit(data, seed=0, **options).save(folder / "model.cfm")
        text = zipfile.ZipFile(folder / "model.cfm").read("model.json").decode()
        assert not any(secret in text + caplog.text for secret in SECRETS)
        content = json.loads(text)
        # Which pairs were measured, and where bins fall, is so random that a few fits cannot tell what is fixed.
        for part in filter(None, map(content["twin"].get, ("part", "items", "accounts"))):
            del part["network"]
            part["codecs"] = {
                name: own.get("decimals", sorted(own.get("values", []), key=str))
                for name, own in part["codecs"].items()
                if "series" not in name
            }
        content["twin"]["sorts"] = sorted(content["twin"].get("sorts", []), key=str)
        runs.append(set(leaves(content | {"messages": caplog.messages}).items()))
    return set.intersection(*runs), set.union(*runs), runs


def assert_alike(first, second):
    """Nothing that one data set always gives is never given by the other, and the row count is not exact."""
    assert first[0] - second[1] == set()
    assert second[0] - first[1] == set()
    assert len(first[0]) > 100
    assert len({dict(run)["/twin/rows"] for run in first[2] + second[2]}) > 2


def test_one_odd_line_of_a_csv_file_changes_nothing_for_certain(clients, tmp_path, caplog):
    """The line would turn every column's type, the decimals, the quoting, the blanks and the line ends."""
    header, rows = clients.write_csv().split("\n", 1)
    found = []
    for line in ("", '"Zanzibar","Zanzibar",unknown,"$987,654.321",31/12/2077 10:15,\r\n'):
        (path := tmp_path / "data.csv").write_bytes(f"{header}\n{line}{rows}".encode())
        found.append(outcomes(path, tmp_path, caplog, epsilon=2))
    assert_alike(*found)


@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz"])
def test_a_stray_line_end_in_one_row_does_not_change_the_layout(name, tmp_path):
    layouts = []
    for line in (b"", b'"Zan\rzibar",1\r\n'):
        text = b"plan,age\r\nbasic,30\r\n" + line + b"plus,40\r\n"
        (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
        layouts.append(open_data(tmp_path / name, {}).layout)
    assert layouts[0] == layouts[1]
    assert layouts[1].dialect.line_end == "\r\n"


def test_one_odd_row_of_a_frame_changes_nothing_for_certain(clients, tmp_path, caplog):
    usual = clients.drop("joined").to_pandas().astype({"age": object, "plan": object})
    odd = usual.copy()
    odd.loc[0, ["plan", "age", "fee"]] = ["", "Zanzibar", np.inf]
    assert_alike(*(outcomes(frame, tmp_path, caplog, epsilon=2) for frame in (usual[1:], odd)))


def test_one_huge_odd_account_changes_nothing_for_certain(payments, tmp_path, caplog):
    odd = payments.head(3_000).with_columns(
        account_id=pl.lit(987654, pl.Int64),
        date=date(2077, 1, 1),
        category=pl.lit("Zanzibar"),
        amount=987654.321,
        balance=-987654.0,
    )
    assert_alike(*(outcomes(frame, tmp_path, caplog, epsilon=6) for frame in (payments, pl.concat([odd, payments]))))


def test_the_comparison_would_find_the_leaks_of_an_ordinary_fit(clients, tmp_path):
    def stored(frame):
        cf.fit(frame, seed=0, method="copula").save(tmp_path / "model.cfm")
        return set(leaves(json.loads(zipfile.ZipFile(tmp_path / "model.cfm").read("model.json"))).items())

    assert ("/twin/rows", 200) in stored(clients[:200]) - stored(clients[:199])


def test_a_planted_outlier_and_a_unique_category_do_not_show(clients):
    planted = clients.head(1).with_columns(plan=pl.lit("Zanzibar"), fee=987654.0)
    twin = cf.fit(pl.concat([clients, planted]), epsilon=10).sample(num_rows=50_000)
    assert set(twin["plan"]) == {"basic", "plus", "gold"}
    assert 0 <= twin["fee"].min() < twin["fee"].max() < 5 * clients["fee"].max()


def test_the_seed_does_not_seed_the_noise(clients):
    first, second = (cf.fit(clients.select("plan", "fee"), epsilon=1, seed=7) for _ in range(2))
    assert not first.sample(num_rows=500, seed=1).equals(second.sample(num_rows=500, seed=1))
    assert first.sample(seed=1).equals(first.sample(seed=1))


def test_every_fit_is_charged_until_the_ledger_refuses(clients, tmp_path):
    ledger, data = PrivacyLedger.with_budget(path := tmp_path / "budget.db", 2.5), clients.select("plan", "churn")
    with pytest.raises(CounterfoilError, match="no column"):
        cf.fit(data, epsilon=1, privacy_ledger=path, label="chrun")
    for _ in range(2):
        cf.fit(data, epsilon=1, privacy_ledger=path)
    with pytest.raises(CounterfoilError, match=r"0\.5 is left"):
        cf.fit(data, epsilon=1, privacy_ledger=path)
    assert ledger.summary()["spent"]["epsilon"] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "chain"}, "refuses --epsilon"),
        ({"keep": ["plan"]}, "schema"),
        ({"max_time": 5}, "--max-time"),
        ({"epochs": 5}, "--epochs"),
        ({"shape": "ledger"}, "--account"),
        ({"epsilon": 0}, "between"),
        ({"delta": 0.5}, "between"),
        ({"account": "plan"}, "accounts in 'plan'"),
    ],
)
def test_what_the_guarantee_cannot_cover_is_refused(clients, options, message):
    with pytest.raises(CounterfoilError, match=message):
        cf.fit(clients, **{"epsilon": 1} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--num-accounts 5", "for ledgers"),
        ("--first plan=gold", "--first does not go"),
        ("--where plans=gold", "no column"),
    ],
)
def test_a_twin_that_cannot_be_drawn_is_not_paid_for(clients, tmp_path, run, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    ledger = PrivacyLedger.with_budget("budget.db", 1)
    clients.write_parquet("real.parquet")
    status, said = run(f"synth real.parquet -o twin.csv --epsilon 1 --privacy-ledger budget.db {options}")
    assert (status, ledger.summary()["spent"]["epsilon"]) == (2, 0)
    assert message in said


def test_a_first_line_of_values_is_not_taken_for_a_header(clients, tmp_path):
    clients.write_csv(path := tmp_path / "data.csv", include_header=False)
    with pytest.raises(CounterfoilError, match="--no-header"):
        cf.fit(path, epsilon=1)
    assert cf.fit(path, epsilon=1, header=False).schema.names[0] == "column_1"
