"""Every method for tables finds what was planted in them."""

import numpy as np
import polars as pl
import pytest

import counterfoil as cf
from counterfoil.generators.methods import METHODS

ROWS = 2_000


def twin_of(data, method, epochs, **roles):
    settings = {"epochs": epochs} if METHODS[method].is_neural else {}
    return cf.fit(data, method=method, shape="table", seed=0, **settings, **roles).sample(num_rows=4_000, seed=0)


@pytest.fixture(scope="module")
def spending():
    """Spending follows income and is negative; the rich use the app. There are 150 branches."""
    rng = np.random.default_rng(0)
    level = rng.normal(size=ROWS)
    return pl.DataFrame(
        {
            "income": np.exp(8 + level / 2).round(2),
            "spent": -np.exp(6 + (level + rng.normal(size=ROWS) / 3) / 2).round(2),
            "channel": np.where(level + rng.normal(size=ROWS) / 3 > 0.3, "app", "counter"),
            "branch": [f"B{number}" for number in rng.integers(150, size=ROWS)],
        }
    )


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.shape == "table"])
def test_a_planted_dependency_is_at_least_half_as_strong_in_the_twin(spending, method):
    def strengths(frame):
        pairs = {"amounts": -pl.col("spent"), "channel": (pl.col("channel") == "app").cast(pl.Int8)}
        return np.array(frame.select(**{k: pl.corr("income", v, method="spearman") for k, v in pairs.items()}).row(0))

    twin = twin_of(spending, method, 15)
    assert (strengths(twin) > strengths(spending) / 2).all()  # independent columns give 0, give or take 0.03
    assert twin["spent"].max() < 0
    assert twin["branch"].n_unique() > 140


@pytest.mark.parametrize(("method", "remembers"), [("lstm-gan", True), ("lstm-wgan", True), ("gan", False)])
def test_only_the_recurrent_methods_keep_a_pattern_in_time(method, remembers):
    rng = np.random.default_rng(0)
    spell = np.repeat(rng.normal(size=ROWS // 20), 20)
    rows = {"second": np.arange(ROWS) * 7, "amount": np.exp(3 + spell + rng.normal(size=ROWS) / 4).round(2)}
    shuffled = pl.DataFrame(rows).sample(fraction=1, shuffle=True, seed=0)  # the order must come from the time
    sizes = np.log(twin_of(shuffled, method, 25, time="second")["amount"].to_numpy())
    carry_over = np.corrcoef(sizes[:-1], sizes[1:])[0, 1]
    assert carry_over > 0.4 if remembers else abs(carry_over) < 0.06
