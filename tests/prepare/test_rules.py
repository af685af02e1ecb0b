import numpy as np
import polars as pl
import pytest

import counterfoil as cf
from counterfoil.files.source import load
from counterfoil.prepare.rules import find_rules

ROWS = 600


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rules_of(real):
    source = load(real, shape="table")
    return {rule.describe() for rule in find_rules(source.frame, source.schema)}


def twin_of(real, **wishes):
    return cf.fit(real, shape="table", seed=0).sample(num_rows=3_000, seed=0, **wishes)


def test_unrelated_columns_have_no_rules(rng):
    assert not rules_of(
        pl.DataFrame({name: rng.integers(size, size=ROWS) for name, size in [("a", 5), ("b", 9), ("c", 400)]})
    )


def test_a_chain_of_lookups_holds_with_blanks(rng):
    town = rng.integers(12, size=ROWS)
    real = pl.DataFrame({"town": [f"t{n}" for n in town], "region": [f"r{n // 2}" if n > 1 else None for n in town]})
    real = real.with_columns(rate=pl.Series(town // 4 * 0.25), noise=rng.normal(size=ROWS))
    assert set(twin_of(real).drop("noise").rows()) == set(real.drop("noise").rows())
    assert set(twin_of(real, where={"region": None})["town"]) == {"t0", "t1"}


def test_a_chain_of_sums_holds(rng):
    a, b, d = rng.integers(1, 5_000, (3, ROWS))
    real = pl.DataFrame({"e": a + b + d, "a": a, "b": b, "c": a + b, "d": d})
    for twin in (twin_of(real), twin_of(real, where={"c": 4_000}), twin_of(real, where={"e": 7_500})):
        assert (twin["a"] + twin["b"] == twin["c"]).all()
        assert (twin["c"] + twin["d"] == twin["e"]).all()


def test_a_chain_of_orders_holds_with_blanks(rng):
    low, middle, high = np.sort(rng.integers(10_000, size=(3, ROWS)), axis=0)
    real = pl.DataFrame({"high": high, "low": low, "middle": [None if n % 3 == 0 else n for n in middle.tolist()]})
    twin = twin_of(real)
    assert ((twin["low"] <= twin["middle"]) & (twin["middle"] <= twin["high"])).all()
    assert (twin["low"] <= twin["high"]).all()


@pytest.mark.parametrize("blank", [["fee"], ["total"], ["fee", "total"]], ids="+".join)
def test_a_sum_holds_whichever_column_has_blanks(rng, blank):
    net, fee, gone = rng.gamma(3, 50, ROWS).round(2), rng.gamma(2, 4, ROWS).round(2), rng.random(ROWS) < 0.3
    real = pl.DataFrame({"net": net, "fee": fee, "total": (net + fee * ~gone).round(2)})
    real = real.with_columns(real[name].set(pl.Series(gone), None) for name in blank)
    twin = twin_of(real)
    assert ((twin["net"] + twin["fee"].fill_null(0)).round(2) == twin["total"]).all()
    for name in real.columns:
        assert twin[name].is_null().mean() == pytest.approx(real[name].is_null().mean(), abs=0.04)


def test_a_total_that_is_never_negative_stays_so(rng):
    before, after = rng.integers(1_000, size=(2, ROWS))
    twin = twin_of(pl.DataFrame({"before": before, "change": after - before, "after": after}))
    assert (twin["before"] + twin["change"] == twin["after"]).all()
    assert twin["after"].min() >= 0


def test_a_lookup_does_not_list_the_real_clients(rng):
    names = ["age", "town", "job"]
    clients = pl.DataFrame(
        {
            "customer_id": [f"C{n:06}" for n in rng.choice(10**6, 300, replace=False)],
            "age": rng.integers(20, 50, 300),
            "town": [f"town {'abcdefghijklmnopqrst'[n]}" for n in rng.integers(20, size=300)],
            "job": [f"job {'abcdefghijklmnopqrst'[n]}" for n in rng.integers(20, size=300)],
            "salary": rng.lognormal(8, 0.4, 300).round(2),
        }
    )
    real = pl.concat([clients] * 6).with_columns(spend=rng.gamma(2, 20, 1_800).round(2))
    real = real.with_columns(country=pl.col("town") < "town k")
    twin = twin_of(real)
    assert (twin["country"] == (twin["town"] < "town k")).all()
    assert not set(twin["customer_id"]) & set(real["customer_id"])
    assert twin.select("customer_id", *names).n_unique() == twin["customer_id"].n_unique()
    # Chance alone matches 300 of the 12,000 combinations.
    assert len(set(twin.select(names).rows()) & set(real.select(names).rows())) < 30
    assert len(set(twin["salary"]) & set(real["salary"])) < 5
