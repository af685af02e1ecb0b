import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics as reference

from counterfoil.fraud.metrics import average_precision_interval, measure, separation


def scored(rows, seed):
    rng = np.random.default_rng(seed)
    scores = rng.beta(1, 8, rows).round(2)  # rounded, so that there are ties
    return rng.random(rows) < scores, scores


def test_figures_agree_with_scikit_learn():
    fraud, scores = scored(3000, 0)
    alert = scores > 0.25
    expected = {
        "average_precision": reference.average_precision_score(fraud, scores),
        "roc_auc": reference.roc_auc_score(fraud, scores),
        "ks": ks_2samp(scores[fraud], scores[~fraud]).statistic,
        "mcc": reference.matthews_corrcoef(fraud, alert),
        "balanced_accuracy": reference.balanced_accuracy_score(fraud, alert),
        "accuracy": reference.accuracy_score(fraud, alert),
        "precision": reference.precision_score(fraud, alert),
        "recall": reference.recall_score(fraud, alert),
        "f1": reference.f1_score(fraud, alert),
        "missed_rate": 1 - reference.recall_score(fraud, alert),
        "false_alarm_rate": alert[~fraud].mean(),
        "mae": reference.mean_absolute_error(fraud, scores),
        "rmse": reference.root_mean_squared_error(fraud, scores),
        "r2": reference.r2_score(fraud, scores),
        "mape_of_frauds": reference.mean_absolute_percentage_error(fraud[fraud], scores[fraud]),
    }
    found = measure(fraud, scores, alert, None)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_precision_at_k_and_money_caught():
    fraud, scores = np.isin(np.arange(60), [0, 1, 2, 20]), np.linspace(1, 0, 60)
    found = measure(fraud, scores, scores > 0.9, np.arange(60.0))
    assert found["precision_at"] == {"10": 0.3, "50": 0.08}
    assert (found["money_caught"], found["money_at_stake"]) == (3, 23)
    assert measure(fraud, scores, scores > 2, None)["precision"] is None


def test_the_interval_of_average_precision_covers_the_truth_and_counts_accounts():
    truth = reference.average_precision_score(*scored(300_000, 99))
    intervals = np.array([average_precision_interval(*scored(1000, seed), np.arange(1000), 0) for seed in range(40)])
    assert ((intervals[:, 0] < truth) & (truth < intervals[:, 1])).mean() >= 0.85  # 95% less three standard errors
    fraud, scores = (np.repeat(part, 9) for part in scored(1000, 0))
    repeated = average_precision_interval(fraud, scores, np.arange(9000) // 9, 0)
    assert repeated == pytest.approx(intervals[0], abs=0.01)


def test_separation_of_the_classes():
    points, classes = np.array([[0.0], [2], [9], [13]]), np.array([0, 0, 1, 1])
    found = separation(points, classes)
    assert found["davies_bouldin"] == pytest.approx(reference.davies_bouldin_score(points, classes))
    assert found["xie_beni"] == pytest.approx((1 + 1 + 4 + 4) / 4 / 10**2)
