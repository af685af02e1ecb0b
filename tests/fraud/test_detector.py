import io
import logging
import zipfile
from datetime import datetime

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from sklearn.metrics import average_precision_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import counterfoil as cf
from counterfoil.api.detectors import load_detector
from counterfoil.fraud.classifiers import DETECTORS


@parametrize_with_checks([cf.FraudDetector()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "settings",
    [
        *({"detector": name} for name in DETECTORS),
        {"detector": "ensemble", "encoder": "one-hot", "impute": "mean"},
        {"encoder": "integer", "flag_outliers": True, "drop_uninformative": True, "impute": "drop"},
    ],
    ids=str,
)
def test_a_detector_learns_and_is_the_same_after_saving(settings, claims, tmp_path):
    train, (test, chance) = claims()[0], claims(seed=1)
    train[[3, 5], "risk"] = None
    model = cf.FraudDetector(**settings).fit(train)
    scores = model.predict_proba(test)
    best = average_precision_score(test["is_fraud"], chance)
    assert average_precision_score(test["is_fraud"], scores[:, 1]) > 0.8 * best
    model.save(tmp_path / "model.cfm")
    assert load_detector(tmp_path / "model.cfm").score_rows(test).equals(model.score_rows(test))
    members = model.card_.to_dict()["members"]
    assert len(members) == (4 if "ensemble" in model.detector else 1)
    assert sum(members.values()) == pytest.approx(1)


@pytest.mark.parametrize("method", ["none", "weights", "oversample", "undersample", "smote"])
def test_scores_are_calibrated_to_the_true_rate_after_rebalancing(method, claims):
    model, (test, chance) = cf.FraudDetector(rebalance=method).fit(claims(8000, base=-6.5)[0]), claims(8000, 1, -6.5)
    # Left as trained at 1:1, the mean would be several times the true rate.
    assert model.predict_proba(test)[:, 1].mean() == pytest.approx(chance.mean(), rel=0.35)


def test_rebalancing_does_not_lure_the_booster_into_overfitting(table_detector, claims):
    weighted = cf.FraudDetector(rebalance="weights").fit(claims()[0])
    assert weighted.detector_.scorer.members[0].rounds == table_detector.detector_.scorer.members[0].rounds


def test_an_alert_budget_is_kept_on_new_rows(claims):
    model = cf.FraudDetector(alert_budget="5%").fit(claims(8000)[0])
    assert model.predict(claims(8000, seed=1)[0]).mean() == pytest.approx(0.05, abs=0.015)


def test_costs_set_the_threshold(claims):
    train, test = claims()[0], claims(seed=1)[0]
    fixed = cf.FraudDetector(review_cost=5, miss_cost=100).fit(train).score_rows(test)
    assert (fixed["fraud_alert"] == (fixed["fraud_score"] > 0.05)).all()
    by_amount = cf.FraudDetector(review_cost=5).fit(train).score_rows(test)
    assert (by_amount["fraud_alert"] == (by_amount["fraud_score"] * by_amount["amount"] > 5)).all()


def test_each_alert_has_reasons_and_the_planted_cause_leads(table_detector, claims):
    scored = table_detector.score_rows(claims(seed=1)[0])
    assert (scored["fraud_reasons"].is_not_null() == scored["fraud_alert"]).all()
    assert scored["fraud_reasons"].str.starts_with("risk is at least").mean() > 0.9
    assert scored["fraud_reasons"].str.contains("channel is web").any()


@pytest.mark.parametrize(("genuine", "fraud"), [("no", "yes"), (False, True), ("legit", "fraud"), (0.0, 1.0)])
@pytest.mark.parametrize("apart", [False, True])
def test_labels_in_other_words_and_blank_ones_give_the_same_scores(genuine, fraud, apart, claims):
    rows = claims(1000, base=-3)[0]
    expected = cf.FraudDetector().fit(rows[50:]).predict_proba(rows)[:, 1]
    spelled = rows.to_pandas().assign(is_fraud=[None] * 50 + [(genuine, fraud)[y] for y in rows["is_fraud"][50:]])
    X = spelled.drop(columns="is_fraud")
    model = cf.FraudDetector().fit(X, spelled["is_fraud"]) if apart else cf.FraudDetector().fit(spelled)
    assert model.classes_.tolist() == sorted([genuine, fraud])
    np.testing.assert_allclose(model.predict_proba(X)[:, model.classes_.tolist().index(fraud)], expected)
    assert ((model.predict(X) == fraud) == (expected > 0.5)).all()


def test_a_column_that_gives_the_label_away_is_named_and_left_out_unless_kept(claims, caplog):
    rows = claims()[0].with_columns(outcome=pl.col("is_fraud").replace_strict({0: "paid", 1: "refused"}))
    card = cf.FraudDetector(label="is_fraud").fit(rows).card_.to_dict()
    assert card["left_out"] == {"claim_id": "identifier", "outcome": "gives the label away"}
    assert not {"claim_id", "outcome"} & set(card["features"])
    assert "'outcome' gives the label away" in caplog.text
    kept = cf.FraudDetector(label="is_fraud", keep=["outcome"]).fit(rows).card_.to_dict()
    assert kept["test"]["average_precision"] == 1


def test_new_rows_may_have_unseen_categories_extra_columns_and_another_order(table_detector, claims):
    rows = claims(seed=1)[0].drop("claim_id", "is_fraud")
    expected = table_detector.predict_proba(rows)[:, 1]
    scored = table_detector.score_rows(rows.select(*reversed(rows.columns), fraud_score=0.5).to_pandas())
    assert scored.columns.tolist()[-4:] == ["fraud_score_2", "fraud_score", "fraud_alert", "fraud_reasons"]
    np.testing.assert_array_equal(scored["fraud_score"], expected)
    unseen = table_detector.predict_proba(rows.with_columns(channel=pl.lit("pigeon")))[:, 1]
    assert np.corrcoef(unseen, expected)[0, 1] > 0.7
    with pytest.raises(cf.CounterfoilError, match="lacks the column 'risk'"):
        table_detector.predict_proba(rows.drop("risk"))


@pytest.mark.parametrize(
    ("settings", "frauds", "message"),
    [
        ({}, 3, "3 frauds .* at least 5"),
        ({}, 0, "1 class"),
        ({"detector": "oracle"}, 50, "Choose from: xgboost"),
        ({"rebalance": "magic"}, 50, "Choose from: .*smote.*chain"),
        ({"label_delay": "7"}, 50, "such as 7d"),
        ({"label_delay": "7d"}, 50, "needs a time column"),
        ({"ratio": 2}, 50, "ratio"),
        ({"alert_budget": 0.1, "review_cost": 1}, 50, "only one"),
        ({"review_cost": 1, "amount": ""}, 50, "miss cost or an amount"),
    ],
)
def test_bad_input_gets_a_message(settings, frauds, message, claims):
    rows = claims(500)[0].with_columns(is_fraud=pl.col("risk").rank() <= frauds).drop("risk")
    with pytest.raises(cf.CounterfoilError, match=message):
        cf.FraudDetector(label="is_fraud", **settings).fit(rows)


@pytest.mark.parametrize(("frauds", "message"), [(6, "neither tested nor calibrated"), (25, "too few to conclude")])
def test_few_frauds_are_learned_from_with_a_warning(frauds, message, claims, caplog):
    rows = claims(500)[0].with_columns(is_fraud=(pl.col("risk") + pl.col("noise")).rank() <= frauds)
    assert cf.FraudDetector().fit(rows).predict_proba(rows)[:, 1].mean() == pytest.approx(frauds / 500, rel=0.7)
    assert message in caplog.text


def test_a_detector_from_one_bank_scores_another_with_or_without_labels(ledger_detector, caplog):
    other = cf.simulate(num_accounts=40, start="2025-01-01", end="2025-06-30", fraud_rate=0.02, seed=2)
    assert ledger_detector.evaluate(other, history=other)["average_precision"] > 0.6
    unlabelled = other.drop("is_fraud")
    scores = ledger_detector.predict_proba(unlabelled, history=unlabelled)[:, 1]
    assert average_precision_score(other["is_fraud"], scores) > 0.6
    assert "no labels" in caplog.text


def test_a_saved_ledger_detector_needs_history_and_then_scores_as_training_did(ledger_detector, small_bank, tmp_path):
    ledger_detector.save(tmp_path / "model.cfm")
    loaded, is_late = load_detector(tmp_path / "model.cfm"), small_bank["timestamp"] >= datetime(2024, 6, 1)
    with pytest.raises(cf.CounterfoilError, match="--history"):
        loaded.predict_proba(small_bank)
    with pytest.raises(cf.CounterfoilError, match="--history"):
        loaded.live()
    expected = ledger_detector.predict_proba(small_bank)[is_late]
    cf.write(small_bank.filter(pl.col("timestamp") < datetime(2024, 6, 10)), tmp_path / "past.csv")
    np.testing.assert_array_equal(
        loaded.predict_proba(small_bank.filter(is_late), history=tmp_path / "past.csv"), expected
    )
    with pytest.raises(cf.CounterfoilError, match="other values than 0 and 1"):
        loaded.predict_proba(small_bank, history=small_bank.with_columns(is_fraud=2))


def test_the_live_scorer_gives_the_batch_verdicts(ledger_detector, small_bank):
    rows = small_bank.sort("timestamp", maintain_order=True)
    batch = ledger_detector.score_rows(rows, history=rows)
    first = batch["fraud_alert"].arg_true()[-1] - 30
    live, new = ledger_detector.live(rows[:first]), rows[first : first + 40].drop("is_fraud")
    answers = [live.decide(row | {"timestamp": row["timestamp"].isoformat()}) for row in new.to_dicts()]
    assert answers == batch[first : first + 40].select(*answers[0]).to_dicts()
    later = new.row(0, named=True) | {"timestamp": datetime(2024, 7, 9)}
    before = live.score(later, remember=False)
    assert live.score(later, remember=False) == before
    live.label(new.row(0, named=True), True)
    assert live.score(later) != before
    with pytest.raises(cf.CounterfoilError, match="lacks 'amount'"):
        live.score({name: value for name, value in later.items() if name != "amount"})
    with pytest.raises(cf.CounterfoilError, match="'amount' cannot be read as money"):
        live.score(later | {"amount": "lots"})


def test_the_live_scorer_can_start_with_no_past(ledger_detector, small_bank):
    rows, live = small_bank[:10].drop("is_fraud"), ledger_detector.live([])
    assert [live.score(row) for row in rows.to_dicts()] == ledger_detector.predict_proba(rows, history=[])[
        :, 1
    ].tolist()


def test_a_time_in_plain_numbers_gives_history_features_once_its_unit_is_known(small_bank):
    rows = small_bank.with_columns(step=pl.col("timestamp").dt.epoch("s") // 3600).drop("timestamp", "balance")
    card = cf.FraudDetector(account="account_id", time="step", time_unit="1h").fit(rows).card_.to_dict()
    assert "account velocity: rows in 1d" in card["features"]
    assert "step" not in card["features"]
    parts = card["split"]["parts"]
    assert int(parts["test"]["start"]) - int(parts["validation"]["end"]) > 7 * 24


def unzipped(data):
    """Every member of a zip, and of the zips and array files in it."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for name in archive.namelist():
            yield (member := archive.read(name))
            for array in safetensors.numpy.load(member).values() if name.endswith("safetensors") else ():
                if array.tobytes().startswith(b"PK"):
                    yield from unzipped(array.tobytes())


@pytest.mark.parametrize("settings", [{}, {"detector": "ensemble", "flag_outliers": True}], ids=str)
def test_the_model_file_holds_nothing_of_one_client(settings, small_bank, tmp_path):
    # One client's own category and amount, many times over and always fraud: all that a tree would want to split on.
    client, amount = small_bank["account_id"][0], 7654.37
    own = (pl.col("account_id") == client) & (pl.int_range(pl.len()) % 3 == 0)
    planted = {"category": "Zebulon", "reference": "Zebulon Quagmire", "amount": amount, "is_fraud": 1}
    rows = small_bank.with_columns(
        pl.when(own).then(pl.lit(new)).otherwise(name).alias(name) for name, new in planted.items()
    )
    cf.FraudDetector(**settings).fit(rows[:6000].drop("balance")).save(tmp_path / "model.cfm")
    content = b"".join(unzipped((tmp_path / "model.cfm").read_bytes()))
    assert b"groceries" in content
    secrets = [b"Zebulon", b"Quagmire", b"7654.3", str(client).encode()]
    secrets += [np.array(amount, dtype).tobytes() for dtype in ("<f4", ">f4", "<f8", ">f8")]
    assert [secret for secret in secrets if secret in content] == []


def test_a_model_file_whose_tree_points_outside_itself_is_refused(claims, tmp_path):
    model = cf.FraudDetector("ensemble").fit(claims(500, base=-2)[0])
    model.detector_.scorer.members[0].model.tree_.children_left[0] = 10**6
    model.save(tmp_path / "model.cfm")
    with pytest.raises(cf.CounterfoilError, match="damaged"):
        load_detector(tmp_path / "model.cfm")


def test_a_model_file_with_an_untrusted_object_is_refused(claims, tmp_path):
    model = cf.FraudDetector("logistic").fit(claims(500, base=-2)[0])
    model.detector_.scorer.members[0].model.extra = logging.Filter()
    model.save(tmp_path / "model.cfm")
    with pytest.raises(cf.CounterfoilError, match="may not"):
        load_detector(tmp_path / "model.cfm")
