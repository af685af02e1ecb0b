"""Attacks on each mechanism, which give lower bounds on epsilon. An audit can refute a claim, but never prove one."""

import math

import numpy as np
import polars as pl
import pytest
from scipy.optimize import brentq
from scipy.special import betaincinv, expit
from scipy.stats import binom

import counterfoil as cf
from counterfoil.federated.bank import Bank
from counterfoil.federated.coordinator import Coordinator
from counterfoil.federated.job import Job
from counterfoil.federated.messages import Reply, Request
from counterfoil.files.source import load
from counterfoil.privacy import accounting, dpsgd, noise
from counterfoil.privacy.dpsgd import Clipping
from counterfoil.privacy.ledger import PrivacyLedger
from counterfoil.schema.model import Schema

CONFIDENCE = 0.95
THRESHOLDS = 200
GUESSED_SHARES = (0.02, 0.1, 0.5, 1.0)
HIGHEST = 30.0


def many_runs(present, absent, delta, confidence=CONFIDENCE):
    """From an attack's scores on independent runs with and without one unit. A high score says present.

    Half of the runs choose the threshold. The others give Clopper-Pearson bounds on the attack's two rates.
    """
    risk = (1 - confidence) / 2
    cuts = np.quantile(np.concatenate([present[::2], absent[::2]]), np.linspace(0, 1, THRESHOLDS))

    def bounds(ins, outs, risk):
        hits, false = (len(own) - np.searchsorted(np.sort(own), cuts, side="right") for own in (ins, outs))
        tests = (hits, len(ins), false, len(outs)), (len(outs) - false, len(outs), len(ins) - hits, len(ins))
        ratios = [(_at_least(a, n, risk) - delta) / (1 - _at_least(m - b, m, risk)) for a, n, b, m in tests]
        return np.log(np.concatenate(ratios).clip(1))

    best = np.argmax(bounds(present[::2], absent[::2], risk / THRESHOLDS))
    return float(bounds(present[1::2], absent[1::2], risk)[best])


def _at_least(hits, trials, risk):
    return np.where(hits > 0, betaincinv(hits.clip(1), trials - hits + 1, risk), 0.0)


def one_run(scores, included, delta, confidence=CONFIDENCE):
    """From canaries that were each included in one run by a fair coin (Steinke, Nasr and Jagielski 2023).

    The attack guesses in for the highest scores and out for the lowest, and several numbers of guesses are tried.
    Canaries must come in an order that says nothing of their coins, since ties go by it.
    """
    ranked, risk = included[np.argsort(scores, kind="stable")], (1 - confidence) / len(GUESSED_SHARES)

    def bound(side):
        right = int(ranked[-side:].sum() + (~ranked[:side]).sum())

        def excess(epsilon):
            short = np.arange(1, right + 1)
            near = np.cumsum(binom.pmf(right - short, 2 * side, expit(epsilon))) / short
            return binom.sf(right - 1, 2 * side, expit(epsilon)) + 2 * len(scores) * delta * near.max(initial=0) - risk

        return 0.0 if excess(0) >= 0 else float(brentq(excess, 0, HIGHEST))

    return max(bound(max(1, math.floor(share * len(scores) / 2))) for share in GUESSED_SHARES)


@pytest.mark.parametrize(("share_of_noise", "refuted"), [(1.0, False), (0.1, True)])
def test_audits_refute_only_a_mechanism_with_too_little_noise(share_of_noise, refuted):
    deviation = share_of_noise * accounting.gaussian_multiplier(1.0, 1e-6)
    present, absent = (noise.noisy(np.full(10_000, value), deviation) for value in (1.0, 0.0))
    assert (many_runs(present, absent, 1e-6) > 1) == refuted
    included = noise.uniform(4000) < 0.5
    assert (one_run(noise.noisy(included * 1.0, deviation), included, 1e-6) > 1) == refuted


@pytest.mark.parametrize("threshold_from_the_data", [False, True])
def test_an_audit_passes_the_step_and_refutes_a_threshold_taken_from_raw_norms(threshold_from_the_data):
    layers, multiplier = [np.zeros((21, 1))], accounting.gaussian_multiplier(1.0, 1e-6)

    def attack(inputs):
        raw = np.sqrt((inputs**2).sum(axis=1) + 1).mean() / 2
        clipping = Clipping(np.array([raw if threshold_from_the_data else 1.0]))
        fraud = np.zeros(len(inputs), bool)
        runs = np.array(
            [dpsgd.private_gradient(layers, [(inputs, fraud, None)], clipping, multiplier)[0] for _ in range(1500)]
        )
        return runs[:, 0], runs[:, 1:-1].std(axis=1)

    usual = np.zeros((10, 20))
    with_outlier = np.vstack([usual, 100 * np.eye(20)[:1]])
    found = max(many_runs(*own, 1e-6, 0.999) for own in zip(attack(with_outlier), attack(usual), strict=True))
    assert (found > 1) == threshold_from_the_data


@pytest.mark.parametrize(("epsilon", "is_caught"), [(1, False), (100, True)])
def test_a_membership_audit_of_a_twin_does_not_refute_epsilon(epsilon, is_caught):
    """Each canary has a cell of a public table to itself. With almost no noise, the same attack succeeds."""
    rng, side = np.random.default_rng(0), 20
    included = rng.random(side * side) < 0.5
    cells = np.concatenate([np.flatnonzero(included), np.repeat(np.arange(side * side), 2)])
    frame = pl.DataFrame({"a": cells // side, "b": cells % side}).cast(pl.String)
    columns = [{"name": name, "type": "category", "categories": list(range(side))} for name in "ab"]
    model = cf.fit(frame, epsilon=epsilon, schema=Schema(shape="table", columns=columns))
    twin = model.sample(num_rows=60_000).cast(pl.Int64)
    scores = np.bincount(twin["a"] * side + twin["b"], minlength=side * side)
    assert (one_run(scores, included, model.guarantee.delta) > 1) == is_caught


def test_an_audit_of_a_banks_messages_does_not_refute_epsilon():
    """Each canary is a row whose gradient is alone on one weight, which is the most that a coordinator can arrange."""
    count = 2000
    included = np.random.default_rng(0).random(count) < 0.5
    rows = pl.DataFrame(
        {f"c{n}": np.where(np.arange(count) // 250 == n, np.arange(count) % 250, np.nan) for n in range(8)}
    )
    source = load(rows.fill_nan(None).with_columns(is_fraud=pl.Series(np.arange(count) % 2), x=0.5), label="is_fraud")
    for column in source.schema.columns[:8]:
        column.type = "float"
    found = {}
    for epsilon in (1.0, 60.0):
        bank = Bank(
            source.frame.filter(included).with_columns(is_fraud=1), source.schema, PrivacyLedger.with_budget(None, 60)
        )
        job = Job.of(epsilon=epsilon, rounds=4, sampling_rate=0.9)
        coordinator = Coordinator(job, source.schema, ["a"])
        for _ in range(3):
            coordinator.take({"a": bank.step(coordinator.request())})
        request = Request.from_bytes(coordinator.request())
        request.bins = [own.model_copy(update={"edges": np.arange(250) + 0.5}) for own in request.bins[:8]]
        tables = 100.0 * (np.arange(256) == np.arange(count)[:, None] % 250)
        spy = {"columns": 8, "places": np.arange(count) // 250, "tables": tables, "radius": 100, "hidden": []}
        request.model = request.model.model_copy(update=spy | {"axis": np.zeros(count), "weights": np.zeros(count + 1)})
        replies = [bank.step(request.model_copy(update={"round": round}).to_bytes()) for round in range(3, 7)]
        scores = -sum(Reply.from_bytes(reply).values[:count] for reply in replies)
        found[epsilon] = one_run(scores, included, job.delta, 0.9999)
    assert found[1.0] < 1 < found[60.0]
