import numpy as np
import polars as pl
import pytest

from counterfoil.schema.model import Column, Roles, Schema


@pytest.fixture(scope="session")
def schema():
    columns = [
        Column(name="size", type="float"),
        Column(name="channel", type="category", categories=["shop", "web"]),
        Column(name="fraud", type="category", categories=["0", "1"]),
    ]
    return Schema(shape="table", columns=columns, roles=Roles(label="fraud", positive="1"))


@pytest.fixture(scope="session")
def payments():
    """Makes rows in which fraud is a large payment on the web: about one in twelve."""

    def make(seed, rows=3000):
        rng = np.random.default_rng(seed)
        size, web = rng.normal(size=rows), rng.random(rows) < 0.5
        return pl.DataFrame({"size": size, "channel": np.where(web, "web", "shop"), "fraud": (web & (size > 1)) * 1})

    return make
