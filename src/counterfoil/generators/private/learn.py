"""Learning a private twin: settle the unit, count the units, type the columns, and hand over to a table or a ledger."""

import math

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.private.base import Typed
from counterfoil.generators.private.binning import COUNTS, fixed_bins
from counterfoil.generators.private.budget import Budget, Counts, Units, numbered
from counterfoil.generators.private.codecs import Bins
from counterfoil.generators.private.ledger import PrivateLedger
from counterfoil.generators.private.ledger_fit import fit_ledger
from counterfoil.generators.private.opening import Opened
from counterfoil.generators.private.roles import account_of, named_roles
from counterfoil.generators.private.spelling import as_codes
from counterfoil.generators.private.table import PrivateTable
from counterfoil.generators.private.types import Typist
from counterfoil.privacy.guarantee import Guarantee
from counterfoil.progress import track
from counterfoil.schema.given import refuse
from counterfoil.schema.model import NUMERIC, TEMPORAL, Column, Roles, Schema, Shape

COUNTING, SIZING = 0.01, 0.02  # parts of the budget, for the number of units and for how many rows accounts have
LEAST_VOTING, MOST_VOTING = 0.01, 0.12  # for one vote on every column
VOTE_RHO = 200  # over the square of the units, what a clear vote costs
FEWEST_UNITS = 8  # times the root of the columns over rho: below this, not even a constant column is made out
ROWS_PER_ACCOUNT = 2


def settle_unit(data: Opened) -> None:
    """Name the account column, and refuse what is bound to fail. Nothing is spent, since no row is looked at."""
    given = data.given
    given.roles.account = account_of(given, data.frame.columns)
    if given.roles.money_in and given.roles.money_in[0] not in given.roles.kind:
        given.roles.kind.append(given.roles.money_in[0])
    if given.roles.keep:
        raise CounterfoilError(
            "--keep would take a column's values from the data without paying for them. With --epsilon, list them as "
            "its categories in a schema."
        )
    if given.shape == "ledger" and not given.roles.account:
        raise CounterfoilError("--epsilon hides each account among the others, so a ledger needs --account.")
    if bool(given.roles.debit) != bool(given.roles.credit):
        raise CounterfoilError("Give both --debit and --credit, or --amount alone.")


def owners_of(data: Opened) -> Array | None:
    """Each row's account as a code from 0. Spellings such as 012 and 12 are one account, and so are all blanks."""
    if not (name := data.given.roles.account):
        return None
    spellings, places = numbered(data.frame[name])
    keys = as_codes(spellings).str.to_lowercase().str.replace_all(r"^[\s0]+|\.0$|\s", "").fill_null("")
    return numbered(keys)[1][places]


def learn_private(
    data: Opened, guarantee: Guarantee, budget: Budget, rng: np.random.Generator
) -> PrivateTable | PrivateLedger:
    """The spellings that are found are added to `data.layout`."""
    owner, names = owners_of(data), data.frame.columns
    rows_each = np.ones(len(data.frame), int) if owner is None else np.bincount(owner)
    count = float(budget.count(Units(0), np.zeros(len(rows_each), int), 1, COUNTING).values[0])
    if count < (fewest := FEWEST_UNITS * math.sqrt(len(names) / budget.rho)):
        of = f" in '{guarantee.account}'" if guarantee.account else ""
        raise CounterfoilError(
            f"At epsilon {guarantee.epsilon:g}, {len(names)} columns need at least {fewest:,.0f} {guarantee.unit}s{of},"
            " and there seem to be fewer. Raise --epsilon, or leave columns out with --ignore."
        )
    units, rows, sizes = Units(count), count, None
    if owner is not None:
        sizes = fixed_bins(pl.Series(rows_each), 0, COUNTS, Units(count), budget, SIZING, wide=True)
        units, rows = _weighted(owner, rows_each, count, *sizes)

    voting = np.clip(VOTE_RHO * len(names) / (units.size**2 * budget.rho), LEAST_VOTING, MOST_VOTING)
    typist, typed = Typist(data, units, budget, float(voting) / len(names)), []
    with track("Finding the types", len(names)) as advance:
        for name in names:
            typed.append(typist.typed(name))
            advance(1)
    columns = [column.model_copy() for _, column in typed]
    roles = named_roles(data.given, columns)
    shape = _shape(data.given.shape, roles, columns, rows >= ROWS_PER_ACCOUNT * count)
    dtypes = {name: column.dtype for name, column in data.layout.columns.items() if column.dtype}
    known = Typed(
        frame=pl.DataFrame([values for values, _ in typed]),
        units=units,
        schema=Schema(shape=shape, columns=columns, roles=roles),
        guarantee=guarantee,
        budget=budget,
        count=count,
        rows=max(round(rows), 1),
        rows_each=sizes,
        zones={name: dtype.zone for name, dtype in dtypes.items() if dtype.zone},
        in_digits={name for name, dtype in dtypes.items() if dtype.build().is_numeric()},
        settled=data.given.settled,
    )
    return fit_ledger(known, rng) if shape == "ledger" else PrivateTable.fit(known, rng)


def _weighted(owner: Array, rows_each: Array, count: float, bins: Bins, counts: Counts) -> tuple[Units, float]:
    """Accounts count in proportion to their rows, up to the median. Also returns an estimate of all the rows."""
    middles, shares = np.sqrt(np.array(bins.lows) * (np.array(bins.highs) - 1)), counts.values[: len(bins.lows)]
    shares = shares / shares.sum()
    median = middles[np.cumsum(shares).searchsorted(0.5)]
    size = count * float(shares @ np.minimum(middles / median, 1))
    return Units(size, owner, np.minimum(rows_each / median, 1)), count * float(shares @ middles)


def _shape(given: Shape | None, roles: Roles, columns: list[Column], repeats: bool) -> Shape:
    types = {column.name: column.type for column in columns}
    is_dated, money = types.get(roles.time or "") in TEMPORAL, roles.amount or roles.debit
    if (given or ("ledger" if roles.account and is_dated and money and repeats else "table")) == "table":
        return "table"
    problems = ["A ledger needs a column of dates. Name it with --time."] * (not is_dated)
    problems += ["With --epsilon, a ledger needs an amount. Name it with --amount, or pass --as table."] * (not money)
    refuse(problems + [f"Column '{name}' does not hold numbers." for name in roles.money if types[name] not in NUMERIC])
    return "ledger"
