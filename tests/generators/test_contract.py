"""What every method for tables must do."""

import io
import json
import os
import subprocess
import sys
import zipfile
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import safetensors.numpy
from polars.testing import assert_frame_equal

import counterfoil as cf
from counterfoil.generators.methods import METHODS

TABLE_METHODS = [name for name, method in METHODS.items() if method.shape == "table"]
ROWS = 1_200
SALARY, OUTLIER, ONLY_BONUS, BORN = 4_321.87, 98_765_432.19, 7_654.31, date(1901, 3, 17)
NAME, JOB, IBAN, CLIENT = "Zebulon Quixwright", "Falconer", "GB33BUKB20201555555555", 73_519_846


@pytest.fixture(scope="module")
def clients():
    """Loans with a rule of each kind. The first client's values are theirs alone."""
    rng = np.random.default_rng(0)
    tier = rng.choice(["basic", "plus", "gold"], ROWS, p=[0.6, 0.3, 0.1])
    limit = np.select([tier == "basic", tier == "plus"], [500, 2_000], 9_000)
    opened = rng.integers(0, 900, ROWS)
    net, fee = rng.gamma(4, 60, ROWS).round(2), rng.gamma(2, 3, ROWS).round(2)
    closed = rng.random(ROWS) < 0.3

    def planted(value, others):
        return [value, *list(others)[1:]]

    def days(offsets):
        return [date(2020, 1, 1) + timedelta(int(offset)) for offset in offsets]

    first, last = ["Ann", "Bob", "Cleo", "Dev", "Eli", "Fay"], ["Hall", "Ito", "Jones", "Khan", "Lund"]
    return pl.DataFrame(
        {
            "client_id": planted(CLIENT, (10**7 + rng.choice(9 * 10**7, ROWS, replace=False)).tolist()),
            "name": planted(NAME, (f"{rng.choice(first)} {rng.choice(last)}" for _ in tier)),
            "iban": planted(IBAN, (f"GB00BUKB{number:014}" for number in rng.integers(10**14, size=ROWS))),
            "job": planted(JOB, rng.choice(["clerk", "nurse", "driver"], ROWS).tolist()),
            "born": planted(BORN, days(-rng.integers(7_000, 25_000, ROWS))),
            "salary": planted(SALARY, rng.choice([2_000.0, 3_000.0, 4_500.0, 6_000.0], ROWS)),
            "wealth": planted(OUTLIER, rng.lognormal(9, 1, ROWS).round(2)),
            "bonus": planted(ONLY_BONUS, [None] * ROWS),
            "tier": tier,
            "ceiling": limit,
            "used": (limit * rng.random(ROWS)).round().astype(int),
            "status": np.where(closed, "closed", "open"),
            "opened": days(opened),
            "ended": pl.Series(days(opened + rng.integers(0, 400, ROWS))).set(pl.Series(~closed), None),
            "net": net,
            "fee": fee,
            "gross": (net + fee).round(2),
            "online": rng.random(ROWS) < np.where(tier == "gold", 0.9, 0.2),
        }
    )


@pytest.fixture(scope="module", params=TABLE_METHODS)
def method(request):
    return request.param


def settings(method):
    return {"method": method, "seed": 0} | ({"epochs": 3} if METHODS[method].is_neural else {})


@pytest.fixture(scope="module")
def model(clients, method):
    return cf.fit(clients, shape="table", **settings(method))


@pytest.fixture(scope="module")
def twin(model):
    return model.sample(num_rows=20_000, seed=0)  # more than one block


def assert_rules_hold(twin):
    assert set(twin.select("tier", "ceiling").rows()) <= {("basic", 500), ("plus", 2_000), ("gold", 9_000)}
    assert (twin["used"] <= twin["ceiling"]).all()
    assert (twin["opened"] <= twin["ended"]).all()
    assert ((twin["net"] + twin["fee"]).round(2) == twin["gross"]).all()


def test_polars_columns_dtypes_and_size_survive(clients, model):
    twin = model.sample(seed=0)
    assert twin.schema == clients.schema
    assert len(twin) == ROWS


def test_pandas_dtypes_survive_and_the_input_is_untouched(clients, method):
    data = clients.head(200).select("tier", "used", "net", "online", "opened", "job").to_pandas()
    data = data.astype({"tier": "category", "used": "Int32", "net": "float32"})
    data.loc[::7, "used"] = pd.NA
    before = data.copy(deep=True)
    twin = cf.fit(data, **settings(method)).sample(seed=0)
    pd.testing.assert_frame_equal(data, before)
    pd.testing.assert_series_equal(twin.dtypes.astype(str), data.dtypes.astype(str))


def test_a_seed_repeats_and_others_differ(model):
    assert_frame_equal(model.sample(seed=1), model.sample(seed=1))
    assert not model.sample(seed=1)["net"].equals(model.sample(seed=2)["net"])
    assert not model.sample()["net"].equals(model.sample()["net"])


@pytest.fixture(scope="module")
def fitted_elsewhere(clients, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    clients.write_parquet(folder / "clients.parquet")
    script = f"""import counterfoil as cf, polars as pl
for settings in {[settings(method) for method in TABLE_METHODS]!r}:
    cf.fit(pl.read_parquet("clients.parquet"), shape="table", **settings).save(settings["method"] + ".cfm")"""
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    return folder


def test_a_seed_gives_the_same_model_in_another_process(model, method, fitted_elsewhere, tmp_path):
    model.save(tmp_path / "here.cfm")
    assert (tmp_path / "here.cfm").read_bytes() == (fitted_elsewhere / f"{method}.cfm").read_bytes()


def test_saving_loading_and_streaming_change_nothing(model, twin, tmp_path):
    model.save(tmp_path / "model.cfm")
    cf.load(tmp_path / "model.cfm").write(tmp_path / "twin.parquet", num_rows=len(twin), seed=0)
    assert_frame_equal(pl.read_parquet(tmp_path / "twin.parquet"), twin)


def test_blanks_keep_their_reason_and_rate(clients, twin):
    assert (twin["ended"].is_null() == (twin["status"] == "open")).mean() > 0.99
    assert twin["ended"].is_null().mean() == pytest.approx(clients["ended"].is_null().mean(), abs=0.03)


def test_rules_hold_in_every_row(twin):
    assert_rules_hold(twin)


@pytest.mark.parametrize(
    "where",
    [
        {"tier": "gold"},
        {"ceiling": 2_000},
        {"gross": 250.0},
        {"net": 199.99},
        {"online": True},
        {"ended": None},
        {"ended": date(2021, 6, 1)},
        {"opened": date(2020, 6, 1), "tier": "plus", "online": False, "fee": 4.0},
    ],
    ids=lambda where: "+".join(where),
)
def test_where_gives_exactly_the_rows_asked_for(model, where):
    twin = model.sample(num_rows=300, where=where, seed=0)
    assert len(twin) == 300
    assert all(twin[name].unique().to_list() == [value] for name, value in where.items())
    assert twin["wealth"].n_unique() > 200
    assert_rules_hold(twin)


@pytest.mark.parametrize(("name", "value"), [("online", True), ("tier", "gold"), ("status", "closed")])
def test_where_follows_the_conditional_distribution(model, twin, name, value):
    asked, found = model.sample(num_rows=4_000, where={name: value}, seed=1), twin.filter(pl.col(name) == value)
    for measure in (pl.col("online"), pl.col("tier") == "gold", pl.col("used") > 400, pl.col("ended").is_null()):
        assert asked.select(measure.mean()).item() == pytest.approx(found.select(measure.mean()).item(), abs=0.04)


def test_where_takes_several_values(model):
    twin = model.sample(num_rows=2_000, where={"tier": np.array(["plus", "gold"])}, seed=0)
    assert set(twin["tier"]) == {"plus", "gold"}
    assert (twin["tier"] == "gold").mean() == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"tier": "basic", "ceiling": 9_000}, "No row meets"),
        ({"tier": "basic", "used": 3_000}, "meets? the conditions"),
        ({"opened": "2022-01-01", "ended": "2021-01-01"}, "meets? the conditions"),
        ({"net": -5}, "No row meets"),
        ({"net": "inf"}, "finite number"),
        ({"used": 1.5}, "whole number"),
        ({"opened": "soon"}, "a date"),
        ({"job": JOB}, "no such value"),
        ({"tier": []}, "at least one"),
        ({"client_id": CLIENT}, "cannot set"),
        ({"teir": "gold"}, "no column"),
    ],
)
def test_conditions_that_cannot_be_met_are_refused(model, where, message):
    with pytest.raises(cf.CounterfoilError, match=message):
        model.sample(num_rows=50, where=where, seed=0)


@pytest.mark.parametrize(
    "wishes",
    [{"num_rows": count} for count in (0, 2.5, "9", np.inf, 10**15)] + [{"seed": 0.5}, {"num_accounts": 3}],
    ids=str,
)
def test_bad_requests_are_refused(model, wishes):
    with pytest.raises(cf.CounterfoilError, match=next(iter(wishes)).replace("_", "-")):
        model.sample(**wishes)


def test_a_rare_class_keeps_its_rate_and_can_be_asked_for(method):
    rng = np.random.default_rng(0)
    fraud = rng.permutation(2_000) < 20
    amount, night = rng.lognormal(np.where(fraud, 6.5, 3), 0.5).round(2), rng.random(2_000) < np.where(fraud, 0.9, 0.1)
    model = cf.fit(pl.DataFrame({"amount": amount, "night": night, "is_fraud": fraud * 1}), **settings(method))
    assert model.sample(num_rows=20_000, seed=0)["is_fraud"].mean() == pytest.approx(0.01, abs=0.003)
    frauds = model.sample(num_rows=1_000, where={"is_fraud": 1}, seed=0)
    assert frauds["is_fraud"].to_list() == [1] * 1_000
    assert (frauds["amount"] > 150).mean() > 0.8
    assert frauds["night"].mean() > 0.6
    assert frauds["amount"].n_unique() > 500


def test_the_twin_has_no_clients_own_values(clients, twin):
    text = twin.write_csv().lower()
    for secret in (*NAME.split(), JOB, IBAN, CLIENT, SALARY, OUTLIER, ONLY_BONUS, BORN):
        assert str(secret).lower() not in text
    assert twin["wealth"].max() < 2 * clients["wealth"].top_k(5).min()
    assert twin["born"].min() > date(1940, 1, 1)
    for name in ("client_id", "iban"):
        assert twin[name].is_unique().all()
        assert not set(twin[name]) & set(clients[name])


def test_the_model_file_has_no_clients_own_values(model, tmp_path):
    model.save(tmp_path / "model.cfm")
    with zipfile.ZipFile(io.BytesIO((tmp_path / "model.cfm").read_bytes())) as archive:
        text, arrays = archive.read("model.json").decode(), safetensors.numpy.load(archive.read("arrays.safetensors"))
    for secret in (*NAME.split(), JOB, IBAN[8:], str(CLIENT), str(BORN)):
        assert secret.lower() not in text.lower()
    numbers = []
    json.loads(text, parse_int=numbers.append, parse_float=numbers.append)
    numbers = np.concatenate([np.array(numbers, float), *(array.ravel().astype(float) for array in arrays.values())])

    def holds(value):
        return (np.abs(numbers - value) <= 1e-7 * abs(value)).any()

    assert holds(4_500)  # the search does find a salary that many share
    day = (BORN - date(1970, 1, 1)).days
    money = [value * unit for value in (SALARY, OUTLIER, ONLY_BONUS) for unit in (1, 100)]
    assert not [value for value in (*money, CLIENT, day, day * 86_400) if holds(value)]


def test_keep_makes_a_column_public_and_ignore_drops_it(clients, method):
    data = clients.head(100).select("name", "job", "net")
    twin = cf.fit(data, keep=["job"], ignore=["name"], **settings(method)).sample(num_rows=3_000, seed=0)
    assert twin.columns == ["job", "net"]
    assert JOB in twin["job"]


def test_a_lone_fraud_is_not_given_back(method):
    rows = np.random.default_rng(0).normal(size=(1_000, 4))
    model = cf.fit(pl.DataFrame(rows).with_columns(is_fraud=pl.Series(np.arange(1_000) == 0)), **settings(method))
    drawn = model.sample(num_rows=500, where={"is_fraud": True}, seed=0).drop("is_fraud").to_numpy()
    assert np.median(np.linalg.norm(drawn - rows[0], axis=1)) > 1  # about 2 for an unrelated row
