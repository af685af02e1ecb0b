import threading

import pytest

from counterfoil import CounterfoilError
from counterfoil.privacy.ledger import OverBudget, PrivacyLedger


def test_the_ledger_survives_restarts_and_refuses_to_overspend(tmp_path):
    path = tmp_path / "bank.ledger"
    PrivacyLedger.with_budget(path, 1.0).spend("twin", 0.7, 1e-6, "account")
    ledger = PrivacyLedger.with_budget(path, 1.0)
    with pytest.raises(OverBudget, match=r"epsilon 0.5, but only 0.3 is left"):
        ledger.spend("twin", 0.5, 1e-6, "account")
    with pytest.raises(OverBudget, match="delta"):
        ledger.spend("twin", 0.1, 1e-4, "account")
    with pytest.raises(OverBudget, match="protects each account"):
        ledger.spend("twin", 0.1, 1e-6, "row")
    with pytest.raises(CounterfoilError, match="above 0"):
        ledger.spend("refund", -0.5, 1e-6, "account")
    ledger.spend("twin", 0.3, 1e-6, "account")
    assert PrivacyLedger(path).summary()["spent"] == {"epsilon": 1.0, "delta": 2e-6}


def test_a_round_is_made_once(tmp_path):
    path = tmp_path / "bank.ledger"
    ledger = PrivacyLedger.with_budget(path, 1.0)
    with pytest.raises(OverBudget, match="not been paid"):
        ledger.release("j", 0, lambda: b"free")
    for _ in range(2):
        ledger.spend("training", 1.0, 1e-6, "row", job="j", terms="ten rounds")
    with pytest.raises(OverBudget, match="other terms"):
        ledger.spend("training", 1.0, 1e-6, "row", job="j", terms="a thousand rounds")
    assert ledger.release("j", 3, lambda: b"first") == b"first"
    assert PrivacyLedger(path).release("j", 3, lambda: b"second") == b"first"
    with pytest.raises(OverBudget, match="twice"):
        ledger.release("j", 2, lambda: b"earlier")
    assert ledger.summary()["jobs"][0]["releases"] == 1


def test_spenders_at_once_share_one_budget(tmp_path):
    path = tmp_path / "bank.ledger"
    PrivacyLedger.with_budget(path, 1.0)
    refusals = []

    def spend():
        try:
            PrivacyLedger(path).spend("twin", 0.25, 1e-7, "row")
        except OverBudget as error:
            refusals.append(error)

    threads = [threading.Thread(target=spend) for _ in range(8)]
    for act in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            act(thread)
    assert len(refusals) == 4


def test_a_missing_or_foreign_file_is_never_a_fresh_budget(tmp_path):
    with pytest.raises(CounterfoilError, match="no privacy ledger"):
        PrivacyLedger(tmp_path / "missing")
    data = tmp_path / "data.csv"
    data.write_text("a,b\n1,2\n" * 100)
    with pytest.raises(CounterfoilError, match="privacy ledger"):
        PrivacyLedger.with_budget(data, 1.0)
    assert data.read_text() == "a,b\n1,2\n" * 100


def test_a_banks_folder_stands_for_its_ledger_but_never_gets_a_fresh_one(tmp_path):
    with pytest.raises(CounterfoilError, match="no privacy ledger"):
        PrivacyLedger.with_budget(tmp_path, 1.0)
    PrivacyLedger.with_budget(tmp_path / "privacy.ledger", 1.0).spend("twin", 0.25, 1e-7, "row")
    PrivacyLedger.with_budget(tmp_path, 2.0)
    assert PrivacyLedger(tmp_path).summary()["left"]["epsilon"] == 1.75
