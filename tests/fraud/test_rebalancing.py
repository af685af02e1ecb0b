import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline
from imblearn.utils.estimator_checks import estimator_checks_generator
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import counterfoil as cf

# One generator that learns from all classes, and one that learns from the rare class alone, stand for the neural ones.
ADDING = ["smote", "oversample", "chain", "copula", "tvae", "vae"]


@pytest.mark.parametrize("method", ["smote", "oversample", "undersample", "weights"])
def test_imbalanced_learn_checks(method):
    checks = list(estimator_checks_generator(cf.Rebalancer(method)))
    assert len(checks) > 10
    for estimator, check in checks:
        check(estimator)


@pytest.mark.parametrize("method", ADDING)
def test_made_rows_reach_the_ratio_and_look_like_frauds(method, claims):
    rows = claims(1500)[0].to_pandas().astype({"channel": "category"})
    rows.loc[::7, "noise"] = None
    X, y = rows.drop(columns="is_fraud"), rows["is_fraud"].map({0: "no", 1: "yes"})
    sampler = cf.Rebalancer(method, ratio=0.5)
    new_X, new_y = sampler.fit_resample(X, y)
    pd.testing.assert_frame_equal(new_X[~sampler.synthetic_], X)
    assert (new_y == "yes").sum() == round(0.5 * (y == "no").sum())
    made = new_X[sampler.synthetic_]
    assert made["risk"].mean() == pytest.approx(X["risk"][y == "yes"].mean(), abs=0.4)
    assert set(made["channel"]) == set(X["channel"])
    assert made["amount"].equals(made["amount"].round(2))
    assert new_X["claim_id"].is_unique
    pd.testing.assert_frame_equal(cf.Rebalancer(method, ratio=0.5).fit_resample(X, y)[0], new_X)


@pytest.mark.parametrize("method", ADDING)
def test_rows_of_categories_alone_with_very_many_merchants(method):
    rng = np.random.default_rng(0)
    X = pl.DataFrame(
        {"shop": [f"shop {i}" for i in rng.integers(1500, size=2000)], "land": rng.choice(["de", "fr"], 2000)}
    )
    X = X.cast({"land": pl.Enum(["fr", "de"])})
    sampler = cf.Rebalancer(method, epochs=3 if "vae" in method else None)
    new_X, new_y = sampler.fit_resample(X, pl.Series("y", np.arange(2000) < 100))
    assert (new_X.schema, new_y.sum(), len(new_X)) == (X.schema, 1900, 3800)
    assert set(new_X["land"]) == {"de", "fr"}


def test_smote_stays_between_neighbours_of_the_same_category():
    side = np.arange(200) % 2
    X = pl.DataFrame({"x": 100 * side + np.random.default_rng(0).random(200), "side": np.array(["low", "high"])[side]})
    made = cf.Rebalancer().fit_resample(X, np.arange(200) < 40)[0][200:]
    assert ((made["x"] // 1 == 100) == (made["side"] == "high")).all()
    assert set(made["x"] // 1) == {0, 100}
    assert made["x"].is_in(X["x"].implode()).mean() < 0.1


def test_a_wide_one_hot_matrix_is_refused():
    with pytest.raises(cf.CounterfoilError, match="before one-hot encoding"):
        cf.Rebalancer().fit_resample(sparse.eye(20_000, format="csr"), np.arange(20_000) < 100)


def test_weights_and_undersampling_make_no_rows():
    X, y = np.arange(100.0).reshape(-1, 1), np.arange(100) < 10
    weights = cf.Rebalancer("weights", ratio=0.5)
    np.testing.assert_array_equal(weights.fit_resample(X, y)[0], X)
    assert weights.sample_weight_[y].sum() == 0.5 * weights.sample_weight_[~y].sum()
    fewer, labels = cf.Rebalancer("undersample", ratio=0.5).fit_resample(X, y)
    assert (labels.sum(), len(labels), len(np.unique(fewer))) == (10, 30, 30)


@pytest.mark.parametrize("method", ["smote", "chain"])
def test_it_fits_a_pipeline(method, claims):
    rows = claims(1000)[0]
    X, y = rows.select("risk", "noise").to_numpy(), rows["is_fraud"].to_numpy()
    assert make_pipeline(cf.Rebalancer(method), LogisticRegression()).fit(X, y).predict(X)[y == 1].mean() > 0.7


@pytest.mark.parametrize("method", ["smote", "chain", "copula", "vae", "ledger", "statistical"])
def test_a_ledger_is_rebalanced_by_its_label_column(method, small_bank):
    rows = small_bank[:6000].with_columns(pl.when(pl.int_range(6000) >= 10).then("is_fraud"))
    balanced = cf.rebalance(rows, method=method, ratio=0.05, epochs=3 if method == "vae" else None)
    assert balanced.filter(~pl.col("synthetic")).drop("synthetic").equals(rows)
    assert balanced.filter("synthetic")["is_fraud"].unique().to_list() == [1]
    assert balanced["is_fraud"].sum() == round(0.05 * (rows["is_fraud"] == 0).sum())
    assert (balanced["timestamp"].dt.microsecond() == 0).all()
    assert balanced["transaction_id"].is_unique().all()


def test_a_generator_keeps_real_merchant_numbers():
    rng = np.random.default_rng(0)
    merchants = pl.Series("merchant_id", [f"M{number}" for number in rng.zipf(1.3, 1500) % 4000])
    rows = pl.DataFrame({"amount": rng.gamma(2, 30, 1500).round(2), "is_fraud": rng.random(1500) < 0.1}).hstack(
        [merchants]
    )
    assert cf.inspect(rows).schema["merchant_id"].type == "identifier"
    assert set(cf.rebalance(rows, method="copula").filter("synthetic")["merchant_id"]) <= set(merchants)
