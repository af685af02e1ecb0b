import logging

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score

import counterfoil as cf
from counterfoil.federated import bank as bank_module
from counterfoil.federated.agreement import public_inputs
from counterfoil.federated.bank import Bank
from counterfoil.federated.coordinator import Coordinator, Refused, TooFewBanks
from counterfoil.federated.holdings import Holdings
from counterfoil.federated.job import Job
from counterfoil.federated.local import scores_of
from counterfoil.federated.messages import Reply, Request
from counterfoil.files.source import load
from counterfoil.privacy.ledger import PrivacyLedger

NAMES = ["north", "south", "west"]


def claims(rows, seed):
    rng = np.random.default_rng(seed)
    risk, channel = rng.normal(size=rows), rng.choice(["branch", "phone", "web"], rows)
    chance = expit(-3.5 + 2 * risk + 1.5 * (channel == "web"))
    columns = {"risk": 5e6 + 2e5 * risk, "channel": channel, "amount": rng.lognormal(4, 1, rows).round(2)}
    return pl.DataFrame(columns | {"is_fraud": (rng.random(rows) < chance).astype(int)}), chance


@pytest.fixture(scope="module")
def schema():
    return load(claims(500, 0)[0]).schema


def banks(schema, folder=None, budget=10.0, rows=4000):
    def ledger(name):
        return PrivacyLedger.with_budget(folder and folder / name, budget)

    return {name: Bank(claims(rows, seed)[0], schema, ledger(name)) for seed, name in enumerate(NAMES)}


def asking(banks):
    return lambda request: {name: bank.step(request) for name, bank in banks.items()}


def spent(banks):
    return [bank.ledger.summary()["spent"]["epsilon"] for bank in banks.values()]


def share_of_best(detector):
    test, chance = claims(20_000, 9)
    found, best = (average_precision_score(test["is_fraud"], own) for own in (scores_of(detector, test), chance))
    return found / best


def advanced(job, schema, banks, rounds):
    coordinator = Coordinator(job, schema, list(banks))
    for _ in range(rounds):
        coordinator.take(asking(banks)(coordinator.request()))
    return coordinator


@pytest.mark.parametrize(
    "terms",
    [
        {},
        {"epsilon": 4, "rounds": 20},
        {"epsilon": 4, "rounds": 20, "clipping": "adaptive", "importance": True},
        {"rounds": 20, "local_steps": 3, "clipping": "adaptive"},
        {"epsilon": 4, "model": "trees"},
    ],
)
def test_banks_learn_a_planted_rule_and_the_result_is_an_ordinary_model(schema, terms, tmp_path):
    job = Job.of(**terms)
    result = Coordinator(job, schema, NAMES).run(asking(banks(schema)))
    assert share_of_best(result.detector) > 0.85
    assert 0.98 * job.epsilon < job.accounted_epsilon() <= job.epsilon
    result.save(tmp_path / "model.cfm")
    model, (test, chance) = cf.load(tmp_path / "model.cfm"), claims(5000, 9)
    scored = model.score_rows(test.drop("is_fraud"))
    assert scored["fraud_score"].to_numpy() == pytest.approx(scores_of(result.detector, test), abs=1e-6)
    assert scored["fraud_score"].mean() == pytest.approx(chance.mean(), rel=0.4)
    assert scored.filter("fraud_alert")["fraud_reasons"].str.contains("risk is at least").mean() > 0.8
    assert model.guarantee_ == {"epsilon": job.epsilon, "delta": 1e-6, "unit": "row", "banks": 3}
    assert list(model.classes_) == [0, 1]
    assert model.live().score(test.row(0, named=True)) == pytest.approx(scored["fraud_score"][0], abs=1e-6)


@pytest.mark.parametrize("model", ["network", "trees"])
def test_restarts_in_every_round_neither_reset_nor_repeat_spending(schema, model, tmp_path):
    job, checkpoint = Job.of(model=model, rounds=7), tmp_path / "checkpoint"
    while not (coordinator := Coordinator(job, schema, NAMES, checkpoint=checkpoint)).finished:
        request = coordinator.request()
        lost = asking(banks(schema, tmp_path, 1.0, 300))(request)
        with pytest.raises(TooFewBanks, match="no reply from west"):
            coordinator.take({name: lost[name] for name in NAMES[:2]})
        coordinator = Coordinator(job, schema, NAMES, checkpoint=checkpoint)
        if coordinator.state.round:  # the offer is free, and precedes the first checkpoint
            assert coordinator.request() == request
        replies = asking(banks(schema, tmp_path, 1.0, 300))(coordinator.request())
        assert replies == lost or not coordinator.state.round
        coordinator.take(replies)
    (paid,) = PrivacyLedger(tmp_path / "west").summary()["jobs"]
    assert (paid["epsilon"], paid["releases"]) == (1.0, 7 + 3)
    with pytest.raises(Refused, match=r"north refused: .* only 0 is left"):
        Coordinator(job, schema, NAMES).run(asking(banks(schema, tmp_path, 1.0, 300)))
    with pytest.raises(cf.CounterfoilError, match="other settings"):
        Coordinator(Job.of(epsilon=2), schema, NAMES, checkpoint=checkpoint)


def test_no_bank_pays_for_a_job_that_one_refuses(schema):
    some = banks(schema, rows=100) | {"west": banks(schema, budget=0.5, rows=100)["west"]}
    with pytest.raises(Refused, match=r"west refused: The job asks for epsilon 1, but only 0.5 is left"):
        Coordinator(Job.of(), schema, NAMES).run(asking(some))
    other = schema.model_copy(deep=True)
    other["amount"].bounds = (0, 5)
    with pytest.raises(Refused, match="differs from the bank's in column 'amount'"):
        Coordinator(Job.of(), other, NAMES).run(asking(some))
    assert spent(some) == [0, 0, 0]


def set_in(path, value):
    def change(request):
        *parents, last = path.split(".")
        for name in parents:
            request = request[0] if name == "0" else getattr(request, name)
        setattr(request, last, value(getattr(request, last)) if callable(value) else value)

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (set_in("job.rounds", 500), "other terms"),
        (set_in("job.sampling_rate", 1.0), "other terms"),
        (set_in("job.epsilon", float("nan")), "must be between"),
        (set_in("round", 64), "no such round"),
        (set_in("round", 1), "spend twice"),
        (set_in("descent.thresholds", np.zeros(1)), "misshapen"),
        (set_in("descent.scales", np.zeros(3)), "misshapen"),
        (set_in("bins.0.name", "is_fraud"), "misshapen"),
        (set_in("bins.0.blank", 10**9), "misshapen"),
        (set_in("bins.0.edges", lambda edges: edges[::-1]), "misshapen"),
        (set_in("bins.0.edges", lambda edges: np.append(np.nan, edges[1:])), "misshapen"),
        (set_in("model", None), "misshapen"),
        (set_in("model.weights", lambda weights: weights * np.nan), "damaged"),
        (set_in("model.places", lambda places: places + 99), "damaged"),
        (set_in("model.tables", lambda tables: tables[:, :200]), "damaged"),
        (set_in("reach", 0.0), "damaged"),
    ],
)
def test_a_bank_refuses_requests_that_would_cheat_it(schema, change, message):
    some = {"west": banks(schema, rows=100)["west"]}
    request = Request.from_bytes(advanced(Job.of(), schema, some, 3).request())
    change(request)
    reply = Reply.from_bytes(some["west"].step(request.to_bytes()))
    assert reply.values is None
    assert message in reply.refusal
    assert some["west"].ledger.summary()["jobs"][0]["releases"] == 2


def test_junk_and_a_banks_own_errors_give_fixed_texts(schema):
    bank = Bank(pl.DataFrame({"risk": ["Jane Doe"], "is_fraud": [1]}), schema, PrivacyLedger.with_budget(None, 1))
    assert "damaged" in Reply.from_bytes(bank.step(b"\x80\x04junk")).refusal
    assert Reply.from_bytes(bank.step(Coordinator(Job.of(), schema, ["a"]).request())).refusal == bank_module.FAILED


def tampering(honest, change):
    def ask(request):
        replies = asking(honest)(request)
        reply = Reply.from_bytes(replies["west"])
        if reply.values is None:
            return replies
        changed = change(reply.values)
        return replies | {
            "west": changed if isinstance(changed, bytes) else reply.model_copy(update={"values": changed}).to_bytes()
        }

    return ask


@pytest.mark.parametrize(
    "change", [lambda v: v * np.nan, lambda v: v + np.inf, lambda v: v[1:], lambda v: v[None], lambda v: b"junk"]
)
def test_unusable_updates_are_rejected(schema, change, caplog):
    with caplog.at_level(logging.WARNING):
        result = Coordinator(Job.of(epsilon=4, rounds=20), schema, NAMES).run(tampering(banks(schema), change))
    assert result.rejected == {"west": 23}
    assert caplog.text.count("Rejected the update of west") == 1
    assert share_of_best(result.detector) > 0.85


def test_robust_aggregation_withstands_a_bank_that_ruins_the_mean(schema):
    ask = tampering(banks(schema), lambda values: -50 * values)
    mean, robust = (
        Coordinator(Job.of(epsilon=4, rounds=20, aggregation=way), schema, NAMES).run(ask) for way in ("mean", "robust")
    )
    assert share_of_best(mean.detector) < 0.5 < 0.85 < share_of_best(robust.detector)
    assert robust.outvoted["west"] == 23


def test_no_name_or_extreme_value_leaves_a_bank(schema, tmp_path):
    frame = claims(4000, 0)[0]
    frame[0, "amount"], frame[0, "channel"] = 7e11, "Zanzibar"
    bank, sent = Bank(frame, schema, PrivacyLedger.with_budget(None, 1)), []
    result = Coordinator(Job.of(rounds=7), schema, ["a"]).run(lambda r: sent.append(bank.step(r)) or {"a": sent[-1]})
    assert not any(word in message for message in sent for word in (b"Zanzibar", b"branch"))
    assert np.median(result.detector.scorer.coder.bins[2].edges) < 1000


@pytest.fixture(scope="module")
def ledger_rows():
    return load(cf.simulate(num_accounts=30, start="2024-01-01", end="2024-03-31", fraud_rate=0.03, seed=1))


def test_one_account_changes_no_other_accounts_features(ledger_rows):
    frame, schema = ledger_rows.frame.reverse(), ledger_rows.schema
    inputs, account = public_inputs(schema, Job().settings()), pl.col(schema.roles.account)
    last = frame.filter(pl.col(schema.roles.label) == 1).select(account.max()).item()
    # Huge amounts in the first account would show in the rounding of any sum that runs across accounts.
    frame = frame.with_columns(pl.col(schema.roles.amount) * pl.when(account == account.min()).then(1e15).otherwise(1))
    between = (account > account.min()) & (account < last)
    everyone, others = Holdings.of(frame, inputs), Holdings.of(frame.filter(between), inputs)
    assert any("habit" in name for name in everyone.features.columns)
    assert everyone.features.slice(everyone.sizes[0], len(others.fraud)).equals(others.features)


@pytest.mark.parametrize(
    ("model", "round"), [("network", 1), ("network", 2), ("network", 3), ("network", 4), ("trees", 3)]
)
def test_an_account_of_many_rows_moves_each_release_by_no_more_than_is_accounted(ledger_rows, model, round):
    frame, schema = ledger_rows.frame, ledger_rows.schema
    job = Job.of(model=model, rounds=1, **({"sampling_rate": 1.0} if model == "network" else {}))
    bank = Bank(frame, schema, PrivacyLedger.with_budget(None, 1))
    request = Request.from_bytes(advanced(job, schema, {"a": bank}, round).request())
    account, label = schema.roles.account, schema.roles.label
    heavy = frame.with_columns(
        pl.lit(frame[account].max()).alias(account), pl.lit(1).cast(frame[label].dtype).alias(label)
    )
    without = frame.filter(pl.col(account) != frame[account].max())
    stage, inputs = job.stages[round], public_inputs(schema, job.settings())

    def release(rows, noise_multiplier):
        return bank_module.measure(Holdings.of(rows, inputs), request, stage, noise_multiplier)

    moved = release(pl.concat([without, heavy], how="vertical_relaxed"), 0) - release(without, 0)
    holdings = Holdings.of(without.head(50), inputs)
    noise = np.array([bank_module.measure(holdings, request, stage, 1.0) for _ in range(400)])
    releases = 5 if model == "trees" else 1
    assert 0.2 < np.linalg.norm(moved / noise.std(axis=0)) / releases**0.5 < 1.15
