"""What all clients share: the calendar, the towns, and the names of people, firms and shops."""

from collections.abc import Callable
from zlib import crc32

import numpy as np
import polars as pl
from faker import Faker

from counterfoil.arrays import Array
from counterfoil.simulator.config import BankConfig

ACCOUNTS_PER_TOWN = 40
FEWEST_TOWNS, MOST_TOWNS = 8, 200
NAMES_IN_POOL = 1000
FIRMS = 300
CHAINS, WEB_SHOPS, SHOPS_PER_TOWN = 6, 60, 15  # in each category
CHAIN_SHARE = 0.55
WEEKDAY_TRADE = np.array([0.85, 0.9, 0.95, 1.0, 1.25, 1.45, 0.75])
DECEMBER_TRADE = 1.25


def by_popularity(rng: np.random.Generator, choices: int | Array, size: int | tuple[int, ...]) -> Array:
    """Ranks below `choices` that follow Zipf's law: the first is the most common."""
    return ((choices + 1.0) ** rng.random(size)).astype(np.int64) - 1


class World:
    """Shops are numbered category by category: chains, then web shops, then each town's own."""

    def __init__(self, config: BankConfig, rng: np.random.Generator) -> None:
        self.config = config
        self.dates = np.datetime64(config.start) + np.arange(config.days).astype("m8[D]")
        self.months = np.unique(self.dates.astype("M8[M]"))
        december = self.dates.astype("M8[M]").astype(int) % 12 == 11
        trade = WEEKDAY_TRADE[(config.start.weekday() + np.arange(config.days)) % 7]
        trade = trade * np.where(december, DECEMBER_TRADE, 1)
        self._trade = trade / trade.sum()

        fake = _faker(config.locale, seed=int(rng.integers(2**63)))
        self._first_names = _pool(fake.first_name, NAMES_IN_POOL)
        self._last_names = _pool(fake.last_name, NAMES_IN_POOL)
        self.firms = _pool(fake.company, FIRMS)
        self.towns = _pool(fake.city, min(max(config.accounts // ACCOUNTS_PER_TOWN, FEWEST_TOWNS), MOST_TOWNS))

        self.categories = pl.DataFrame(
            {"name": name, **category.model_dump(exclude={"merchants"})} for name, category in config.categories.items()
        )
        shops = [self._shop_names(rng, name, category.merchants) for name, category in config.categories.items()]
        self.shops = pl.concat(shops)
        self.shop_prices = rng.lognormal(0, 0.2, len(self.shops))
        self._first_shop = np.cumsum([0, *map(len, shops[:-1])])
        self._named = np.array([len(category.merchants) for category in config.categories.values()])

    def surnames(self, rng: np.random.Generator, count: int) -> pl.Series:
        return self._last_names.gather(rng.integers(NAMES_IN_POOL, size=count))

    def people(self, rng: np.random.Generator, count: int) -> pl.Series:
        return self._first_names.gather(rng.integers(NAMES_IN_POOL, size=count)) + " " + self.surnames(rng, count)

    def providers(self, trade: str, rank: Array) -> pl.Series:
        """The firms in a trade, which are the same for every block of clients."""
        return self._last_names.gather((crc32(trade.encode()) + rank) % NAMES_IN_POOL) + f" {trade}"

    def trading_days(self, rng: np.random.Generator, count: int) -> Array:
        """Days since the start, with more of them on Fridays, on Saturdays and in December."""
        return rng.choice(len(self.dates), count, p=self._trade)

    def pick_shops(self, rng: np.random.Generator, category: Array, town: Array, online: Array) -> Array:
        """A shop for each purchase: a chain, or else a small web shop or one in that town."""
        count, named = len(category), self._named[category]
        web = CHAINS + by_popularity(rng, WEB_SHOPS, count)
        local = CHAINS + WEB_SHOPS + town * SHOPS_PER_TOWN + by_popularity(rng, SHOPS_PER_TOWN, count)
        chain = by_popularity(rng, np.where(named > 0, named, CHAINS), count)
        at_chain = (named > 0) | (rng.random(count) < CHAIN_SHARE)
        return self._first_shop[category] + np.where(at_chain, chain, np.where(online, web, local))

    def _shop_names(self, rng: np.random.Generator, category: str, given: list[str]) -> pl.Series:
        if given:
            return pl.Series(given)
        trade, towns = category.upper(), self.towns.gather(np.repeat(np.arange(len(self.towns)), SHOPS_PER_TOWN))
        chains = self.surnames(rng, CHAINS) + f" {trade}"
        web = self.surnames(rng, WEB_SHOPS) + f"-{trade}.EXAMPLE"
        local = self.surnames(rng, len(towns)) + f" {trade} " + towns
        return pl.concat([chains, web, local])


def _faker(locale: str, seed: int) -> Faker:
    fake = Faker(locale, use_weighting=False)
    fake.seed_instance(seed)
    # The Italian list of cities is made from a set, so its order differs from one process to the next.
    addresses = fake.provider("faker.providers.address")
    if isinstance(cities := getattr(addresses, "cities", None), list):
        addresses.cities = sorted(cities)
    return fake


def _pool(make: Callable[[], str], count: int) -> pl.Series:
    return pl.Series([make().strip().upper() for _ in range(count)])
