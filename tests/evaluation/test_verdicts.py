"""Leaks must fail and real data must pass, at several seeds and with unequal sizes."""

import numpy as np
import polars as pl
import pytest
from polars import col

from counterfoil.evaluation import dependence
from counterfoil.evaluation.metrics import FIDELITY, PRIVACY, UTILITY, VALIDITY
from counterfoil.evaluation.policy import Policy
from counterfoil.evaluation.results import Score
from counterfoil.evaluation.run import holdout_doubts
from counterfoil.evaluation.verdict import judge
from counterfoil.stats.intervals import Estimate


def noised(frame, names, seed):
    rng = np.random.default_rng(seed)
    return frame.with_columns(frame[name] * rng.normal(1, 0.01, len(frame)) for name in names)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("real", "holdout"), [(900, 100), (400, 1200)])
def test_table_privacy(make, real, holdout, seed):
    bench = make.table(real, holdout, seed)
    renamed = bench.real.with_columns(bench.fresh.select("card_id", "name", col("client_id") + 5000))
    planted = pl.concat([bench.fresh[real // 50 :], bench.real[: real // 50]])
    assert not bench.failed("sharing", bench.fresh, PRIVACY)
    assert not bench.failed("testing", bench.fresh, VALIDITY)
    assert "exact_copies" in bench.failed("sharing", bench.real, ["exact_copies"])
    assert "exact_copies" in bench.failed("sharing", planted, PRIVACY)
    for twin in renamed, noised(renamed, ["age", "income", "debt", "score", "tenure"], seed):
        assert {"near_copies", "nearest_share", "membership"} <= bench.failed("sharing", twin, PRIVACY)


@pytest.mark.parametrize(("real", "holdout", "seed"), [(100, 25, 1), (100, 25, 2), (50, 100, 3)])
def test_ledger_privacy(make, real, holdout, seed):
    bench = make.ledger(real, holdout, seed)
    renumbered = bench.real.with_columns(col("account_id", "transaction_id").rank("dense"))
    later = noised(renumbered, ["amount", "balance"], seed).with_columns(col("timestamp") + pl.duration(minutes=7))
    accounts = bench.real.filter(col("account_id").rank("dense") <= real // 50)
    rows = bench.real.sample(fraction=0.02, seed=seed).with_columns(account_id=bench.fresh["account_id"][0])
    assert not bench.failed("sharing", bench.fresh, PRIVACY)
    assert not bench.failed("testing", bench.fresh, VALIDITY)
    assert {"exact_copies", "copied_runs"} <= bench.failed("sharing", renumbered, ["exact_copies", "copied_runs"])
    assert {"membership", "known_payments"} <= bench.failed("sharing", later, PRIVACY)
    assert "copied_accounts" in bench.failed("sharing", pl.concat([bench.fresh, accounts]), PRIVACY)
    assert "exact_copies" in bench.failed("sharing", pl.concat([bench.fresh, rows], how="vertical_relaxed"), PRIVACY)


def test_a_few_copies_in_a_large_twin_fail(make):
    bench = make.table(10_000, 2500)
    twin = pl.concat([bench.fresh, bench.real[:25]])
    assert bench.scores(twin, ["exact_copies"])["exact_copies"].gap < Policy().limits["exact_copies"]
    assert bench.failed("sharing", twin, ["exact_copies"])


def test_copied_victims_are_seen_although_they_are_few(table):
    victims = noised(table.real.filter(fraud=1), ["income", "debt", "score"], 0)
    twin = pl.concat([table.fresh.filter(fraud=0), victims])
    assert {"victim_membership", "victim_reidentification"} <= table.failed("sharing", twin, PRIVACY)


def test_surnames_inside_other_texts_are_seen(table):
    twin = table.fresh.with_columns(name=table.real["name"].str.replace("Mx", "Dr"))
    assert table.failed("sharing", twin, PRIVACY) == {"leaked_words"}


def test_rows_that_everyone_shares_are_no_leak(make):
    def answers(seed):
        return pl.DataFrame(np.random.default_rng(seed).choice(["yes", "no", "maybe"], (900, 3)), list("abc"))

    bench = make.bench(answers(0), answers(1)[:100], answers(2))
    assert not bench.failed("sharing", bench.fresh, PRIVACY)


@pytest.mark.parametrize("seed", range(2))
def test_training_with_a_small_holdout(make, seed):
    bench, keys = make.table(900, 100, seed), [*FIDELITY, *UTILITY]
    shuffled = pl.DataFrame([column.shuffle(place) for place, column in enumerate(bench.fresh)])
    assert not bench.failed("training", bench.fresh, keys)
    assert {"dependence", "detection"} <= bench.failed("training", shuffled, keys)
    assert bench.failed("training", bench.real.with_columns(col("fraud").shuffle(0)), keys) & set(UTILITY)


@pytest.mark.parametrize(
    ("key", "gap", "p_value", "status"),
    [
        ("detection", 0.4, 0.0001, "fail"),
        ("detection", 0.2, 0.0001, "pass"),
        ("detection", 0.4, 0.2, "pass"),
        ("utility", 0.4, 0.2, "not measured"),
    ],
)
def test_a_gap_must_be_both_large_and_beyond_chance(key, gap, p_value, status):
    scores = {key: Score(twin=Estimate(0.5, 0, 1), gap=gap, p_value=p_value)}
    assert judge("training", scores, Policy()).status == status


def test_columns_that_are_nearly_always_blank_fail_no_real_sample(make):
    def rows(seed, count=1000):
        rng = np.random.default_rng(seed)
        values = np.where(rng.random((count, 12)) < 0.003, rng.normal(size=(count, 12)), np.nan)
        return pl.DataFrame(values, nan_to_null=True).with_columns(full=rng.normal(size=count))

    bench = make.bench(rows(0), rows(1), rows(2))
    assert not bench.failed("training", bench.fresh, ["worst_column"])
    assert bench.failed("training", bench.fresh.with_columns(col("full") + 2), ["worst_column"])


def test_a_small_twin_of_a_large_file_is_not_excused_more_than_chance_allows(make, monkeypatch):
    monkeypatch.setattr(dependence, "ROWS", 2000)
    bench = make.table(20_000, 100)
    assert bench.scores(bench.fresh[:1000], ["three_way"])["three_way"].gap == pytest.approx(0, abs=0.06)


def test_a_holdout_too_small_to_score_does_not_excuse_the_twin(make):
    bench = make.table(400, 5)
    assert bench.failed("training", bench.fresh.with_columns(col("score") + 9), ["detection"])


@pytest.mark.parametrize("shift", [0, 600])
def test_a_random_holdout_is_trusted_among_very_many_categories(make, shift):
    def rows(seed, count, first=0):
        codes = np.random.default_rng(seed).integers(first, 1000, (count, 6))
        return pl.DataFrame(codes).select(pl.format("shop {}", col(f"column_{n}")).alias(f"s{n}") for n in range(6))

    bench = make.bench(rows(0, 4000), rows(1, 1000, shift), None)
    assert bool(holdout_doubts(bench.study, Policy())) == bool(shift)
