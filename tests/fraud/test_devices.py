import pytest
import xgboost as xgb

import counterfoil as cf
from counterfoil.fraud.boosting import check_gpu

HAS_CUDA = xgb.build_info()["USE_CUDA"]


@pytest.mark.parametrize(
    "line", ["train in.csv -o model.cfm", "train in.csv -o m --detector ensemble", "compare in.csv"]
)
def test_a_gpu_that_xgboost_cannot_use_is_refused_before_the_data_is_read(line, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, *_, said = run(f"fraud {line} --device cuda:99")
    assert code == 2
    assert ("finds no such GPU" if HAS_CUDA else "pip uninstall -y xgboost-cpu") in said


@pytest.mark.skipif(HAS_CUDA, reason="it needs the build that falls back to the CPU")
def test_xgboosts_silent_fall_back_to_the_cpu_is_noticed(monkeypatch):
    monkeypatch.setattr(xgb, "build_info", lambda: {"USE_CUDA": True})
    with pytest.raises(cf.CounterfoilError, match="finds no such GPU"):
        check_gpu("cuda")


def test_a_model_file_that_was_trained_with_a_gpu_scores_without_one(claims, tmp_path):
    rows = claims(500, base=-2)[0]
    model = cf.FraudDetector(device="cpu").fit(rows)
    model.detector_.settings.device = "cuda"
    model.save(tmp_path / "model.cfm")
    loaded = cf.load(tmp_path / "model.cfm")
    assert loaded.device == "cuda"
    assert loaded.score_rows(rows).equals(model.score_rows(rows))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: cf.FraudDetector(device="tpu").fit(rows), "cpu, cuda"),
        (lambda rows: cf.FraudDetector("logistic", device="cuda").fit(rows), "neither is used"),
        (lambda rows: cf.FraudDetector(epochs=3).fit(rows), "--epochs is for the neural"),
        (lambda rows: cf.rebalance(rows, method="chain", epochs=3), "--epochs is for the neural"),
        (lambda rows: cf.rebalance(rows, method="vae", device="cuda:99"), "PyTorch finds no device"),
        (lambda rows: cf.compare_rebalancers(rows, rebalancers="vae", epochs=0), "epochs"),
    ],
)
def test_options_that_nothing_can_follow_are_refused(call, message, claims):
    with pytest.raises(cf.CounterfoilError, match=message):
        call(claims(500)[0])


def test_epochs_reach_a_neural_rebalancer(claims):
    rows = claims(400, base=-2)[0]
    once, again, longer = (cf.rebalance(rows, method="vae", epochs=epochs, device="cpu") for epochs in (1, 1, 20))
    assert once.equals(again)
    assert not once.equals(longer)


def test_a_comparison_gives_epochs_only_to_its_neural_methods(claims):
    rows = claims(300, base=-1)[0]
    comparison = cf.compare_rebalancers(rows, rebalancers=["vae", "copula"], detectors="logistic", epochs=1)
    assert [row["rebalance"] for row in comparison.to_dict()["results"]] == ["none", "weights", "vae", "copula"]
