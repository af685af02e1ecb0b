"""Fraud episodes: short runs of rows inside an ordinary history.

They use the shops, channels and spellings of honest rows. What gives them away is pace, novelty and size together.
"""

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.simulator.clients import Clients
from counterfoil.simulator.rows import DAY, MINUTE, repeated, waking_time
from counterfoil.simulator.spending import payments, prices, purchases, withdrawals
from counterfoil.simulator.world import World

ANY_HOUR_SHARE = 0.5
THIEF_AT_ATM_SHARE = 0.25


class Episodes:
    """Enough episodes for about `wanted` rows. Each attribute has an entry for each row."""

    def __init__(
        self,
        world: World,
        clients: Clients,
        rng: np.random.Generator,
        wanted: float,
        lengths: tuple[int, int],
        minutes_apart: float,
    ) -> None:
        # Rounding at random keeps the rate right in the mean, even for a small bank.
        count = int(wanted / np.mean(lengths) + rng.random())
        length = rng.integers(*lengths, size=count, endpoint=True)
        episode, first = repeated(length), np.cumsum(length) - length
        clock = np.where(
            rng.random(count) < ANY_HOUR_SHARE, rng.integers(DAY, size=count), waking_time(rng, np.zeros(count))
        )
        begins = rng.integers(len(world.dates), size=count) * DAY + clock
        elapsed = np.cumsum(1 + rng.exponential(minutes_apart * MINUTE, len(episode)).astype(np.int64))

        self.count = len(episode)
        self.episode = episode
        self.account = rng.integers(clients.count, size=count)[episode]
        self.town = rng.integers(len(world.towns), size=count)[episode]
        self.second = begins[episode] + elapsed - elapsed[first][episode]
        self.rows_left = (first + length - 1)[episode] - np.arange(len(episode))


def frauds(world: World, clients: Clients, rng: np.random.Generator, wanted: float) -> pl.DataFrame:
    """About `wanted` fraudulent rows."""
    return pl.concat(
        [
            _card_testing(world, rng, Episodes(world, clients, rng, 0.4 * wanted, (4, 10), minutes_apart=3)),
            _stolen_card(world, rng, Episodes(world, clients, rng, 0.4 * wanted, (3, 8), minutes_apart=20)),
            _takeover(world, clients, rng, Episodes(world, clients, rng, 0.2 * wanted, (2, 5), minutes_apart=25)),
        ]
    )


def _card_testing(world: World, rng: np.random.Generator, run: Episodes) -> pl.DataFrame:
    """Tiny online payments to see whether a card works, then two large ones."""
    probe = run.rows_left >= 2
    sorts = world.categories
    online_trade = (sorts["per_month"] * sorts["online"]).to_numpy() + 1e-9
    small, large = (_sorts(rng, online_trade * sorts["amount"].to_numpy() ** power, run.count) for power in (0, 1))
    category, online = np.where(probe, small, large), np.ones(run.count, bool)
    shop = world.pick_shops(rng, category, run.town, online)
    amount = np.where(probe, rng.lognormal(1, 0.7, run.count), 2 * prices(world, rng, category, shop))
    return purchases(world, rng, run.account, run.second, category=category, shop=shop, online=online, amount=amount)


def _stolen_card(world: World, rng: np.random.Generator, run: Episodes) -> pl.DataFrame:
    """A spree through one town's shops and cash machines."""
    street_trade = (world.categories["per_month"] * world.categories["amount"]).to_numpy()
    category, online = _sorts(rng, street_trade, run.count), np.zeros(run.count, bool)
    shop = world.pick_shops(rng, category, run.town, online)
    amount = 2 * prices(world, rng, category, shop)
    bought = purchases(world, rng, run.account, run.second, category=category, shop=shop, online=online, amount=amount)
    cash = withdrawals(world, run.account, run.second, run.town, 180 * rng.lognormal(0, 0.4, run.count))
    at_atm = rng.random(run.count) < THIEF_AT_ATM_SHARE
    return pl.concat([bought.filter(~at_atm), cash.filter(at_atm)])


def _takeover(world: World, clients: Clients, rng: np.random.Generator, run: Episodes) -> pl.DataFrame:
    """Growing transfers to one or two people whom the client has never paid."""
    mule = world.people(rng, 2 * run.count).gather(2 * run.episode + rng.integers(2, size=run.count))
    amount = 450 * clients.wealth[run.account] * 0.7**run.rows_left * rng.lognormal(0, 0.5, run.count)
    return payments(rng, run.account, run.second, mule, amount)


def _sorts(rng: np.random.Generator, weights: Array, count: int) -> Array:
    return rng.choice(len(weights), count, p=weights / weights.sum())
