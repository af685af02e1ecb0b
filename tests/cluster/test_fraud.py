import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import counterfoil as cf
from counterfoil import progress
from counterfoil.cluster import connected, connection, workers
from counterfoil.fraud.cluster import blocks

CAN_CONFINE = sys.platform == "linux" and shutil.which("cc")
trains = pytest.mark.skipif(not CAN_CONFINE, reason="XGBoost's workers cannot be kept on the loopback interface here")


@pytest.fixture(scope="module")
def dask(start_cluster, tmp_path_factory):
    if not CAN_CONFINE:
        return start_cluster()
    library = tmp_path_factory.mktemp("loopback") / "loopback.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("loopback.c")], check=True)
    cluster = start_cluster(env={"LD_PRELOAD": str(library)})

    def where_any_address_is():
        with socket.socket() as unused:
            unused.bind(("", 0))
            return unused.getsockname()[0]

    with connected(cluster.address) as client:
        assert set(client.run(where_any_address_is).values()) == {"127.0.0.1"}
    return cluster


@pytest.fixture(scope="module")
def ledger():
    """Times are whole days, so that the order of the file settles many ties. Some rows have no account or party."""
    rows = cf.simulate(num_accounts=60, start="2024-01-01", end="2024-06-30", fraud_rate=0.02, seed=1)
    rows = rows.sort("timestamp", maintain_order=True).with_columns(pl.col("timestamp").dt.truncate("1d"))
    number = pl.int_range(pl.len())
    return rows.with_columns(
        account_id=pl.when(number % 499 > 0).then("account_id"), reference=pl.when(number % 7 > 0).then("reference")
    )


@pytest.fixture(scope="module")
def detector(ledger):
    return cf.FraudDetector().fit(ledger)


def in_parts(rows, folder, size=3000):
    for number, part in enumerate(rows.iter_slices(size)):
        (folder / f"batch={number}").mkdir(parents=True)
        part.write_parquet(folder / f"batch={number}" / "rows.parquet")
    return folder


@pytest.mark.parametrize("case", ["its own past", "newest first", "an overlapping past"])
def test_scores_equal_those_of_one_machine(case, dask, detector, ledger, tmp_path):
    data = past = in_parts(ledger.reverse() if case == "newest first" else ledger, tmp_path / "past")
    if case == "an overlapping past":
        # Some of the new rows are in the past as well, and some accounts have no new rows.
        data, past = tmp_path / "new.parquet", tmp_path / "past" / "batch=[0-3]"
        ledger[11_000:].drop("is_fraud").with_columns(fraud_score=0.5).reverse().write_parquet(data)
    detector.write_scores(data, tmp_path / "one.parquet", history=past)
    detector.write_scores(data, tmp_path / "many.parquet", history=past, scheduler=dask.address)
    one, many = (pl.read_parquet(tmp_path / name) for name in ("one.parquet", "many.parquet"))
    assert one["fraud_alert"].sum() > 5
    assert many.equals(one)


def test_no_row_is_lost_or_doubled_when_a_worker_dies_in_scoring(dask, detector, ledger, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_ROWS", len(ledger) // 10)
    ledger.write_parquet(data := tmp_path / "bank.parquet")
    victim = next(worker for worker in dask.workers if worker.poll() is None)

    @contextmanager
    def kills_after_the_first_block(description, total):
        yield lambda rows: victim.kill()

    token = progress.display.set(kills_after_the_first_block)
    try:
        detector.write_scores(data, f"{tmp_path}/scored/", history=data, scheduler=dask.address)
    finally:
        progress.display.reset(token)
    assert victim.wait(5)
    dask.add_worker()
    assert pl.read_parquet(tmp_path / "scored").equals(detector.score_rows(ledger, history=ledger))


def doom(cluster, count=None):
    """Make so many of the workers, or all, end their process at the fifth tree that they grow."""

    def on_a_worker():
        import xgboost

        update = xgboost.Booster.update
        xgboost.Booster.update = lambda *given, **named: (
            os._exit(1) if given[0].num_boosted_rounds() == 5 else update(*given, **named)
        )

    with connected(cluster.address) as client:
        client.run(on_a_worker, workers=list(client.nthreads())[:count])


@trains
def test_a_detector_trained_on_a_cluster_is_like_that_of_one_machine(dask, detector, ledger, tmp_path, run):
    ledger.with_columns(outcome=pl.col("is_fraud") * 7).write_parquet(data := tmp_path / "bank.parquet")
    doom(dask, 1)
    model, card = tmp_path / "model.cfm", tmp_path / "card.json"
    code, said = run(f"fraud train {data} --label is_fraud -o {model} --json {card} --scheduler {dask.address}")
    assert (code, "Trying again" in said) == (0, True), said
    many, one = json.loads(card.read_text()), detector.card_.to_dict()
    assert many["left_out"] == one["left_out"] | {"outcome": "gives the label away"}
    assert many.keys() == one.keys()
    for same in ("rows", "frauds", "features", "split", "separation", "limits"):
        assert many[same] == one[same]
    assert many["test"]["average_precision"] == pytest.approx(one["test"]["average_precision"], abs=0.03)
    # The bins are all that a model file learns of anyone's values.
    assert repr(cf.load(model).detector_.scorer.coder) == repr(detector.detector_.scorer.coder)
    other = cf.simulate(num_accounts=30, start="2025-01-01", end="2025-06-30", fraud_rate=0.02, seed=2)
    found = [own.evaluate(other, history=other)["average_precision"] for own in (cf.load(model), detector)]
    assert found[0] == pytest.approx(found[1], abs=0.03)


@trains
def test_a_table_is_rebalanced_trained_on_and_scored(dask, tmp_path):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"risk": rng.normal(size=3000), "channel": rng.choice(["web", "phone", None], 3000).tolist()})
    rows = rows.with_columns(is_fraud=pl.when(pl.col("risk") > 1.7).then(pl.lit("yes")).otherwise(pl.lit("no")))
    rows.write_parquet(data := tmp_path / "claims.parquet")
    model = cf.FraudDetector(rebalance="smote", keep=["risk"], flag_outliers=True).fit(data, scheduler=dask.address)
    assert model.classes_.tolist() == ["no", "yes"]
    assert model.card_.to_dict()["test"]["average_precision"] > 0.9
    model.write_scores(data, tmp_path / "many.csv", scheduler=dask.address)
    model.write_scores(data, tmp_path / "one.csv")
    assert (tmp_path / "many.csv").read_text() == (tmp_path / "one.csv").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train bank.parquet -o out --detector logistic", "not the logistic detector"),
        ("train bank.parquet -o out --encoder hybrid", "not --encoder hybrid"),
        ("train bank.parquet -o out --rebalance ledger", "whole accounts on one machine"),
        ("train bank.parquet -o out --device cuda", "on a worker"),
        ("train bank.csv -o out", "Write it as Parquet"),
        ("train none.parquet -o out", "There is no file"),
        ("score model.cfm bank.parquet -o out.csv", "--history"),
        ("score model.cfm bank.parquet -o out.csv --history bare.parquet", "lacks the column 'amount'"),
    ],
)
def test_what_a_cluster_cannot_do_is_refused(line, message, dask, detector, ledger, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    detector.save("model.cfm")
    for name, rows in {"bank.parquet": ledger, "bank.csv": ledger, "bare.parquet": ledger.drop("amount")}.items():
        cf.write(rows[:100], name)
    code, said = run(f"fraud {line} --scheduler {dask.address}")
    assert code == 2
    assert message in said.splitlines()[-1]
    assert not list(tmp_path.glob("out*"))


@trains
def test_training_ends_in_an_error_when_the_last_worker_dies(dask, ledger, tmp_path, monkeypatch):
    """This leaves the cluster without workers, so it comes last."""
    monkeypatch.setattr(connection, "WORKER_SECONDS", 1)
    monkeypatch.setattr(workers, "SECONDS_BETWEEN_CHECKS", 0.5)
    ledger[:5000].write_parquet(data := tmp_path / "bank.parquet")
    doom(dask)
    with pytest.raises(cf.CounterfoilError, match="no workers"):
        cf.FraudDetector().fit(data, scheduler=dask.address)
