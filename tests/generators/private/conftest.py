from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def clients():
    """Spending follows the plan, and so does the label."""
    rng, rows = np.random.default_rng(0), 6_000
    plan = rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "plan": np.array(["basic", "plus", "gold"])[plan],
            "age": rng.integers(18, 80, rows),
            "fee": (rng.gamma(9, 3, rows) * 3.0**plan).round(2),
            "joined": pl.Series(rng.integers(18_000, 19_000, rows), dtype=pl.Int32).cast(pl.Date),
            "churn": rng.random(rows) < np.array([0.05, 0.2, 0.8])[plan],
        }
    )


@pytest.fixture(scope="session")
def payments():
    """Wages on the 25th, rent on the 1st and shopping on weekdays, with unsigned amounts and a region each."""
    rng, rows = np.random.default_rng(0), []
    weekdays = [day for i in range(181) if (day := date(2023, 1, 1) + timedelta(i)).weekday() < 5]
    for account in range(1_200):
        wage, rent, region = rng.integers(2_000, 3_000), rng.integers(600, 900), rng.choice(["north", "south"])
        own = [(date(2023, month, 25), "in", "wage", float(wage)) for month in range(1, 7)]
        own += [(date(2023, month, 1), "out", "rent", float(rent)) for month in range(1, 7)]
        own += [(weekdays[i], "out", "shop", round(rng.gamma(3, 15), 2)) for i in rng.choice(len(weekdays), 12)]
        balance = 2_000.0
        for day, way, category, amount in sorted(own):
            balance = round(balance + (amount if way == "in" else -amount), 2)
            rows.append((account, day, way, category, amount, balance, region))
    return pl.DataFrame(rows, ["account_id", "date", "type", "category", "amount", "balance", "region"], orient="row")
