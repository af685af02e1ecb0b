import sys

import pytest

from counterfoil.cli.main import main
from counterfoil.simulator.bank import BankConfig, simulate


@pytest.fixture(scope="session")
def bank():
    """A year of 150 simulated accounts, as a Polars frame. Shared between tests: do not change it in place."""
    return simulate(BankConfig(accounts=150), seed=0)


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a command line in this process, and gives its exit status and messages."""

    def run(line):
        monkeypatch.setattr(sys, "argv", ["counterfoil", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().err

    return run
