import json

import numpy as np
import polars as pl
import pytest

import counterfoil as cf
from counterfoil.fraud import rebalance


def test_where_nothing_helps_the_verdict_is_not_to_rebalance(claims):
    comparison = cf.compare_rebalancers(claims(2000)[0], rebalancers=["smote"], detectors="logistic")
    assert comparison.verdict.startswith("Do not rebalance.")
    found = json.loads(comparison.to_json())
    assert [row["rebalance"] for row in found["results"]] == ["none", "weights", "smote"]
    for row in found["results"]:
        assert (row["pooled"]["rows"], row["pooled"]["frauds"]) == (found["rows"], found["frauds"])
        own, gain = row["average_precision"], row["gain"]
        assert gain["high"] - gain["low"] < (own["high"] - own["low"]) / 2  # pairing removes the shared noise
    assert comparison.to_html().count("<svg") == 2


def test_a_method_that_truly_helps_wins_and_sees_only_training_rows(claims, monkeypatch):
    # Fraud is where a long sum is high, which trees barely learn from 50 cases. This method knows the rule.
    def frame(rng, rows):
        return pl.DataFrame(rng.normal(size=(rows, 12)), [f"v{i}" for i in range(12)])

    rule, seen = pl.sum_horizontal(pl.all()) > 7, []

    def oracle(job):
        seen.append(job.rows.height)
        made = frame(job.rng, 20_000).filter(rule)
        return rebalance.Outcome(np.arange(job.rows.height), {1: made})

    monkeypatch.setitem(rebalance.REBALANCERS, "oracle", oracle)
    rows = frame(np.random.default_rng(0), 2500).with_columns(is_fraud=rule)
    comparison = cf.compare_rebalancers(rows, rebalancers="oracle", detectors="xgboost")
    assert comparison.verdict.startswith("Rebalance with oracle.")
    assert seen == pytest.approx([0.6 * 2500] * 5, abs=2)


def test_too_few_frauds_give_no_verdict(claims):
    rows = claims(600)[0].with_columns(is_fraud=(pl.col("risk") + pl.col("noise")).rank() <= 15)
    assert cf.compare_rebalancers(rows, rebalancers="none", detectors="logistic").verdict.startswith("Too few frauds")
    with pytest.raises(cf.CounterfoilError, match="too few to train on some and test on others"):
        cf.compare_rebalancers(rows.filter(~pl.col("is_fraud") | (pl.col("is_fraud").cum_sum() <= 6)))
