"""What earlier versions wrote still opens. The files come from `make.py`, and are never written again."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import counterfoil as cf


@pytest.fixture(params=sorted(path.name for path in Path(__file__).parent.glob("format-*")))
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(request.param), tmp_path / "stored")


@pytest.mark.parametrize("name", ["chain", "copula", "ctgan", "vae", "lstm-gan", "private-table"])
def test_a_table_model_draws_its_columns(folder, name):
    twin = cf.load(folder / f"{name}.cfm").sample(num_rows=500, seed=0)
    assert twin.columns == ["category", "amount", "is_fraud"]
    assert "groceries" in twin["category"]
    assert -100 < twin["amount"].median() < 0


@pytest.mark.parametrize("name", ["ledger", "statistical", "private-ledger"])
def test_a_ledger_model_draws_accounts_that_add_up(folder, name):
    twin = cf.load(folder / f"{name}.cfm").sample(num_accounts=5, seed=0)
    assert twin["account_id"].n_unique() == 5
    assert twin.select((pl.col("balance").diff().over("account_id") - pl.col("amount")).abs().max()).item() < 0.005


@pytest.mark.parametrize("name", ["detector", "federated"])
def test_a_detector_gives_the_scores_that_it_gave(folder, name):
    rows = pl.read_csv(folder / "scores.csv")
    scores = cf.load(folder / f"{name}.cfm").predict_proba(rows.select("category", "amount"))[:, 1]
    np.testing.assert_allclose(scores, rows[name], rtol=1e-4)


def test_a_privacy_ledger_remembers_what_was_spent(folder):
    summary = cf.PrivacyLedger(folder / "bank.ledger").summary()
    assert (summary["budget"]["epsilon"], summary["spent"]["epsilon"]) == (20, 5)


def test_a_review_has_its_marks(folder):
    samples = cf.Review(folder / "copula.cfm", folder / "copula.review").samples
    assert [sample.mark and sample.mark.authentic for sample in samples] == [True, False, *[None] * 8]
