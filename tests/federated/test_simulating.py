import json
import subprocess
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import counterfoil as cf
from counterfoil.federated.leakage import leakage
from counterfoil.federated.world import World, deal


def payments(rows, seed=0, base=-4.0):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(rows, 8))
    fraud = rng.random(rows) < expit(base + numbers.sum(axis=1))
    frame = pl.DataFrame(numbers, [f"v{place}" for place in range(8)])
    return frame.with_columns(shop=rng.choice(["<b>a</b>", "b", "c"], rows), outcome=np.where(fraud, "bad", "good"))


ROLES = {"label": "outcome", "positive": "bad"}


def command(folder, line):
    done = subprocess.run(
        [sys.executable, "-m", "counterfoil", *line.split()], cwd=folder, capture_output=True, text=True
    )
    return done.returncode, done.stdout, done.stderr


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    payments(12_000).write_csv(folder / "all.csv")
    options = "--label outcome --positive bad --banks 4 --epsilon 2 --rounds 14"
    code, out, errors = command(folder, f"federate simulate all.csv {options} -o r.html --json r.json --save m.cfm")
    assert code == 0, errors
    assert "bank 4" in out
    return folder, json.loads((folder / "r.json").read_text())


def test_the_report_has_every_part(simulated):
    folder, found = simulated
    assert found["accounted_epsilon"] <= found["epsilon"] == 2
    assert found["federated"]["average_precision"] > 0.5
    sizes = [bank["rows"] + bank["test_rows"] for bank in found["banks"]]
    assert (sum(sizes), sizes) == (12_000, pytest.approx([3000] * 4, abs=200))
    assert [bank["test_rows"] for bank in found["banks"]] == pytest.approx([900] * 4, abs=120)
    assert [run["epsilon"] for run in found["by_epsilon"]] == [0.5, 1, 2, 4, 8]
    assert len(found["loss"]) == 2
    assert all(curve["test"][-1] < 0.9 * curve["test"][0] for curve in found["loss"].values())
    leaks = {name: own["fraud"]["membership_auc"]["value"] for name, own in found["leakage"]["models"].items()}
    assert abs(leaks["federated"] - 0.5) < 0.1 < leaks["alone"] - 0.5
    page = (folder / "r.html").read_text()
    assert page.count("<svg") == 4
    assert "<b>" not in page


def test_robust_aggregation_withstands_both_bad_banks(simulated):
    outcomes = simulated[1]["attacks"]["outcomes"]
    assert all(own["robust"]["average_precision"] > 0.45 for own in outcomes.values())
    wild = outcomes["wild updates"]
    assert wild["mean"]["average_precision"] < wild["robust"]["average_precision"]


def test_a_small_bank_gains_from_the_saved_model(simulated, tmp_path):
    model, own, later = simulated[0] / "m.cfm", payments(150, seed=1), payments(4000, seed=2)
    found = cf.compare_federated(model, own, later)
    assert found.to_dict()["verdict"] == "gains"
    assert found.to_dict()["combined"]["gain"]["low"] > 0
    assert "this bank" in found.to_html()
    cf.combine_federated(model, own, alert_budget="5%").save(tmp_path / "own.cfm")
    combined = cf.load(tmp_path / "own.cfm")
    assert combined.guarantee_ is None
    assert list(combined.classes_) == ["bad", "good"]
    assert combined.evaluate(later)["average_precision"] == pytest.approx(
        found.to_dict()["combined"]["average_precision"]
    )
    with pytest.raises(cf.CounterfoilError, match="not a federated model"):
        cf.combine_federated(combined, own)
    with pytest.raises(cf.CounterfoilError, match="in the training data too"):
        cf.compare_federated(model, own, own)


def test_combining_learns_what_only_this_bank_has(simulated):
    def local(rows, seed):
        bad = pl.when(pl.col("v0").abs() < 0.1).then(pl.lit("bad")).otherwise("outcome")
        return payments(rows, seed).with_columns(outcome=bad)

    found = cf.compare_federated(simulated[0] / "m.cfm", local(1500, 1), local(4000, 2)).to_dict()
    assert found["combined"]["average_precision"] > 0.15 + found["federated"]["average_precision"]


def test_several_files_are_banks_and_one_may_have_no_fraud():
    frames = [payments(3000, 1), payments(3000, 2).to_pandas(), payments(200, 3, base=-40)]
    found = cf.simulate_federation(frames, rounds=7, quick=True, **ROLES).to_dict()
    assert [bank["verdict"] == "not tested" for bank in found["banks"]] == [False, False, True]
    assert [bank["trains_alone"] for bank in found["banks"]] == [True, True, False]
    assert found["attacks"] is None


def test_the_seed_that_made_the_labels_does_not_deal_the_banks_by_them():
    rows = payments(400).with_columns(outcome=np.where(np.random.default_rng(0).random(400) < 0.3, "bad", "good"))
    banks = deal(rows, cf.draft_public_schema(rows, **ROLES), 2, seed=0)
    assert all(0.2 < (own["outcome"] == "bad").mean() < 0.4 for own in banks.values())


@pytest.mark.parametrize("account", ["", "client"])
def test_one_unit_more_changes_no_others_bank_or_side_of_the_split(account):
    """Otherwise the saved model would not keep its guarantee. Most rows here have many equals."""
    rows = payments(2000, base=0).select("shop", "outcome", client=pl.int_range(pl.len()) // 2 if account else 0)
    schema = cf.draft_public_schema(rows, account=account, **ROLES)
    trained = []
    for frame in (rows, rows[2 if account else 1 :]):
        world = World.of(deal(frame, schema, 3, seed=0), schema, seed=0)
        trained.append(
            Counter((bank, *row) for bank in world.places for row in world.training(bank).drop("client").rows())
        )
    assert not trained[1] - trained[0]
    assert (trained[0] - trained[1]).total() <= (2 if account else 1)
    assert len(trained[1]) == 3 * 6
    assert trained[1].total() == pytest.approx(1400, abs=120)


def test_banks_can_be_uneven_and_unlike():
    report = cf.simulate_federation(payments(3000), banks=2, uneven=True, by="v0", rounds=7, quick=True, **ROLES)
    low, high = report.to_dict()["banks"]
    assert low["rows"] + low["test_rows"] == 4 * (high["rows"] + high["test_rows"])
    assert high["frauds"] / high["rows"] > 1.5 * low["frauds"] / low["rows"]


def test_in_a_ledger_the_account_is_protected_and_scoring_takes_a_history(tmp_path):
    rows = cf.simulate(num_accounts=60, start="2024-01-01", end="2024-03-31", fraud_rate=0.02, seed=1)
    report = cf.simulate_federation(rows, banks=2, rounds=7, quick=True)
    assert (report.to_dict()["unit"], report.to_dict()["units"]) == ("account", pytest.approx(42, abs=12))
    assert "each account" in report.to_html()
    report.detector.save(tmp_path / "m.cfm")
    model = cf.load(tmp_path / "m.cfm")
    scores = model.score_rows(rows, history=rows)["fraud_score"]
    live = model.live(rows.head(-1)).score(rows.row(-1, named=True))
    assert live == pytest.approx(scores[-1], rel=1e-4)
    assert not any("fraud of the party" in column.name for column in model.detector_.scorer.coder.bins)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"banks": 1}, "from 2 to 100 banks"),
        ({"banks": 90}, "a bank needs 10"),
        ({"epsilon": 0}, "Epsilon must be between"),
        ({"model": "forest"}, "Bad value for model"),
        ({"model": "trees", "importance": True}, "Only the network has importance"),
        ({"banks": 2, "aggregation": "robust"}, "at least 3 banks"),
        ({"by": "shops"}, "Did you mean 'shop'"),
        ({"epsilom": 1}, "no option 'epsilom'"),
    ],
)
def test_bad_terms_get_one_clear_message(options, message):
    with pytest.raises(cf.CounterfoilError, match=message):
        cf.simulate_federation(payments(500), **ROLES, **options)


def test_a_mismatch_with_the_public_schema_names_the_column(tmp_path):
    rows, path = payments(500), tmp_path / "schema.json"
    cf.draft_public_schema(rows, path, **ROLES)
    assert "<b>" not in path.read_text()
    assert cf.check_schema(rows, path) == []
    schema = cf.Schema.model_validate_json(path.read_text())
    schema["v1"].bounds, schema["shop"].categories = (-2, 2), ["b", "c"]
    assert [doubt.split()[1] for doubt in cf.check_schema(rows, schema)] == ["'v1'", "'shop'"]
    wrong = {"v3": rows.drop("v3"), "v2": rows.with_columns(v2=pl.lit("text"))}
    wrong |= {"v1": rows.with_columns(pl.col("v1") * 100), "outcome": rows.with_columns(outcome=pl.lit("unsure"))}
    for name, frame in wrong.items():
        with pytest.raises(cf.CounterfoilError, match=f"'{name}'"):
            cf.check_schema(frame, schema)


def test_public_bounds_and_categories_are_used():
    rows = payments(4000).with_columns(v0=pl.col("v0") + 1e6)
    schema = cf.draft_public_schema(rows, **ROLES)
    schema["v0"].bounds, schema["shop"].categories = (1e6 - 5, 1e6 + 5), ["<b>a</b>", "b", "c"]
    report = cf.simulate_federation(rows, banks=2, epsilon=4, rounds=7, quick=True, schema=schema)
    bins = {own.name: own for own in report.detector.detector_.scorer.coder.bins}
    assert len(np.unique(bins["v0"].codes(rows["v0"]))) > 20
    assert bins["shop"].categories == ["<b>a</b>", "b", "c"]


def test_the_ledger_command_starts_and_shows_a_ledger(tmp_path):
    assert command(tmp_path, "federate ledger bank.ledger")[0] == 2
    assert "0 spent of 3" in command(tmp_path, "federate ledger bank.ledger --budget 3")[1]
    cf.PrivacyLedger(tmp_path / "bank.ledger").spend("twin", 1.0, 1e-6, "row")
    assert json.loads(command(tmp_path, "federate ledger bank.ledger --json -")[1])["left"]["epsilon"] == 2


def test_leakage_is_at_chance_for_a_blind_model_and_total_for_one_that_memorises():
    rng = np.random.default_rng(0)
    fraud, member, owner = rng.random(4000) < 0.5, rng.random(4000) < 0.5, np.arange(4000)
    blind, memorised = (
        leakage(fraud, scores, owner, member)["fraud"] for scores in (np.full(4000, 0.5), np.where(member, fraud, 0.5))
    )
    assert (blind["membership_auc"]["value"], blind["mutual_information"]) == (0.5, 0)
    assert blind["reidentification"] == pytest.approx(0.1)
    assert (memorised["membership_auc"]["value"], memorised["reidentification"]) == (1, 1)
    assert memorised["mutual_information"] > 0.9
