"""Every metric must like a fresh real sample, and dislike a twin that is spoiled in the way it looks for."""

import numpy as np
import polars as pl
import pytest
from polars import col

from counterfoil.evaluation import accounts
from counterfoil.evaluation.metrics import BEHAVIOUR, METRICS, PRIVACY
from counterfoil.evaluation.policy import DEFAULT_LIMITS

ROW = pl.int_range(pl.len())
OWN_ROW = ROW.over("account_id")
TIME = col("timestamp")


def changed(*expressions, **named):
    return lambda bench: bench.fresh.with_columns(*expressions, **named)


def every_20th(name, value):
    return changed(pl.when(ROW % 20 == 0).then(value).otherwise(col(name)).alias(name))


def shuffled(bench):
    return pl.DataFrame([column.shuffle(seed) for seed, column in enumerate(bench.fresh)])


def copy(bench):
    return bench.real


def reversed_classes(bench):
    """So many rows with the wrong label that they outvote the real ones."""
    return pl.concat([bench.fresh.with_columns(fraud=1 - col("fraud"))] * 3)


def wrong_kinds(bench):
    kinds = bench.fresh["category"].unique().sort()
    return pl.concat([bench.fresh.with_columns(col("category").replace(kinds, kinds.reverse()))] * 2)


richer = changed(col("income", "debt") * 3, col("age") + 20, col("score", "tenure") + 3)
unlabelled = changed(col("fraud").shuffle(0))
clockwork = changed(timestamp=pl.datetime(2024, 1, 1) + pl.duration(minutes=OWN_ROW))
mixed_kinds = changed(col("category").shuffle(0), col("channel").shuffle(1))
overdrawn = changed(col("balance") - 5000)

TABLE = {
    "types": every_20th("income", 1000.12345),
    "blanks": every_20th("age", None),
    "signs": every_20th("tenure", -1.0),
    "ranges": every_20th("region", pl.lit("moon")),
    "rules": every_20th("debt", col("income") + 1),
    "unique_keys": changed(col("client_id").clip(2)),
    "column_shapes": richer,
    "worst_column": changed(pl.when(ROW % 2 == 0).then("score")),
    "chi_square": richer,
    "pair_trends": shuffled,
    "dependence": shuffled,
    "three_way": richer,
    "detection": shuffled,
    "mmd": richer,
    "correlation_difference": shuffled,
    "utility": unlabelled,
    "trained_on_twin": unlabelled,
    "trained_on_both": reversed_classes,
    "label_signal": unlabelled,
    "model_ranking": reversed_classes,
}
LEDGER = {
    "time_order": changed(TIME.shuffle(0)),
    "reconciliation": changed(col("balance") + 0.01 * (ROW == 5)),
    "gaps": clockwork,
    "day_of_month": changed(TIME.dt.month_start()),
    "weekday": changed(TIME.dt.truncate("1w")),
    "hour": changed(TIME + pl.duration(hours=12)),
    "activity": lambda bench: bench.fresh.filter(OWN_ROW < 10),
    "kind_pairs": mixed_kinds,
    "kind_triples": mixed_kinds,
    "cadence": clockwork,
    "monthly_payments": changed(
        timestamp=pl.datetime(2024, 1, 1) + pl.duration(days=30 * OWN_ROW), amount=-5.0, reference=pl.lit("GYM")
    ),
    "balances": overdrawn,
    "overdrafts": overdrawn,
    "party_loyalty": changed(reference=pl.format("SHOP {}", ROW)),
    "bursts": clockwork,
    "busy_hours": clockwork,
    "busy_days": clockwork,
    "sudden_amounts": changed(amount=-(2.0 ** (OWN_ROW % 25))),
    "account_detection": clockwork,
    "kind_utility": wrong_kinds,
    "kind_trained_on_twin": wrong_kinds,
    "kind_trained_on_both": wrong_kinds,
}
LEDGER_PRIVACY = ["copied_accounts", "copied_runs", "known_payments"]
CASES = [
    *(("table", key, spoil) for key, spoil in TABLE.items()),
    *(("ledger", key, spoil) for key, spoil in LEDGER.items()),
    *(("table", key, copy) for key in PRIVACY if key not in LEDGER_PRIVACY),
    *(("ledger", key, copy) for key in PRIVACY),
]
# For scores without a default limit: a gap that no fresh sample reaches.
LIMITS = dict.fromkeys(METRICS, 0.03) | DEFAULT_LIMITS | {"correlation_difference": 0.3}
LEVEL = 0.002


def is_bad(key, score):
    if score.gap is None:
        return abs(score.twin.value - score.holdout.value) > (0.45 if key == "model_ranking" else 0.1)
    return score.gap > LIMITS[key] and score.p_value < LEVEL


def test_no_metric_is_left_out():
    assert {key for _, key, _ in CASES} | {"account_attributes"} == set(METRICS)


@pytest.mark.parametrize(("shape", "key", "spoil"), CASES, ids=[f"{shape}-{key}" for shape, key, _ in CASES])
def test_good_and_bad_input(request, shape, key, spoil):
    bench = request.getfixturevalue(shape)
    good, bad = (bench.scores(twin, [key])[key] for twin in (bench.fresh, spoil(bench)))
    assert not is_bad(key, good), good
    assert is_bad(key, bad), bad
    for found in (good.twin, good.holdout, bad.twin):
        assert np.isfinite(found).all()
        assert found.low <= found.value <= found.high


def test_account_attributes(make, ledger):
    def with_branch(frame):
        return frame.with_columns(branch=pl.format("B{}", col("account_id").hash() % 4))

    bench = make.bench(*map(with_branch, (ledger.real, ledger.holdout, ledger.fresh)), **ledger.roles)
    moving = bench.fresh.with_columns(col("branch").shuffle(0))
    assert not bench.failed("testing", bench.fresh, ["account_attributes"])
    assert bench.failed("testing", moving, ["account_attributes"])


def test_detection_names_the_column_that_gives_the_twin_away(table):
    found = table.scores(table.fresh.with_columns(col("tenure").round()), ["detection"])["detection"]
    assert next(iter(found.details)) == "tenure"


def test_invented_rare_values_cost_nothing(table):
    keys = ["ranges", "column_shapes", "three_way", "detection", "mmd"]
    invented = table.fresh.with_columns(
        col("name").str.reverse(), col("client_id") + 10**6, col("card_id").str.reverse()
    )
    assert table.scores(invented, keys) == table.scores(table.fresh, keys)


def test_mmd_matches_the_formula(table):
    from scipy.spatial.distance import cdist

    from counterfoil.evaluation.discrepancy import kernel_width, points

    real, held = (points(side)[1] for side in table.study.reals)

    def mean_kernel(first, second):
        kernel = np.exp(-cdist(first, second, "sqeuclidean") / kernel_width(table.study))
        return kernel[~np.eye(len(first), dtype=bool)].mean() if first is second else kernel.mean()

    expected = mean_kernel(real, real) + mean_kernel(held, held) - 2 * mean_kernel(real, held)
    assert table.scores(table.fresh, ["mmd"])["mmd"].holdout.value == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("label", "metric"), [("region", "balanced accuracy"), ("income", "R²")])
def test_many_class_and_numeric_labels(make, table, label, metric):
    bench = make.bench(table.real, table.holdout, table.fresh, label=label)
    good = bench.scores(bench.fresh, ["utility", "trained_on_twin"])
    assert good["utility"].twin.value > 0.9
    assert metric in good["trained_on_twin"].note
    assert bench.failed("training", bench.fresh.with_columns(col(label).shuffle(0)), ["utility"])


def test_a_category_is_learned_from_words_in_texts_that_never_repeat(make):
    def payments(seed):
        rng = np.random.default_rng(seed)
        kind = rng.integers(3, size=600)
        words = np.array([["bakery", "grocer"], ["rail", "taxi"], ["rent", "flat"]])[kind, rng.integers(2, size=600)]
        texts = [
            f"{word:<8} order {number}" for word, number in zip(words, rng.integers(10**7, 10**8, 600), strict=True)
        ]
        return pl.DataFrame({"text": texts, "size": rng.normal(size=600), "sort": np.array(["a", "b", "c"])[kind]})

    bench = make.bench(*map(payments, range(3)), label="sort")
    assert bench.scores(bench.fresh, ["trained_on_twin"])["trained_on_twin"].twin.value > 0.95
    assert bench.failed("training", bench.fresh.with_columns(col("text").shuffle(0)), ["utility"])


def test_a_ledger_scores_the_same_in_blocks(make, ledger, monkeypatch):
    keys = [*BEHAVIOUR, "membership"]
    whole = ledger.scores(ledger.fresh, keys)
    monkeypatch.setattr(accounts, "BLOCK_ROWS", 3000)
    bench = make.ledger()
    assert bench.scores(bench.fresh, keys) == whole


def test_a_twin_that_repeats_one_huge_number_is_scored(table):
    assert table.scores(table.fresh.with_columns(income=1e20), ["pair_trends"])["pair_trends"].twin.value < 0.9
