"""A ledger's further columns. They are drawn last, given those that a method has placed and the row's context."""

from dataclasses import replace

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.chain.model import Chain
from counterfoil.prepare.table import SECONDS_A_DAY, Codes, Field, Grid, Table

Context = dict[str, tuple[Array, Field]]  # model files refer to these names


def context_of(
    codes: dict[str, Array], amount: Array, time: Array, written_amount: tuple[str, int] | None, decimals: int
) -> Context:
    """Byte `codes` under hidden names, the amount as the file writes it, and the day."""
    name, sign = written_amount or ("\0size", 0)
    return {f"\0{key}": (values.astype(np.int64), Codes(size=256)) for key, values in codes.items()} | {
        name: (amount * (sign or np.sign(amount)) / 10**decimals, Grid(decimals=decimals)),
        "\0day": (time - time % SECONDS_A_DAY, Grid(step=SECONDS_A_DAY, calendar=True)),
    }


def fit_details(
    rows: Table,
    context: Context,
    placed: list[str],
    links: list[Array],
    rng: np.random.Generator,
    deadline: float,
    eagerness: float | None = None,
) -> Chain | None:
    """None if every column is placed. Each of `links` points at an earlier row whose values may be repeated."""
    if not rows.columns.keys() - placed:
        return None
    table = replace(
        rows,
        columns=rows.columns | {name: values for name, (values, _) in context.items()},
        fields=rows.fields | {name: field for name, (_, field) in context.items()},
    )
    return Chain.learn(
        table,
        rng,
        deadline,
        given=[*context, *placed],
        links=links,
        eagerness=None if eagerness is None else dict.fromkeys(rows.columns, eagerness),
        description="Learning other columns",
    )


def with_details(
    details: Chain, placed: dict[str, Array], context: Context, links: list[Array], rng: np.random.Generator
) -> dict[str, Array]:
    given = {name: values for name, (values, _) in context.items()}
    return details.draw_given(given | placed, links, rng) | placed
