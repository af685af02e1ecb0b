import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import counterfoil as cf


@pytest.fixture(scope="session")
def claims():
    """Makes a table whose true chance of fraud is known. Returns the rows and those chances."""

    def make(rows=3000, seed=0, base=-4.5):
        rng = np.random.default_rng(seed)
        risk, channel = rng.normal(size=rows), rng.choice(["branch", "phone", "web"], rows)
        chance = expit(base + 2 * risk + 1.5 * (channel == "web"))
        columns = {"claim_id": np.arange(rows) + 10_000 * seed, "risk": risk, "noise": rng.normal(size=rows)}
        columns |= {"channel": channel, "amount": rng.lognormal(4, 1, rows).round(2)}
        return pl.DataFrame(columns | {"is_fraud": (rng.random(rows) < chance).astype(int)}), chance

    return make


@pytest.fixture(scope="session")
def small_bank():
    return cf.simulate(num_accounts=80, start="2024-01-01", end="2024-06-30", fraud_rate=0.02, seed=1)


@pytest.fixture(scope="session")
def ledger_detector(small_bank):
    return cf.FraudDetector().fit(small_bank)


@pytest.fixture(scope="session")
def table_detector(claims):
    return cf.FraudDetector().fit(claims()[0])
