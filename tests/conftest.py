import pytest

from counterfoil.simulator.bank import BankConfig, simulate


@pytest.fixture(scope="session")
def bank():
    """A year of 150 simulated accounts, as a Polars frame. Shared between tests: do not change it in place."""
    return simulate(BankConfig(accounts=150), seed=0)
