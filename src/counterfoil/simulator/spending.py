"""What clients do when they feel like it: shopping, refunds, cash and transfers."""

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.simulator.clients import Clients, around_one
from counterfoil.simulator.config import DAYS_PER_MONTH
from counterfoil.simulator.rows import DAY, MINUTE, digits, ending_in_99, repeated, rows, to_cents, waking_time
from counterfoil.simulator.world import World, by_popularity

FAVOURITE_SHOPS = 3  # in each category, on the street and online
SAME_OUTING_SHARE = 0.15
ANY_HOUR_ONLINE_SHARE = 0.2
WEEKS_AWAY_SHARE = 0.05
REFUND_SHARE = 0.01
WITHDRAWALS_PER_MONTH = 1.5
TRANSFERS_PER_MONTH = 1.8
FRIENDS = 4
INVOICE_SHARE, NEW_PAYEE_SHARE, INCOMING_SHARE = 0.2, 0.15, 0.3


def everyday(world: World, clients: Clients, rng: np.random.Generator) -> pl.DataFrame:
    bought = _shopping(world, clients, rng)
    return pl.concat([bought, _refunds(bought, rng), _cash(world, clients, rng), _transfers(world, clients, rng)])


def purchases(
    world: World,
    rng: np.random.Generator,
    account: Array,
    second: Array,
    *,
    category: Array,
    shop: Array,
    online: Array,
    amount: Array,
) -> pl.DataFrame:
    """Card payments. Frauds are written here too, so that nothing in their spelling sets them apart."""
    sorts = world.categories[category]
    tagged = rng.random(len(account)) < sorts["ends_in_99"].to_numpy()
    cents = np.where(tagged, ending_in_99(amount), to_cents(amount))
    channel = pl.Series(["card", "online"]).gather(online.astype(np.int64))
    return rows(account, second, -cents, category=sorts["name"], channel=channel, reference=world.shops.gather(shop))


def prices(world: World, rng: np.random.Generator, category: Array, shop: Array) -> Array:
    sorts = world.categories[category]
    return sorts["amount"].to_numpy() * world.shop_prices[shop] * rng.lognormal(0, sorts["spread"].to_numpy())


def withdrawals(world: World, account: Array, second: Array, town: Array, amount: Array) -> pl.DataFrame:
    cents = to_cents(amount, np.where(amount < 100, 10, 50))
    return rows(account, second, -cents, category="cash", channel="atm", reference="ATM " + world.towns.gather(town))


def payments(rng: np.random.Generator, account: Array, second: Array, payee: pl.Series, amount: Array) -> pl.DataFrame:
    """Transfers to people, or from them where `amount` is negative. Most are round."""
    size = np.abs(amount)
    step = np.where(rng.random(len(size)) < 0.7, np.where(size < 200, 5, 50), 0.01)
    cents = -np.sign(amount) * to_cents(size, step)
    return rows(account, second, cents, category="transfer", channel="transfer", reference=payee)


def _shopping(world: World, clients: Clients, rng: np.random.Generator) -> pl.DataFrame:
    monthly = world.categories["per_month"].to_numpy() * clients.taste * clients.activity[:, None]
    counts = rng.poisson(monthly * len(world.dates) / DAYS_PER_MONTH)
    # However short the period, every account appears in it.
    counts[counts.sum(axis=1) == 0, 0] = 1
    account, category = np.divmod(repeated(counts.ravel()), counts.shape[1])
    online = rng.random(len(account)) < world.categories["online"].to_numpy()[category]
    second = _shopping_times(world, clients, rng, account, online)
    shop = _shops(world, clients, rng, account, category, online, second // (7 * DAY))
    amount = prices(world, rng, category, shop) * clients.wealth[account]
    return purchases(world, rng, account, second, category=category, shop=shop, online=online, amount=amount)


def _shopping_times(world: World, clients: Clients, rng: np.random.Generator, account: Array, online: Array) -> Array:
    count = len(account)
    any_hour = online & (rng.random(count) < ANY_HOUR_ONLINE_SHARE)
    clock = np.where(any_hour, rng.integers(DAY, size=count), waking_time(rng, clients.late_hours[account]))
    second = world.trading_days(rng, count) * DAY + clock
    another = rng.integers(np.searchsorted(account, account), np.searchsorted(account, account, side="right"))
    soon_after = second[another] + MINUTE + rng.exponential(15 * MINUTE, count).astype(np.int64)
    same_outing = (rng.random(count) < SAME_OUTING_SHARE) & (soon_after < len(world.dates) * DAY)
    return np.where(same_outing, soon_after, second)


def _shops(
    world: World,
    clients: Clients,
    rng: np.random.Generator,
    account: Array,
    category: Array,
    online: Array,
    week: Array,
) -> Array:
    """Mostly one of the client's favourites; otherwise, and on weeks away, any shop where they are."""
    shape = (clients.count, len(world.categories), 2, FAVOURITE_SHOPS)
    whose, sort, web, _ = np.indices(shape).reshape(len(shape), -1)
    favourites = world.pick_shops(rng, sort, clients.town[whose], web).reshape(shape)
    favourite = favourites[account, category, online.astype(int), by_popularity(rng, FAVOURITE_SHOPS, len(account))]

    weeks = (clients.count, week.max() + 1)
    away = (rng.random(weeks) < WEEKS_AWAY_SHARE)[account, week]
    town = np.where(away, rng.integers(len(world.towns), size=weeks)[account, week], clients.town[account])
    loyal = (rng.random(len(account)) < clients.loyalty[account]) & (online | ~away)
    return np.where(loyal, favourite, world.pick_shops(rng, category, town, online))


def _refunds(bought: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    returned = bought.filter(rng.random(len(bought)) < REFUND_SHARE)
    days_later = pl.Series(rng.integers(2, 15, len(returned)))
    return returned.with_columns(pl.col("second") + days_later * DAY, -pl.col("cents"))


def _now_and_then(world: World, clients: Clients, rng: np.random.Generator, per_month: float) -> tuple[Array, Array]:
    monthly = per_month * clients.activity * around_one(rng, 0.8, clients.count)
    account = repeated(rng.poisson(monthly * len(world.dates) / DAYS_PER_MONTH))
    return account, world.trading_days(rng, len(account)) * DAY + waking_time(rng, clients.late_hours[account])


def _cash(world: World, clients: Clients, rng: np.random.Generator) -> pl.DataFrame:
    account, second = _now_and_then(world, clients, rng, WITHDRAWALS_PER_MONTH)
    usual = 50 * clients.wealth * rng.lognormal(0, 0.5, clients.count)
    elsewhere = rng.random(len(account)) < 2 * WEEKS_AWAY_SHARE
    town = np.where(elsewhere, rng.integers(len(world.towns), size=len(account)), clients.town[account])
    return withdrawals(world, account, second, town, usual[account] * rng.lognormal(0, 0.5, len(account)))


def _transfers(world: World, clients: Clients, rng: np.random.Generator) -> pl.DataFrame:
    """Mostly to and from a few friends; also invoices, and people who are paid only once."""
    account, second = _now_and_then(world, clients, rng, TRANSFERS_PER_MONTH)
    count = len(account)
    friend = world.people(rng, clients.count * FRIENDS).gather(account * FRIENDS + by_popularity(rng, FRIENDS, count))
    year = (world.dates[second // DAY].astype("M8[Y]").astype(int)) + 1970
    number = "INV-" + digits(year, 4) + "-" + digits(rng.integers(1, 10_000, count), 4)
    invoice = number + " " + world.firms.gather(by_popularity(rng, len(world.firms), count))

    draw = rng.random(count)
    to_friend = draw >= INVOICE_SHARE + NEW_PAYEE_SHARE
    payee = friend.zip_with(
        pl.Series(to_friend), invoice.zip_with(pl.Series(draw < INVOICE_SHARE), world.people(rng, count))
    )
    amount = np.where(to_friend, 35, 130) * clients.wealth[account] * rng.lognormal(0, 0.9, count)
    incoming = to_friend & (rng.random(count) < INCOMING_SHARE)
    return payments(rng, account, second, payee, np.where(incoming, -amount, amount))
