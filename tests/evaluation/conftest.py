from datetime import date
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from counterfoil.evaluation.policy import Policy
from counterfoil.evaluation.run import score
from counterfoil.evaluation.study import Sample, Study
from counterfoil.evaluation.verdict import judge
from counterfoil.files.source import load, load_like
from counterfoil.simulator.bank import BankConfig, simulate


def draw_clients(rows, seed):
    """Independent rows from one known population, with rules, a rare class, names and card numbers."""
    rng = np.random.default_rng(seed)
    age, region = rng.integers(18, 80, rows), rng.integers(0, 6, rows)
    income = np.round(np.exp(9 + age / 50 + region / 4 + rng.normal(0, 0.25, rows)), 2)
    debt = np.round(income * rng.uniform(0, 1, rows), 2)
    syllables = np.array([a + b for a in "bdfgklmnprstvz" for b in "aeiou"])
    return pl.DataFrame(
        {
            "client_id": np.arange(rows) + 1,
            "card_id": rng.integers(10**15, 10**16, rows).astype(str),
            "name": ["Mx " + "".join(parts).title() for parts in rng.choice(syllables, (rows, 4))],
            "age": age,
            "region": np.array(["north", "south", "east", "west", "coast", "hills"])[region],
            "zone": np.array(["A", "B", "C"])[region // 2],
            "income": income,
            "debt": debt,
            "score": rng.normal(age / 20, 1),
            "tenure": rng.gamma(2, 3, rows),
            "fraud": (debt / income + rng.normal(0, 0.08, rows) > 0.85).astype(int),
        }
    )


class Bench:
    """A real file, a holdout and a fresh sample of the same population, against which twins are scored."""

    def __init__(self, real, holdout, fresh, seed=0, **roles):
        self.source = load(real, **roles)
        self.real, self.holdout, self.fresh, self.roles = real, holdout, fresh, roles
        self.study = Study(self.source.frame, load_like(holdout, self.source).frame, self.source.schema, seed)
        self._samples = {}

    def scores(self, twin, keys):
        if id(twin) not in self._samples:
            self._samples[id(twin)] = twin, Sample(self.study, load_like(twin, self.source).frame, "twin")
        return score(self._samples[id(twin)][1], keys)

    def failed(self, purpose, twin, keys):
        verdict = judge(purpose, self.scores(twin, keys), Policy())
        return {check.score for check in verdict.checks if check.status == "fail"}


@pytest.fixture(scope="session")
def make():
    whole = simulate(BankConfig(accounts=330, end=date(2024, 3, 31), fraud_rate=0.02), seed=0)

    def table(real=1500, holdout=750, seed=0):
        frames = (draw_clients(rows, [seed, part]) for part, rows in enumerate([real, holdout, real]))
        return Bench(*frames, seed, label="fraud")

    def ledger(real=110, holdout=110, seed=0):
        accounts = whole["account_id"].unique().sort().shuffle(seed)
        parts = accounts[:real], accounts[real : real + holdout], accounts[real + holdout :][:real]
        frames = (whole.filter(pl.col("account_id").is_in(part.implode())) for part in parts)
        roles = {"account": "account_id", "party": "reference", "label": "is_fraud", "kind": ["category", "channel"]}
        return Bench(*frames, seed, **roles)

    return SimpleNamespace(table=table, ledger=ledger, clients=draw_clients, bench=Bench)


@pytest.fixture(scope="session")
def table(make):
    return make.table()


@pytest.fixture(scope="session")
def ledger(make):
    return make.ledger()
