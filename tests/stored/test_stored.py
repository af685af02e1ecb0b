"""What earlier versions wrote still opens. The files come from `make.py`, and are never written again."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import counterfoil as cf
from counterfoil.fraud.classifiers import CLASSIFIERS, DETECTORS
from counterfoil.generators.methods import METHODS
from counterfoil.store.archive import FORMAT_VERSION

HERE = Path(__file__).parent
category, amount = pl.col("category"), pl.col("amount")


def content_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


MODELS = {path: content_of(path) for path in sorted(HERE.glob("format-*/*.cfm"))}


def models(shape):
    """A test for each twin of this shape, or with None for each detector."""
    paths = [path for path, model in MODELS.items() if model.get("twin", {}).get("source", {}).get("shape") == shape]
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.stem}")


@pytest.fixture(params=sorted(HERE.glob("format-*")), ids=lambda path: path.name)
def folder(request):
    return request.param


def test_every_method_detector_and_classifier_has_a_file_in_the_present_format():
    """If this fails, add yours with `make.py`."""
    stored = [model for path, model in MODELS.items() if path.parent.name == f"format-{FORMAT_VERSION}"]
    detectors = [model for model in stored if "twin" not in model]
    assert not METHODS.keys() - {model["twin"]["method"] for model in stored if "twin" in model}
    assert not DETECTORS.keys() - {model["settings"]["detector"] for model in detectors}
    assert not CLASSIFIERS.keys() - {name for model in detectors for name in model["members"]["names"]}


@models("table")
def test_a_table_model_draws_its_columns(path):
    twin = cf.load(path).sample(num_rows=500, seed=0)
    assert twin.columns == ["category", "amount", "is_fraud"]
    assert "groceries" in twin["category"]
    assert -100 < twin["amount"].median() < 0


@models("ledger")
def test_a_ledger_model_draws_accounts_that_add_up(path):
    twin = cf.load(path).sample(num_accounts=5, end="2024-01-31", seed=0)
    assert twin["account_id"].n_unique() == 5
    assert twin.select((pl.col("balance").diff().over("account_id") - amount).abs().max()).item() < 0.005
    assert -100 < twin.filter(category == "groceries")["amount"].median() < 0


@models(None)
def test_a_detector_gives_the_scores_that_it_gave(path):
    own = path.with_suffix(".csv")
    rows = pl.read_csv(own if own.exists() else path.with_name("scores.csv"), try_parse_dates=True)
    scores = cf.load(path).predict_proba(rows, history=rows if "account_id" in rows else None)[:, 1]
    np.testing.assert_allclose(scores, rows[path.stem], rtol=1e-4)


def test_a_model_keeps_its_accounts_table_and_the_layout_of_its_files(folder, tmp_path):
    bank, clients = tmp_path / "bank.csv", tmp_path / "clients.csv"
    cf.load(folder / "with-accounts.cfm").write(bank, accounts_out=clients, num_accounts=3, seed=0)
    assert re.search(r";\d\d\.\d\d\.2024 \d\d:\d\d:\d\d;.*-\d+,\d\d;", bank.read_text())
    assert re.fullmatch(r"account_id;age;tier\n(\w+;\d\d;basic\n){3}", clients.read_text())
    assert set(cf.read(clients)["account_id"]) == set(cf.read(bank)["account_id"])


def test_a_reviewed_model_avoids_what_was_rejected(folder):
    def dear(model):
        return model.sample(num_rows=4_000, seed=0).filter(category == "groceries").select((amount < -70).mean()).item()

    model = cf.load(folder / "reviewed.cfm")
    assert dear(model) == 0
    model.content.lessons = None
    assert dear(model) > 0.02


@pytest.mark.parametrize("name", ["schema.json", "public-schema.json"])
def test_a_schema_file_gives_its_columns_and_roles(folder, name, bank):
    written, schema = json.loads((folder / name).read_text()), cf.inspect(bank.head(2_000), schema=folder / name).schema
    assert [(each.name, each.type) for each in schema.columns] == [(c["name"], c["type"]) for c in written["columns"]]
    assert schema.roles.model_dump(mode="json").items() >= written["roles"].items()


def test_a_privacy_ledger_remembers_what_was_spent(folder, tmp_path):
    summary = cf.PrivacyLedger(shutil.copy(folder / "bank.ledger", tmp_path)).summary()
    assert (summary["budget"]["epsilon"], summary["spent"]["epsilon"]) == (20, 5)


def test_a_review_has_its_marks(folder, tmp_path):
    samples = cf.Review(folder / "copula.cfm", shutil.copy(folder / "copula.review", tmp_path)).samples
    assert [sample.mark and sample.mark.authentic for sample in samples] == [True, False, *[None] * 8]
