"""Twins drawn on real Dask processes are those drawn without them, whatever happens to the workers."""

import os
import pickle
import socket
import time
from contextlib import contextmanager
from datetime import date
from itertools import count
from pathlib import Path

import cloudpickle
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import counterfoil as cf
from counterfoil import progress
from counterfoil.cluster import connected, connection, workers, workers_at
from counterfoil.generators.drawing import ledger, table
from counterfoil.generators.request import Request

STORED = Path(__file__).parents[1] / "stored" / "format-1"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(table, "BLOCK_ROWS", 200)
    monkeypatch.setattr(ledger, "BLOCK_ROWS", 1)


@pytest.fixture(scope="module")
def in_time_order():
    """With row identifiers and an accounts table, by a method for tables, whose class is made at run time."""
    rng, rows = np.random.default_rng(0), 400
    columns = {
        "id": 10_000 + np.arange(rows),
        "account": 500 + rng.integers(50, size=rows),
        "date": np.datetime64("2024-01-01") + np.sort(rng.integers(60, size=rows)),
        "amount": -rng.gamma(2, 20, rows).round(2),
    }
    accounts = pl.DataFrame({"account": 500 + np.arange(50), "town": ["Ash", "Elm"] * 25})
    roles = {"account": "account", "time": "date", "amount": "amount"}
    return cf.fit(pl.DataFrame(columns), accounts_table=accounts, method="copula", seed=0, **roles)


@contextmanager
def at_second_batch(action):
    @contextmanager
    def display(description, total):
        batches = count(1)
        yield lambda amount: next(batches) == 2 and action()

    token = progress.display.set(display)
    try:
        yield
    finally:
        progress.display.reset(token)


@pytest.mark.parametrize(
    ("name", "wishes"),
    [
        ("chain", {"num_rows": 1_100, "where": {"category": "groceries"}}),
        ("ledger", {"num_accounts": 150, "start": date(2031, 1, 1), "end": date(2031, 1, 9)}),
        ("statistical", {"num_rows": 500, "where": {"category": "groceries"}}),
        ("private-table", {"num_rows": 70_000}),
        ("private-ledger", {"num_accounts": 30}),
    ],
)
def test_a_seed_gives_the_same_twin_as_on_one_machine(scheduler, name, wishes):
    model = cf.load(STORED / f"{name}.cfm")
    alone = model.sample(seed=1, **wishes)
    assert_frame_equal(model.sample(seed=1, scheduler=scheduler, **wishes), alone, check_exact=True)


def test_a_reviewed_twin_keeps_its_lessons(scheduler, tmp_path):
    rng = np.random.default_rng(0)
    real = pl.DataFrame({"town": rng.choice(["Ash", "Elm", "TEST"], 200), "age": rng.integers(20, 80, 200)})
    review = cf.Review(cf.fit(real, method="copula", seed=0), tmp_path / "marks.review", seed=0)
    for sample in review.samples:
        review.reject(sample.id, field="town") if "TEST" in sample.rows["town"] else review.accept(sample.id)
    model = cf.fit(real, method="copula", review=tmp_path / "marks.review", seed=0)
    twin = model.sample(num_rows=500, seed=0, scheduler=scheduler)
    assert model.lessons.flaws
    assert "TEST" not in twin["town"]
    assert_frame_equal(twin, model.sample(num_rows=500, seed=0))


def test_a_network_that_has_drawn_can_be_sent():
    model = cf.load(STORED / "vae.cfm").content.twin
    rows = model.sample(num_rows=20, seed=0)
    sampler = pickle.loads(cloudpickle.dumps(model.sampler(Request(num_rows=20, seed=0))))
    assert_frame_equal(sampler.block(np.arange(20), sampler.blocks.rng(0)), rows)


def test_the_commands_write_parts_that_read_back_as_the_file(scheduler, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = f"sample {STORED / 'copula.cfm'} --num-rows 1000 --seed 0"
    assert run(f"{line} -o real.parquet")[0] == run(f"{line} -o real/ --scheduler {scheduler}")[0] == 0
    assert len(list(Path("real").iterdir())) == 5
    assert_frame_equal(cf.read("real"), cf.read("real.parquet"))
    line = "synth real --method copula --seed 0"
    assert run(f"{line} -o one.csv")[0] == run(f"{line} -o two.csv --scheduler {scheduler}")[0] == 0
    assert Path("one.csv").read_bytes() == Path("two.csv").read_bytes()


def test_no_row_is_lost_or_doubled_when_workers_die(cluster, in_time_order, tmp_path):
    """Every worker that has seen the model or holds a block is killed. One that joins afterwards does the rest."""

    def replace_workers():
        for process in cluster.workers:
            process.kill()
        cluster.add_worker()

    wishes = {"num_accounts": 900, "seed": 0}
    with at_second_batch(replace_workers):
        in_time_order.write(f"{tmp_path}/twin/", accounts_out=tmp_path / "a.pq", scheduler=cluster.address, **wishes)
    cluster.add_worker()
    assert cluster.workers[0].poll() is not None
    rows, accounts = in_time_order.sample_with_accounts(**wishes)
    assert_frame_equal(pl.read_parquet(tmp_path / "twin"), rows, check_exact=True)
    assert_frame_equal(pl.read_parquet(tmp_path / "a.pq"), accounts)
    assert rows["id"].diff().min() > 0
    assert accounts["account"].n_unique() == 900


def test_work_is_sent_to_each_worker_once_and_taken_away_afterwards(scheduler):
    class Work:
        def __reduce__(self):
            return lambda: Arrived(os.getpid(), time.time_ns()), ()

        def of(self, job):
            raise AssertionError("this one stays on the client")

    class Arrived:
        def __init__(self, *when):
            self.when = when

        def of(self, job):
            time.sleep(0.02)
            return self.when

    def parcels(dask_worker):
        return [name for name in dask_worker.plugins if name.startswith("counterfoil")]

    with connected(scheduler) as watcher:
        with workers_at(scheduler) as cluster:
            work = Work()
            arrivals = {*cluster.in_order(work.of, range(8)), *cluster.in_order(work.of, range(8))}
            assert len(arrivals) == len(dict(arrivals)) == len(watcher.nthreads()) > 1
            assert all(watcher.run(parcels).values())
        deadline = time.monotonic() + 60
        while any(watcher.run(parcels).values()):
            assert time.monotonic() < deadline


def test_a_refusal_on_a_worker_is_the_usual_message(scheduler):
    def refuse(job):
        raise cf.CounterfoilError("Ask for fewer.")

    with workers_at(scheduler) as cluster, pytest.raises(cf.CounterfoilError, match=r"^Ask for fewer\.$"):
        list(cluster.in_order(refuse, [0]))


def test_a_cluster_that_is_not_fit_for_work_gets_a_message(start_cluster, tmp_path, monkeypatch):
    (other := tmp_path / "counterfoil-0.0.1.dist-info").mkdir()
    (other / "METADATA").write_text("Metadata-Version: 2.1\nName: counterfoil\nVersion: 0.0.1\n")
    cluster, model = start_cluster(0, {"PYTHONPATH": str(tmp_path)}), cf.load(STORED / "copula.cfm")
    monkeypatch.setattr(connection, "WORKER_SECONDS", 0.2)
    monkeypatch.setattr(workers, "SECONDS_BETWEEN_CHECKS", 0.1)
    with pytest.raises(cf.CounterfoilError, match="no workers"):
        model.sample(scheduler=cluster.address)
    cluster.add_worker()
    with pytest.raises(cf.CounterfoilError, match=r"has Counterfoil 0\.0\.1"):
        model.sample(scheduler=cluster.address)

    (other / "METADATA").unlink()
    other.rmdir()
    with workers_at(cluster.address) as there:
        results = there.in_order(time.sleep, [0, 600])
        next(results)
        cluster.workers[0].kill()
        with pytest.raises(cf.CounterfoilError, match="no workers"):
            next(results)

    cluster.add_worker()
    with pytest.raises(cf.CounterfoilError, match="connection to the cluster was lost"), at_second_batch(cluster.stop):
        model.write(f"{tmp_path}/twin/", num_rows=10_000, scheduler=cluster.address)
    assert not list(tmp_path.iterdir())


def test_a_wrong_address_is_refused_before_the_fit(run, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        code, said = run(f"synth {tmp_path}/absent.csv -o {tmp_path}/twin/ --scheduler {address}")
        assert (code, said) == (2, f"Error: No Dask scheduler answers at {address}. Is it running?\n")
        for wrong in (" ", 8786, f"magic://{address}"):
            with pytest.raises(cf.CounterfoilError, match="must be an address"):
                cf.load(STORED / "copula.cfm").sample(scheduler=wrong)
    assert not list(tmp_path.iterdir())
