"""Choosing the rows of a very large ledger to learn from: a random part of its accounts, and every fraud."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.prepare.book import MOST_LABELS
from counterfoil.prepare.rarity import FEWEST
from counterfoil.schema.model import Roles, Schema

MOST_ROWS, SAMPLED_ROWS = 2_000_000, 700_000  # a ledger of more than the first is learned from the second
USUAL_COLUMNS = 12  # of a wider ledger fewer rows are held
ROWS_A_SECOND, ALWAYS_LEARNED_ROWS = 25_000, 50_000  # for --max-time: the work that cannot be cut short
FEWEST_ACCOUNTS = 4 * FEWEST
EXTRA_ROWS = 2  # for other accounts' frauds and their pasts, per row of the random part
APART = 2**24  # days; more than any two dates differ by

Parts = Callable[[list[str]], Iterable[pl.DataFrame]]  # some columns of the whole ledger, in batches


@dataclass(frozen=True)
class Frauds:
    """The accounts outside the random part that have a fraud."""

    keys: Array  # ascending
    moments: Array  # of the frauds, ascending: the account's place in `keys` times APART, plus the day
    days_before: int | None  # how much of each fraud's past is kept, or None for whole accounts
    in_all: int  # frauds in the whole ledger


@dataclass(frozen=True)
class Thinning:
    """An account's key is a salted hash, and those up to `last_key` make the random part."""

    parts: Parts
    roles: Roles
    salt: int
    last_key: int
    rows: int
    accounts: int
    sampled_accounts: int
    frauds: Frauds | None

    @classmethod
    def plan(
        cls, parts: Parts, roles: Roles, wanted_rows: int, labels: pl.Series | None, rng: np.random.Generator
    ) -> "Thinning":
        """Goes through the ledger once. Given some of its `labels`, rows without the commonest are all kept."""
        salt, most_frauds = int(rng.integers(2**62)), EXTRA_ROWS * wanted_rows
        ordinary = None if labels is None else labels.mode().sort()[0]
        day, tallies, flagged = pl.col("day"), list[pl.DataFrame](), list[pl.DataFrame]()
        for part in parts(columns_of(roles)):
            rows = _keyed(part, roles, salt)
            tallies.append(rows.group_by("key").agg(rows=pl.len().cast(pl.Int64), first=day.min(), last=day.max()))
            if sum(map(len, tallies)) > 3 * len(tallies[0]):
                tallies = [_summed(tallies)]
            if labels is not None and sum(map(len, flagged)) <= most_frauds:
                flagged.append(rows.filter(pl.col("label").ne_missing(ordinary)))
        accounts = _summed(tallies).sort("key")
        count = min(max(accounts["rows"].cum_sum().search_sorted(wanted_rows) + 1, FEWEST_ACCOUNTS), len(accounts))
        frauds = pl.concat(flagged, how="vertical_relaxed") if flagged else pl.DataFrame()
        is_rare = 0 < len(frauds) <= most_frauds and frauds["label"].n_unique() < MOST_LABELS
        return cls(
            parts=parts,
            roles=roles,
            salt=salt,
            last_key=accounts["key"][count - 1],
            rows=int(accounts["rows"].sum()),
            accounts=len(accounts),
            sampled_accounts=count,
            frauds=_frauds(frauds, accounts[count:], most_frauds) if is_rare else None,
        )

    def is_sampled(self, rows: pl.DataFrame) -> Array:
        return _keyed(rows, self.roles, self.salt)["key"].to_numpy() <= self.last_key

    def keeps(self, rows: pl.DataFrame) -> pl.Series:
        keyed, frauds = _keyed(rows, self.roles, self.salt), self.frauds
        key = keyed["key"].to_numpy()
        kept = key <= self.last_key
        if not (frauds and len(frauds.keys)):
            return pl.Series(kept)
        place = frauds.keys.searchsorted(key).clip(max=len(frauds.keys) - 1)
        extra = frauds.keys[place] == key
        if frauds.days_before is not None:
            moment = place * APART + keyed["day"].fill_null(0).to_numpy()
            wait = frauds.moments[frauds.moments.searchsorted(moment).clip(max=len(frauds.moments) - 1)] - moment
            extra &= (wait >= 0) & (wait <= frauds.days_before)
        return pl.Series(kept | extra)

    def values_of(self, name: str) -> Iterable[pl.Series]:
        """A column of the whole ledger, in batches."""
        for part in self.parts([name]):
            yield part[name]

    def describe(self) -> str:
        text = f"Learning from {self.sampled_accounts:,} of {self.accounts:,} accounts, drawn at random and whole"
        if not self.frauds:
            return f"{text}. Twins have the size of the whole ledger."
        days = self.frauds.days_before
        past = "its whole account" if days is None else f"the {days:,} day(s) before it"
        return (
            f"{text}, and from all {self.frauds.in_all:,} frauds, each with {past}. "
            "Twins have the size and the fraud rate of the whole ledger."
        )


def rows_to_learn(rows: int, schema: Schema, seconds: float, keeps_frauds: bool) -> int | None:
    """How many rows make the random part, or None to learn from all.

    A fit that would lose frauds is thinned only to keep within its `seconds`.
    """
    affordable = max(seconds * ROWS_A_SECOND, ALWAYS_LEARNED_ROWS)
    if (
        schema.shape != "ledger"
        or not schema.roles.account
        or rows <= min(affordable, MOST_ROWS if keeps_frauds else rows)
    ):
        return None
    if not keeps_frauds:
        return int(affordable)
    room = affordable / (1 + EXTRA_ROWS) if schema.roles.label else affordable
    return int(max(min(room, SAMPLED_ROWS * min(USUAL_COLUMNS / len(schema.columns), 1)), ALWAYS_LEARNED_ROWS))


def columns_of(roles: Roles) -> list[str]:
    """Those that the choice depends on."""
    return [name for name in (roles.account, roles.time, roles.label) if name]


def _keyed(rows: pl.DataFrame, roles: Roles, salt: int) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "key": rows[str(roles.account)].cast(pl.String).hash(salt),
            "day": rows[str(roles.time)].dt.date().cast(pl.Int64),
            "label": rows[roles.label] if roles.label else None,
        }
    )


def _summed(tallies: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(tallies).group_by("key").agg(pl.sum("rows"), pl.min("first"), pl.max("last"))


def _frauds(frauds: pl.DataFrame, others: pl.DataFrame, most_rows: int) -> Frauds:
    """`others` are the accounts outside the random part, by key."""
    victims = others.join(frauds, "key", "semi", maintain_order="left").fill_null(0)
    keys, rows, first, last = (victims[name].to_numpy() for name in ("key", "rows", "first", "last"))
    outside = frauds.join(victims, "key", "semi").select("key", "day").fill_null(0).unique().sort("key", "day")
    place, day = keys.searchsorted(outside["key"].to_numpy()), outside["day"].to_numpy()
    days_before = None
    if rows.sum() > most_rows:
        since = day - np.where(np.diff(place, prepend=-1), first[place] - 1, np.roll(day, 1))
        pace, lengths = (rows / (last - first + 1))[place], np.unique(np.geomspace(1, APART // 2, 200).astype(int))
        expected = np.array([pace @ since.clip(0, length) for length in lengths])
        longest = lengths[max(int(expected.searchsorted(most_rows, "right")) - 1, 0)]
        days_before = max(int(min(longest, since.max())) - 1, 0)
    return Frauds(keys, place * APART + day, days_before, len(frauds))
