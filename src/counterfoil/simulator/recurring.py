"""What happens on a schedule: pay, rent, bills and subscriptions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.simulator.clients import Clients
from counterfoil.simulator.config import DAYS_PER_MONTH
from counterfoil.simulator.rows import DAY, HOUR, digits, ending_in_99, rows, to_cents
from counterfoil.simulator.world import World, by_popularity

ONE_DAY, ONE_MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
MONTH_END = 31
PAYDAYS = {MONTH_END: 0.45, 25: 0.25, 28: 0.1, 15: 0.1, 1: 0.1}
DAYS_BETWEEN_PAY = {0: 0.8, 14: 0.12, 7: 0.08}  # 0 is monthly
YEARS_OF_FULL_RISES = 4
RENT_DAYS = {1: 0.7, 3: 0.1, 5: 0.1, 15: 0.1}
RENTER_SHARE = 0.65
PROVIDERS = 3  # firms that compete for each sort of bill
CHANGES_PER_YEAR = 0.15  # how often a subscription starts, and how often it stops


@dataclass(frozen=True)
class Bill:
    """A regular payment. `share` of clients have it; `varies` and `winter` are relative changes in its amount."""

    category: str
    trade: str
    share: float
    amount: float
    months_apart: int = 1
    varies: float = 0
    winter: float = 0


BILLS = (
    Bill("utilities", "ENERGY", 0.9, 85, varies=0.1, winter=0.35),
    Bill("utilities", "WATER", 0.7, 95, months_apart=3, varies=0.12),
    Bill("utilities", "MOBILE", 0.85, 24),
    Bill("utilities", "BROADBAND", 0.6, 33),
    Bill("insurance", "INSURANCE", 0.6, 380, months_apart=12),
    Bill("loan", "CREDIT", 0.25, 210),
)
SUBSCRIPTIONS = (
    Bill("subscription", "VIDEO", 0.6, 12),
    Bill("subscription", "MUSIC", 0.45, 10),
    Bill("subscription", "CLOUD", 0.3, 3),
    Bill("subscription", "FITNESS", 0.25, 35),
    Bill("subscription", "NEWS", 0.15, 80, months_apart=12),
)


def outgoings(world: World, clients: Clients, rng: np.random.Generator) -> pl.DataFrame:
    bills = [_direct_debit(world, clients, rng, bill) for bill in BILLS]
    subscriptions = [_subscription(world, clients, rng, bill) for bill in SUBSCRIPTIONS]
    return pl.concat([_rent(world, clients, rng), *bills, *subscriptions])


def salaries(world: World, rng: np.random.Generator, monthly_pay: Array) -> pl.DataFrame:
    """Monthly pay comes early when its day is a weekend. The rest comes on Fridays, and varies with hours worked."""
    count = len(monthly_pay)
    days_apart = _choose(rng, DAYS_BETWEEN_PAY, count)
    by_month, dates = _monthly(world, rng, days_apart == 0, _choose(rng, PAYDAYS, count), roll="backward")
    fridays = world.dates[np.is_busday(world.dates, weekmask="Fri")]
    turn = np.arange(len(fridays)) + rng.integers(2, size=(count, 1))
    by_week, week = np.nonzero((days_apart[:, None] == 7) | ((days_apart[:, None] == 14) & (turn % 2 == 0)))
    hours = days_apart[by_week] / DAYS_PER_MONTH * rng.lognormal(0, 0.06, len(by_week))

    account, dates = np.concatenate([by_month, by_week]), np.concatenate([dates, fridays[week]])
    amount = monthly_pay[account] * np.concatenate([np.ones(len(by_month)), hours])
    amount *= _yearly_rises(world, rng, count, account, dates)
    employer = world.firms.gather(by_popularity(rng, len(world.firms), count)) + " PAYROLL"
    second = _overnight(world, rng, dates)
    return rows(
        account, second, to_cents(amount), category="salary", channel="transfer", reference=employer.gather(account)
    )


def _rent(world: World, clients: Clients, rng: np.random.Generator) -> pl.DataFrame:
    count = clients.count
    account, dates = _monthly(world, rng, rng.random(count) < RENTER_SHARE, _choose(rng, RENT_DAYS, count))
    cents = to_cents(750 * clients.wealth * rng.lognormal(0, 0.2, count), 5)[account]
    landlord = ("RENT " + world.people(rng, count)).gather(account)
    second = _overnight(world, rng, dates)
    return rows(account, second, -cents, category="rent", channel="standing_order", reference=landlord)


def _direct_debit(world: World, clients: Clients, rng: np.random.Generator, bill: Bill) -> pl.DataFrame:
    count = clients.count
    pays, day = rng.random(count) < bill.share, rng.integers(1, 29, count)
    account, dates = _monthly(world, rng, pays, day, bill.months_apart, roll="forward")
    season = 1 + bill.winter * np.cos(dates.astype("M8[M]").astype(int) * np.pi / 6)
    usual = bill.amount * np.sqrt(clients.wealth) * rng.lognormal(0, 0.25, count)
    cents = to_cents(usual[account] * season * rng.lognormal(0, bill.varies, len(account)))
    provider = world.providers(bill.trade, by_popularity(rng, PROVIDERS, count))
    reference = (provider + " REF " + digits(rng.integers(10**8, size=count), 8)).gather(account)
    second = _overnight(world, rng, dates)
    return rows(account, second, -cents, category=bill.category, channel="direct_debit", reference=reference)


def _subscription(world: World, clients: Clients, rng: np.random.Generator, bill: Bill) -> pl.DataFrame:
    """Charged to the card on any day of the week, at a price that all of a provider's customers share."""
    count = clients.count
    pays, day = rng.random(count) < bill.share, rng.integers(1, MONTH_END + 1, count)
    account, dates = _monthly(world, rng, pays, day, bill.months_apart)
    second = _overnight(world, rng, dates)
    since_joining, until_leaving = rng.exponential(365 * DAY / CHANGES_PER_YEAR, (2, count))
    joins = np.where(rng.random(count) < 0.5, len(world.dates) * DAY - since_joining, -np.inf)
    leaves = np.where(np.isinf(joins), until_leaving, np.inf)
    provider = by_popularity(rng, PROVIDERS, count)[account]
    cents = ending_in_99(bill.amount * (1 + 0.3 * provider))
    charged = rows(
        account,
        second,
        -cents,
        category=bill.category,
        channel="online",
        reference=world.providers(bill.trade, provider),
    )
    return charged.filter((joins[account] <= second) & (second < leaves[account]))


def _monthly(
    world: World,
    rng: np.random.Generator,
    pays: Array,
    day: Array,
    months_apart: int = 1,
    roll: Literal["forward", "backward"] | None = None,
) -> tuple[Array, Array]:
    """The account and date of every payment due on `day` of the month, or on the last day of a shorter month."""
    # The months on either side count too, since a payment can roll over the edge of the period.
    months = np.arange(world.months[0] - ONE_MONTH, world.months[-1] + 2 * ONE_MONTH, ONE_MONTH)
    turn = np.arange(len(months)) + rng.integers(months_apart, size=(len(pays), 1))
    account, month = np.nonzero(pays[:, None] & (turn % months_apart == 0))
    opens, next_opens = months[month].astype("M8[D]"), (months[month] + ONE_MONTH).astype("M8[D]")
    dates = np.minimum(opens + day[account] * ONE_DAY, next_opens) - ONE_DAY
    return account, np.busday_offset(dates, 0, roll=roll) if roll else dates


def _yearly_rises(world: World, rng: np.random.Generator, count: int, account: Array, dates: Array) -> Array:
    years = ((dates - world.dates[0]).astype(int) + rng.integers(365, size=count)[account]) // 365
    # Prices stand still, so over a long period the rises are smaller: pay has to stay near spending.
    rise = rng.uniform(0.01, 0.04, count) * min(1, YEARS_OF_FULL_RISES * 365 / len(world.dates))
    return (1 + rise[account]) ** (years - len(world.dates) // 730)


def _overnight(world: World, rng: np.random.Generator, dates: Array) -> Array:
    return (dates - world.dates[0]).astype(int) * DAY + rng.integers(1 * HOUR, 7 * HOUR, len(dates))


def _choose(rng: np.random.Generator, shares: dict[int, float], count: int) -> Array:
    return rng.choice(list(shares), count, p=list(shares.values()))
