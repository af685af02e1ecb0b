"""`--device cuda`. Each test runs on a stand-in for a GPU, and on a real one if there is one."""

from contextlib import contextmanager, nullcontext

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

import counterfoil as cf
from counterfoil.generators.methods import METHODS
from counterfoil.generators.neural.devices import device_named, seeded_device
from counterfoil.generators.neural.training import Lesson, train
from counterfoil.generators.settings import FitSettings

from .planted import ROLES, adds_up, small_ledger
from .pretend_gpu import pretend_gpu

NEURAL = [name for name, method in METHODS.items() if method.is_neural]
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
ONE_STEP = {"epochs": None, "max_time": 0.001}


@pytest.fixture(params=[pytest.param(pretend_gpu, id="pretend"), pytest.param(nullcontext, id="real", marks=NO_GPU)])
def gpu(request):
    """Inside `with gpu():` there is one."""
    return request.param


@contextmanager
def devices_of_layers():
    """The kinds of device that the networks' layers get their inputs on."""
    seen = set()

    def note(_, inputs):
        seen.update(each.device.type for each in inputs if isinstance(each, torch.Tensor))

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield seen


def fit(method, **options):
    if METHODS[method].shape == "ledger":
        return cf.fit(small_ledger(), **ROLES, method=method, **options)
    size = np.random.default_rng(0).normal(size=(2, 200)).round(2)
    return cf.fit(pl.DataFrame({"a": size[0], "b": size.sum(axis=0), "big": size[0] > 0}), method=method, **options)


def test_devices_do_not_mix(gpu):
    with gpu():
        there = torch.nn.Linear(2, 2).to("cuda")(torch.ones(2, device="cuda")).detach()
        for mistake in (lambda: there + torch.ones(2), lambda: torch.ones(2)[there.argsort()], there[:1].numpy):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()
        assert (there.cpu() + torch.ones(2)).numpy().shape == (2,)


@pytest.mark.parametrize("method", NEURAL)
def test_a_model_trains_on_the_gpu_and_its_file_needs_none(gpu, method, training, tmp_path):
    wishes = {"num_accounts": 3, "end": "2023-01-31"} if METHODS[method].shape == "ledger" else {"num_rows": 50}
    with gpu(), devices_of_layers() as seen:
        model = fit(**training(method) | ONE_STEP, device="cuda", training_report=tmp_path / "run.html")
        twins = [model.sample(seed=0, **wishes)]
        model.save(tmp_path / "model.cfm")
    assert "cuda" in seen
    twins.append(cf.load(tmp_path / "model.cfm").sample(seed=0, **wishes))
    if method == "gpt2":
        assert all(len(twin) > 5 and adds_up(twin) for twin in twins)
    else:
        assert_frame_equal(*twins)


@pytest.mark.parametrize("device", ["cpu", None])
def test_gpt2_samples_on_the_gpu_unless_the_fit_was_kept_off_it(gpu, device, training):
    with gpu():
        model = fit(**training("gpt2") | ONE_STEP, device=device)
        with devices_of_layers() as seen:
            model.sample(num_accounts=2, end="2023-01-10", seed=0)
    assert seen == {device or "cuda"}


def test_a_checkpoint_carries_on_as_if_never_stopped_and_on_either_device(gpu, tmp_path, caplog):
    def scores(epochs, device, **options):
        return fit("vae", epochs=epochs, device=device, seed=0, **options).content.twin.model.scores

    caplog.set_level("INFO")
    with gpu():
        scores(1, "cuda", checkpoint=tmp_path / "run")
        assert scores(2, "cuda", checkpoint=tmp_path / "run") == pytest.approx(scores(2, "cuda"), rel=1e-4)
    scores(3, "cpu", checkpoint=tmp_path / "run")
    with gpu():
        scores(4, "cuda", checkpoint=tmp_path / "run")
    assert all(f"Carrying on after epoch {epoch}" in caplog.text for epoch in (1, 2, 3))


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_the_seed_settles_the_random_numbers_and_the_callers_are_left_alone(gpu, device):
    def drawn(seed):
        with seeded_device(device, np.random.default_rng(seed)) as chosen:
            return torch.rand(3, device=chosen).tolist()

    with gpu():
        before = torch.cuda.get_rng_state()
        assert drawn(0) == drawn(0) != drawn(1)
        assert torch.equal(before, torch.cuda.get_rng_state())


def test_a_gpu_that_pytorch_counts_but_cannot_use_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert device_named(None).type == "cpu"


def test_a_full_gpu_is_not_taken_for_a_damaged_checkpoint(tmp_path):
    def full(*_):
        raise torch.OutOfMemoryError

    network, settings = torch.nn.Linear(1, 1), FitSettings(checkpoint=tmp_path)
    parts = {"step": network.weight.sum, "score": lambda: 1.0, "measure": "score"}
    train(lesson := Lesson(network=network, others={}, steps=1, epochs=1, patience=1, **parts), settings)
    network.register_load_state_dict_pre_hook(full)
    with (
        pytest.raises(cf.CounterfoilError, match="too little free memory"),
        seeded_device("cpu", np.random.default_rng()),
    ):
        train(lesson, settings)
