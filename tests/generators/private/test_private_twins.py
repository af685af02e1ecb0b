"""Private twins as users meet them. The noise cannot be seeded, so margins are wide."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import counterfoil as cf
from counterfoil.errors import CounterfoilError
from counterfoil.schema.model import Schema


@pytest.fixture(scope="module")
def table(clients):
    return cf.fit(clients, epsilon=3)


@pytest.fixture(scope="module")
def ledger(payments):
    return cf.fit(payments, epsilon=8)


def test_a_table_keeps_its_dtypes_and_what_the_label_depends_on(table, clients):
    twin = table.sample(seed=0)
    assert twin.schema == clients.schema
    assert len(twin) == pytest.approx(len(clients), abs=150)
    assert twin["id"].is_unique().all()
    assert (twin["fee"] == twin["fee"].round(2)).all()
    real, made = (f.group_by("plan").agg(pl.mean("churn"), pl.median("fee")).sort("fee") for f in (clients, twin))
    assert made["churn"].to_list() == pytest.approx(real["churn"].to_list(), abs=0.15)
    assert made["fee"].to_list() == pytest.approx(real["fee"].to_list(), rel=0.3)
    assert (table.guarantee.epsilon, table.guarantee.delta, table.guarantee.unit) == (3, 1e-6, "row")


def test_conditions_are_met_and_carry_over_to_other_columns(table):
    twin = table.sample(num_rows=500, where={"plan": "GOLD", "age": [30, 61], "joined": "2020-01-01"})
    assert twin.select("plan", "age", "joined").unique().sort("age").rows() == [
        ("gold", age, date(2020, 1, 1)) for age in (30, 61)
    ]
    assert twin["churn"].mean() > 0.55
    for where in ({"plan": "tin"}, {"id": 3}, {"age": None}):
        with pytest.raises(CounterfoilError):
            table.sample(where=where)


@pytest.mark.parametrize("kind", ["table", "ledger"])
def test_a_saved_model_draws_the_same_twin(kind, request, tmp_path):
    (model := request.getfixturevalue(kind)).save(tmp_path / "model.cfm")
    loaded = cf.load(tmp_path / "model.cfm")
    loaded.write(tmp_path / "twin.parquet", num_rows=70_000, seed=3)
    assert pl.read_parquet(tmp_path / "twin.parquet").equals(model.sample(num_rows=70_000, seed=3))
    assert loaded.guarantee == model.guarantee


def test_a_public_schema_keeps_rare_categories_and_bounds(clients):
    columns = [
        {"name": "plan", "type": "category", "categories": ["basic", "plus", "gold", "tin"]},
        {"name": "fee", "type": "money", "decimals": 2, "bounds": [0, 100]},
    ]
    model = cf.fit(clients.select("plan", "fee"), epsilon=1, schema=Schema(shape="table", columns=columns))
    assert model.sample()["fee"].is_between(0, 100).all()
    assert set(model.sample(num_rows=5, where={"plan": "tin"})["plan"]) == {"tin"}


def test_every_dtype_comes_back():
    rng, rows = np.random.default_rng(0), 3_000
    start = datetime(2024, 3, 1, tzinfo=UTC)
    frame = pl.DataFrame(
        {
            "seen": pl.Series([start + timedelta(seconds=int(s)) for s in rng.integers(5 * 10**6, size=rows)]),
            "ratio": pl.Series(rng.normal(size=rows), dtype=pl.Float32),
            "price": pl.Series([Decimal(int(c)) / 100 for c in rng.integers(999, size=rows)], dtype=pl.Decimal(9, 2)),
            "zip_code": pl.Series(rng.choice([10115, 80331], rows), dtype=pl.Int32),
            "tier": pl.Series(rng.choice(["a", "b"], rows), dtype=pl.Categorical),
            "note": [f"note {i}" if i % 2 else None for i in range(rows)],
            "empty": pl.Series([None] * rows, dtype=pl.Float64),
        }
    ).with_columns(pl.col("seen").dt.convert_time_zone("Europe/Berlin"))
    twin = cf.fit(frame, epsilon=10).sample()
    assert twin.schema == frame.schema
    assert set(twin["zip_code"]) == {10115, 80331}
    assert twin["note"].null_count() == pytest.approx(rows / 2, rel=0.2)
    assert not twin["note"].str.contains("note").any()
    assert twin["empty"].count() == 0
    assert twin["seen"].dt.hour().n_unique() > 20
    assert (
        cf.fit(frame.drop("price").to_pandas(), epsilon=10)
        .sample()
        .dtypes.equals(frame.drop("price").to_pandas().dtypes)
    )


def test_a_csv_file_keeps_its_spelling(clients, tmp_path):
    fee = (pl.col("fee").cast(pl.Decimal(9, 2)).cast(pl.String).str.replace(".", ",", literal=True) + " €").alias("fee")
    clients.select("plan", fee, "joined").write_csv(tmp_path / "real.csv", separator=";", date_format="%d.%m.%Y")
    cf.fit(tmp_path / "real.csv", epsilon=3).write(tmp_path / "twin.csv", num_rows=200)
    header, *lines = (tmp_path / "twin.csv").read_text("utf-8").splitlines()
    assert header == "plan;fee;joined"
    assert pl.Series(lines).str.contains(r"^[a-z]+;\d+,\d\d €;\d\d\.\d\d\.20\d\d$").all()


def test_a_table_with_an_account_column_protects_accounts(payments):
    model = cf.fit(payments.select("account_id", "category", "amount"), epsilon=5)
    twin = model.sample()
    assert (model.guarantee.unit, model.guarantee.account) == ("account", "account_id")
    assert len(twin) / twin["account_id"].n_unique() == pytest.approx(24, rel=0.25)
    assert twin.filter(category="wage")["amount"].median() > 1_500 > twin.filter(category="shop")["amount"].median()


def test_a_ledger_reconciles_with_the_direction_that_it_was_not_told(ledger, payments):
    twin = ledger.sample(seed=0)
    assert twin.schema == payments.schema
    moved = pl.when(type="in").then("amount").otherwise(-pl.col("amount"))
    assert twin.select((pl.col("balance").diff() - moved).over("account_id").abs().max()).item() < 1e-6
    assert twin.select((pl.col("date").diff().over("account_id") >= timedelta(0)).all()).item()
    assert set(twin.select("type", "category").rows()) == {("in", "wage"), ("out", "rent"), ("out", "shop")}
    assert twin.select("account_id", "region").n_unique() == twin["account_id"].n_unique()
    assert len(twin) == pytest.approx(len(payments), rel=0.3)
    assert (twin["balance"] < 0).mean() < 0.02


def test_a_ledger_keeps_recurring_payments_and_weekdays(ledger):
    twin = ledger.sample(num_accounts=400, start="2030-01-01", end="2031-12-31", seed=0)
    assert twin["account_id"].n_unique() == 400
    assert twin["date"].is_between(date(2030, 1, 1), date(2031, 12, 31)).all()
    for category, day in (("rent", 1), ("wage", 25)):
        kept = (pl.len() == 24) & (pl.n_unique("amount") == 1) & (pl.col("date").dt.day() == day).all()
        assert twin.filter(category=category).group_by("account_id").agg(kept=kept)["kept"].sum() > 0.6 * 400
    assert (twin.filter(category="shop")["date"].dt.weekday() <= 5).mean() > 0.9


def test_a_condition_selects_whole_accounts(ledger):
    twin = ledger.sample(num_accounts=30, where={"region": "north", "category": "wage"})
    assert (twin["account_id"].n_unique(), set(twin["region"]), twin["category"].n_unique()) == (30, {"north"}, 3)


def test_debit_and_credit_columns_and_times_of_day(payments):
    frame = payments.select(
        "account_id",
        booked=pl.col("date").cast(pl.Datetime) + pl.duration(hours=9, minutes=pl.int_range(pl.len()) % 24),
        debit=pl.when(type="out").then("amount"),
        credit=pl.when(type="in").then("amount"),
        balance="balance",
    )
    twin = cf.fit(frame, epsilon=8).sample(num_accounts=200)
    assert (twin["debit"].is_null() != twin["credit"].is_null()).all()
    moved = pl.col("credit").fill_null(0) - pl.col("debit").fill_null(0)
    assert twin.select((pl.col("balance").diff() - moved).over("account_id").abs().max()).item() < 1e-6
    assert (twin["booked"].dt.hour() == 9).mean() > 0.7


def test_the_command_and_its_reports_state_the_guarantee(clients, tmp_path):
    clients.head(2_000).drop("joined").write_csv(real := tmp_path / "real.csv")
    twin, page = tmp_path / "twin.csv", tmp_path / "report.html"
    command = [sys.executable, "-m", "counterfoil", "synth", real, "-o", twin, "--epsilon", "4", "--report", page]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    for text in (done.stderr, done.stdout, page.read_text()):
        assert "epsilon 4, delta 1e-06, for each row" in " ".join(text.split())
    assert "reads real data and is outside that guarantee" in page.read_text()


def test_a_report_states_the_guarantee_of_the_model_it_is_given(table, clients, tmp_path):
    table.save(tmp_path / "model.cfm")
    found = json.loads(cf.evaluate(clients[:500], table.sample(num_rows=500), model=tmp_path / "model.cfm").to_json())
    assert found["guarantee"] == {"epsilon": 3, "delta": 1e-6, "unit": "row", "account": None}
    assert "outside" in found["scope"]


def test_a_label_class_that_is_lost_in_the_noise_is_warned_of(clients, caplog):
    frame = clients.select("plan", is_fraud=pl.when(pl.col("id") == 0).then(pl.lit("yes")).otherwise(pl.lit("no")))
    assert "yes" not in cf.fit(frame, epsilon=1).sample()["is_fraud"]
    assert "Only one class of 'is_fraud'" in caplog.text
