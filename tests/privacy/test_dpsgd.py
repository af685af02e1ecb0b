import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterfoil.privacy import dpsgd
from counterfoil.privacy.dpsgd import Clipping

WIDTHS, WEIGHTS = [4, 5, 3, 1], 25 + 18 + 4


def batch(seed, rows=12, dtype=np.float64):
    rng = np.random.default_rng(seed)
    weights, inputs = rng.normal(size=WEIGHTS).astype(dtype), rng.normal(size=(rows, 4)).astype(dtype)
    return weights, inputs, rng.random(rows) < 0.3


def slow_gradient(weights, inputs, fraud):
    def loss(at):
        odds = dpsgd.forward(dpsgd.layers_of(at, WIDTHS), inputs)[-1][:, 0]
        return (np.logaddexp(0, odds) - fraud * odds).sum()

    return np.array([(loss(weights + step) - loss(weights - step)) / 2e-6 for step in 1e-6 * np.eye(WEIGHTS)])


def test_without_noise_or_clipping_it_is_the_plain_gradient():
    weights, inputs, fraud = batch(0)
    found, _ = dpsgd.private_gradient(
        dpsgd.layers_of(weights, WIDTHS), [(inputs, fraud, None)], Clipping(np.array([1e9])), 0
    )
    assert found == pytest.approx(slow_gradient(weights, inputs, fraud), abs=1e-6)


@pytest.mark.parametrize("sizes", [None, np.array([1, 5, 3, 3])])
@pytest.mark.parametrize("thresholds", [[0.7], [0.3, 0.5, 0.2]])
@pytest.mark.parametrize("scaled", [False, True])
def test_the_fast_sum_equals_clipping_each_unit_in_turn(sizes, thresholds, scaled):
    weights, inputs, fraud = batch(1)
    scales = np.random.default_rng(2).uniform(0.5, 2, WEIGHTS) if scaled else np.ones(WEIGHTS)
    expected = np.zeros(WEIGHTS)
    for rows in np.split(np.arange(12), 12 if sizes is None else np.cumsum(sizes)[:-1]):
        own = slow_gradient(weights, inputs[rows], fraud[rows]) / scales
        for block, threshold in zip(dpsgd.layers_of(own, WIDTHS) if thresholds[1:] else [own], thresholds, strict=True):
            block *= threshold / max(threshold, np.linalg.norm(block))
        expected += own * scales
    clipping = Clipping(np.array(thresholds), dpsgd.layers_of(scales, WIDTHS) if scaled else None)
    found, _ = dpsgd.private_gradient(dpsgd.layers_of(weights, WIDTHS), [(inputs, fraud, sizes)], clipping, 0)
    assert found == pytest.approx(expected, abs=1e-3)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.floats(width=32), min_size=4, max_size=4), min_size=1, max_size=6), st.booleans())
def test_no_account_moves_the_sum_by_more_than_the_threshold(rows, is_fraud):
    weights, inputs, fraud = batch(3, dtype=np.float32)
    layers, clipping, sizes = dpsgd.layers_of(weights, WIDTHS), Clipping(np.array([0.5])), np.array([6, 6])
    more = np.vstack([inputs, np.float32(rows)]), np.append(fraud, [is_fraud] * len(rows)), np.append(sizes, len(rows))
    before, after = (dpsgd.private_gradient(layers, [own], clipping, 0)[0] for own in ((inputs, fraud, sizes), more))
    assert np.linalg.norm(after - before) <= 0.5 + 1e-5


@pytest.mark.parametrize("sizes", [None, np.zeros(0, int)])
def test_an_empty_batch_gets_noise_that_is_worth_exactly_the_multiplier(sizes):
    weights, inputs, fraud = batch(4, rows=0)
    scales, thresholds = np.linspace(0.5, 2, WEIGHTS), np.array([0.3, 0.5, 0.2])
    clipping = Clipping(thresholds, dpsgd.layers_of(scales, WIDTHS), counted=True)
    runs = [
        dpsgd.private_gradient(dpsgd.layers_of(weights, WIDTHS), [(inputs, fraud, sizes)], clipping, 2.0)
        for _ in range(3000)
    ]
    gradients, counts = (np.array(part) for part in zip(*runs, strict=True))
    deviations = [block.mean() for block in dpsgd.layers_of((gradients / scales).std(axis=0), WIDTHS)]
    # Each block's sensitivity over its noise, squared and summed, is the whole release's.
    precision = ((thresholds / deviations) ** 2).sum() + ((0.5 / counts.std(axis=0)) ** 2).sum()
    assert precision**-0.5 == pytest.approx(2.0, rel=0.025)
