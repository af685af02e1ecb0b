import hashlib
import json

import pytest
from sklearn.metrics import average_precision_score

import counterfoil as cf
from counterfoil.api.demo import RECEIPT


def test_the_demo_does_the_whole_job_and_replaces_only_its_own_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "twin.csv").write_bytes(b"earlier demo")
    (tmp_path / RECEIPT).write_text(json.dumps({"twin.csv": hashlib.sha256(b"earlier demo").hexdigest()}))
    found = cf.demo(tmp_path)

    assert set(tmp_path.iterdir()) == {*found.files, tmp_path / "notes.txt", tmp_path / RECEIPT}
    assert (tmp_path / "notes.txt").read_text() == "mine"
    bank, twin, holdout = (cf.read(tmp_path / f"{name}.csv") for name in ("bank", "twin", "holdout"))
    assert twin.columns == bank.columns
    assert not set(holdout["account_id"]) & set(bank["account_id"])
    assert found.report.verdicts["twin.csv"]["testing"] == "pass"

    scores = cf.load(tmp_path / "detector.cfm").predict_proba(holdout, history=holdout)[:, 1]
    assert average_precision_score(holdout["is_fraud"], scores) == pytest.approx(found.average_precision["twin"])
    assert min(found.average_precision.values()) > 10 * holdout["is_fraud"].mean()

    (tmp_path / "twin.csv").write_text("edited since")
    with pytest.raises(cf.CounterfoilError, match=r"twin\.csv, which is not its own"):
        cf.demo(tmp_path)


def test_a_users_file_is_never_replaced(tmp_path):
    (tmp_path / "bank.csv").write_text("mine")
    with pytest.raises(cf.CounterfoilError, match=r"bank\.csv, which is not its own"):
        cf.demo(tmp_path)
    with pytest.raises(cf.CounterfoilError, match="is a file"):
        cf.demo(tmp_path / "bank.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
