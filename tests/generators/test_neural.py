"""The training loop that the neural methods share, and their place in rebalancing."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

import counterfoil as cf
from counterfoil.generators.methods import METHODS
from counterfoil.generators.neural.batches import Batches
from counterfoil.generators.neural.coding import Coding
from counterfoil.generators.neural.networks import Generator
from counterfoil.generators.neural.recipes import CTGAN, GAN, VAE
from counterfoil.generators.neural.trainers import Adversarial, Variational
from counterfoil.generators.neural.training import Lesson, train
from counterfoil.generators.settings import FitSettings
from counterfoil.prepare.table import Codes, Grid, Table

NEURAL = [name for name, method in METHODS.items() if method.is_neural and method.shape == "table"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    size = rng.normal(size=300)
    return pl.DataFrame({"a": size, "b<script>": size + rng.normal(size=300) / 4, "big": size > 0})


@pytest.fixture(scope="module")
def table(data):
    columns = {
        "a": data["a"].round(3).to_numpy(),
        "b": data["b<script>"].round(3).to_numpy(),
        "big": data["big"].to_numpy() * 1,
    }
    return Table(columns, {"a": Grid(decimals=3), "b": Grid(decimals=3), "big": Codes(size=2)}, np.arange(300))


def scripted(scores, **changes):
    """A lesson whose one weight counts its epochs."""
    network, remaining = torch.nn.Linear(1, 1, bias=False).requires_grad_(False), iter(scores)
    network.weight.zero_()
    parts = {"step": lambda: network.weight.add_(1).sum(), "score": lambda: next(remaining), "measure": "score"}
    return Lesson(network=network, others={}, steps=1, epochs=100, patience=2, **parts | changes)


def test_training_stops_when_nothing_is_gained_and_keeps_the_best_epoch():
    lesson = scripted([5.0, 3.0, 4.0, 3.5, 1.0])
    assert train(lesson, FitSettings()) == [5, 3, 4, 3.5]
    assert lesson.network.weight.item() == 2


def test_a_number_of_epochs_is_run_in_full_and_a_deadline_ends_it():
    assert train(scripted([5.0, 3.0, 4.0, 3.5, 1.0]), FitSettings(epochs=5))[-1] == 1
    assert train(scripted([5.0, 3.0]), FitSettings(deadline=0)) == [5]


def test_a_loss_that_is_not_finite_is_an_error():
    with pytest.raises(cf.CounterfoilError, match="diverged in epoch 1"):
        train(scripted([1.0], step=lambda: torch.tensor(torch.inf)), FitSettings())


def test_a_generator_that_has_collapsed_is_an_error():
    class Reckless(GAN):
        design = replace(GAN.design, rate=3.0)

    unrelated = {name: np.random.default_rng(seed).normal(size=300).round(3) for seed, name in enumerate("abcdef")}
    table = Table(unrelated, dict.fromkeys(unrelated, Grid(decimals=3)), np.arange(300))
    with pytest.raises(cf.CounterfoilError, match="diverged"):
        Reckless.fit(table, np.random.default_rng(0), FitSettings(epochs=2))


@pytest.mark.parametrize("method", ["wgan", "tvae"])
def test_a_resumed_fit_is_the_same_as_one_that_was_not_stopped(data, method, tmp_path, caplog):
    cf.fit(data, method=method, epochs=2, checkpoint=tmp_path / "run", seed=1)
    with caplog.at_level("INFO"):
        resumed = cf.fit(data, method=method, epochs=4, checkpoint=tmp_path / "run")  # the seed is the run's
    assert "Carrying on after epoch 2" in caplog.text
    assert_frame_equal(resumed.sample(seed=0), cf.fit(data, method=method, epochs=4, seed=1).sample(seed=0))


def test_a_checkpoint_of_something_else_is_refused_and_left_alone(data, tmp_path):
    run = tmp_path / "run"
    cf.fit(data, method="gan", epochs=1, checkpoint=run)
    before = {path: path.read_bytes() for path in run.iterdir()}
    for other, method in ((data.head(200), "gan"), (data, "vae")):
        with pytest.raises(cf.CounterfoilError, match="other data"):
            cf.fit(other, method=method, epochs=2, checkpoint=run)
    with pytest.raises(cf.CounterfoilError, match="in use"):
        cf.fit(data, method="gan", checkpoint=tmp_path)
    assert before == {path: path.read_bytes() for path in run.iterdir()}
    (run / "state.pt").write_bytes(b"cut short")
    with pytest.raises(cf.CounterfoilError, match="damaged"):
        cf.fit(data, method="gan", epochs=2, checkpoint=run)


def test_a_saved_model_is_trained_further_and_not_changed(table):
    first = VAE.fit(table, np.random.default_rng(0), FitSettings(epochs=4))
    before = {name: array.copy() for name, array in first.weights.items()}
    further = VAE.fit(table, np.random.default_rng(0), FitSettings(epochs=1, start=first))
    assert further.scores[0] < first.scores[0] - 0.2
    np.testing.assert_equal(first.weights, before)


def test_the_report_has_the_curve_and_the_chosen_epochs(data, tmp_path):
    model = cf.fit(data, method="gan", epochs=4, seed=0, training_report=tmp_path / "run.html", plot_epochs=[1, 9])
    page, scores = (tmp_path / "run.html").read_text(), model.content.twin.model.scores
    assert len(scores) == 4
    assert f"Epoch {np.argmin(scores) + 1} (kept)" in page
    assert all(part in page for part in ("squared MMD", "<h2>Epoch 1", "did not reach epoch 9", "<circle"))
    assert "<script>" not in page
    assert_frame_equal(model.sample(seed=0), cf.fit(data, method="gan", epochs=4, seed=0).sample(seed=0))


def test_a_finished_checkpoint_still_gives_its_report(data, tmp_path):
    for name in ("first.html", "again.html"):
        cf.fit(data, method="vae", epochs=1, checkpoint=tmp_path / "run", training_report=tmp_path / name)
    assert (tmp_path / "again.html").read_text() == (tmp_path / "first.html").read_text()


def test_rows_too_wide_for_a_conditional_vector_are_refused():
    codes = dict.fromkeys(map(str, range(2_501)), np.arange(20) % 2)
    table = Table(codes, dict.fromkeys(codes, Codes(size=2)), np.arange(20))
    with pytest.raises(cf.CounterfoilError, match="limit of 5,000"):
        CTGAN.fit(table, np.random.default_rng(0), FitSettings())


def test_a_fit_leaves_the_callers_random_numbers_alone(data):
    state = torch.get_rng_state()
    cf.fit(data, method="lstm-gan", epochs=1, seed=0).sample(seed=0)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("method", NEURAL)
def test_a_step_keeps_every_tensor_on_the_device(table, method):
    """PyTorch's `meta` device refuses to mix with the CPU, as a GPU does."""
    design, rng = METHODS[method].load().design, np.random.default_rng(0)
    coding = Coding.of(table, design, rng)
    batches = Batches(coding.encode(table, rng), coding, design, torch.device("meta"))
    trainer = (Variational if design.loss == "elbo" else Adversarial)(Generator(design, coding), batches)
    assert trainer.step().device.type == "meta"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "gan", "device": "cuda:99"}, "no device"),
        ({"method": "gan", "epochs": 0}, "--epochs"),
        ({"method": "copula", "epochs": 5}, "neural methods"),
        ({"device": "cpu"}, "neural methods"),
        ({"method": "gan", "pretrained": "distilbert/distilgpt2"}, "gpt2"),
        ({"method": "gan", "plot_epochs": [1]}, "--training-report"),
        ({"method": "tabgpt"}, "for a ledger"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused(data, settings, message):
    with pytest.raises(cf.CounterfoilError, match=message):
        cf.fit(data, **settings)


def test_without_pytorch_the_message_has_the_install_command(data, tmp_path):
    data.write_csv(tmp_path / "data.csv")
    script = "import sys; sys.modules['torch'] = None; from counterfoil.cli.main import main; main()"
    command = [sys.executable, "-c", script, "fit", "data.csv", "-o", "model.cfm", "--method", "ctgan"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install ".[neural]"' in " ".join(done.stderr.split())


def test_a_papers_gan_learns_from_the_minority_alone(monkeypatch):
    """The same frauds give the same made rows, whatever the other class holds."""
    monkeypatch.setattr("counterfoil.generators.neural.model.GAN_EPOCHS", 5)
    rng = np.random.default_rng(0)
    frauds, y = rng.normal(5, 1, (60, 3)), np.repeat([1, 0], [60, 300])
    made = []
    for level in (0, -40):
        X, labels = cf.Rebalancer("gan", seed=0).fit_resample(np.vstack([frauds, rng.normal(level, 1, (300, 3))]), y)
        made.append(X[360:])
    assert labels.sum() == 300
    np.testing.assert_array_equal(*made)
    np.testing.assert_allclose([made[0].mean(), made[0].std()], [5, 1], atol=0.3)
