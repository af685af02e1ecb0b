import re
import subprocess
import sys
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import counterfoil as cf

SETTINGS = """
accounts = 200
start = 2021-03-01
end = "2021-08-31"
locale = "ru-ru"

[categories.fuel]
per_month = 6
amount = 55
online = 0
merchants = ["NORTH FUEL", "SOUTH FUEL"]
"""


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "counterfoil", "simulate", *map(str, arguments)], capture_output=True, text=True
    )


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "bank.toml"
    path.write_text(SETTINGS.replace("\n", "\r\n"), encoding="utf-8-sig")  # as Notepad saves it
    return path


def test_the_file_sets_size_dates_locale_and_categories(config):
    ledger = cf.simulate(config, fraud_rate=0, seed=0)
    assert ledger["account_id"].n_unique() == 200
    assert (ledger["timestamp"].min().date(), ledger["timestamp"].max().date()) == (date(2021, 3, 1), date(2021, 8, 31))
    assert ledger.filter(category="rent")["reference"].str.contains(r"\p{Cyrillic}").all()
    fuel = ledger.filter(channel="card")
    assert set(fuel["category"]) == {"fuel"}
    assert set(fuel["reference"]) == {"NORTH FUEL", "SOUTH FUEL"}
    # Clients differ, so 200 of them leave a few per cent of noise.
    assert len(fuel) / 200 / 6 == pytest.approx(6, rel=0.15)
    assert fuel["amount"].median() == pytest.approx(-55, rel=0.15)


def test_the_example_in_the_manual_runs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/simulator.md").read_text(encoding="utf-8")
    (tmp_path / "bank.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.S)[1], encoding="utf-8")
    assert "fuel" in cf.simulate(tmp_path / "bank.toml", num_accounts=3, seed=0)["category"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("acounts = 5", "acounts is not a setting .use accounts, start"),
        ("accounts = 0", "accounts: .* greater than or equal to 1"),
        ("accounts = 5_000_000", "the limit is 200,000,000"),
        ("start = 2030-01-01", "end .2024-12-31. is before start"),
        ("start = 1800-01-01", "100 years"),
        ("start = 2024", "start: write a date"),
        ("end = '31/12/2024'", "end: .*valid date"),
        ("locale = 'English'", "no locale 'English'; it has .*en_GB"),
        ("fraud_rate = 1\nlocale = 'x'", "locale: .*; fraud_rate: "),
        ("fraud_rate = nan", "fraud_rate: "),
        ("[categories]", "categories: .* at least 1"),
        ("[categories.fuel]\nper_month = 2", "categories.fuel.amount: Field required"),
        (
            "[categories.fuel]\nper_month = 2\namount = 9\nprice = 3",
            "categories.fuel.price is not a setting .use per_month",
        ),
        ("accounts: 5", "not a TOML file.*line 1"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, message):
    (tmp_path / "bank.toml").write_text(text)
    with pytest.raises(cf.CounterfoilError, match=message):
        cf.simulate(tmp_path / "bank.toml")


def test_the_command_writes_what_the_function_returns(config, tmp_path):
    assert command("-o", tmp_path / "bank.csv", "--config", config, "--num-accounts", 7, "--seed", 4).returncode == 0
    assert pl.read_csv(tmp_path / "bank.csv", try_parse_dates=True).equals(cf.simulate(config, num_accounts=7, seed=4))


def test_the_function_can_write_too(config, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    cf.simulate("~/bank.toml", num_accounts=7, seed=4, output="~/bank.parquet")
    assert pl.read_parquet(tmp_path / "bank.parquet").equals(cf.simulate(config, num_accounts=7, seed=4))


def test_the_command_refuses_bad_input_and_writes_nothing(config, tmp_path):
    before = config.read_bytes()
    for arguments, message in [
        (("-o", config, "--config", config), "is an input"),
        (("-o", tmp_path / "bank.csv", "--config", tmp_path / "absent.toml"), "Could not read"),
    ]:
        run = command(*arguments)
        assert (run.returncode, len(run.stderr.splitlines())) == (2, 1)
        assert message in run.stderr
    assert list(tmp_path.iterdir()) == [config]
    assert config.read_bytes() == before
