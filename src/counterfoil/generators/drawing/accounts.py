"""Accounts, in blocks, until there are as many accounts or rows as were asked for.

A block takes two jobs. The first draws it and reports its size. Only then is it known how many accounts and rows come
before the next one, which the second job needs to give them their identifiers.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.contract import Blocks
from counterfoil.generators.drawing.sampler import Batch, Outlet, Pack
from counterfoil.generators.request import Request
from counterfoil.parallel import Workers
from counterfoil.prepare.book import Window
from counterfoil.progress import track

BLOCK_ROWS = 100_000
# A block's accounts are simulated side by side, so it is quicker with several, as long as their rows fit in memory.
FEWEST_IN_BLOCK, MOST_IN_BLOCK, MOST_BLOCK_ROWS = 64, 30_000, 500_000
# A condition is given up on once this many blocks have been drawn for each account that met it.
MOST_BLOCKS_PER_MATCH = 3
SPARE = 1.5  # times the accounts that seem needed are drawn when a round fell short


class Count(NamedTuple):
    accounts: int
    rows: int


def rows_each(usual: float, own: Window, window: Window) -> float:
    """The rows to expect of an account in `window`, if it has the `usual` number in the data's `own` period."""
    return max(usual * (window.end - window.start + 1) / (own.end - own.start + 1), 1)


@dataclass(frozen=True)
class AccountSampler:
    # Of so many accounts, those that have rows and meet the conditions: each row's account from 0, and the block.
    draw: Callable[[int, np.random.Generator], tuple[Array, Any]]
    restore: Callable[[Any, int, Count], Batch]  # so many of a block's first rows, given what came before them
    request: Request
    blocks: Blocks
    accounts: int  # to draw if the request does not say
    rows_each: float
    block_rows: int = BLOCK_ROWS
    alone: bool = False  # the method fills the cores by itself and reports its own progress

    def batches(self, workers: Workers, outlet: Outlet) -> Iterator[Any]:
        jobs = _Jobs(self, outlet.pack)
        for rows, accounts in workers.in_order(jobs.restore, self._drawn(workers, jobs)):
            if accounts is not None:
                outlet.take_accounts(accounts)
            yield rows

    def _drawn(self, workers: Workers, jobs: "_Jobs") -> Iterator[tuple[Any, Count, int]]:
        """Each block that is needed, what comes before it, and how many accounts or rows are still missing."""
        request, before, tried, numbered = self.request, Count(0, 0), 0, 0
        missing = int(request.num_rows or request.num_accounts or self.accounts)
        silent = self.alone and request.scheduler is None
        with nullcontext(lambda _: None) if silent else track("Drawing accounts", missing) as advance:
            while True:
                count, size = self._round(missing, tried, before.accounts)
                numbers, numbered = range(numbered, numbered + count), numbered + count
                for found, block in workers.holding(jobs.draw, ((number, size) for number in numbers), self.alone):
                    tried += size
                    if made := min(found.rows if request.num_rows else found.accounts, missing):
                        advance(made)
                        yield block, before, missing
                    if not (missing := missing - made):
                        return
                    before = Count(before.accounts + found.accounts, before.rows + found.rows)
                    self._check_hope(tried, before.accounts)

    def _round(self, missing: int, tried: int, kept: int) -> tuple[int, int]:
        """How many blocks to draw next, and how many accounts in each."""
        wanted: float = missing
        if self.request.num_rows:  # accounts differ in length, and a few more cost less than another round
            wanted = missing / self.rows_each + math.isqrt(int(missing / self.rows_each))
        wanted = math.ceil(wanted * (SPARE * (tried + 1) / (kept + 1) if tried else 1))
        fewest = np.clip(MOST_BLOCK_ROWS / self.rows_each, 1, FEWEST_IN_BLOCK)
        count = math.ceil(wanted / int(np.clip(self.block_rows / self.rows_each, fewest, MOST_IN_BLOCK)))
        return count, math.ceil(wanted / count)

    def _check_hope(self, tried: int, kept: int) -> None:
        if tried <= MOST_BLOCKS_PER_MATCH * max(self.block_rows / self.rows_each, FEWEST_IN_BLOCK) * (kept + 1):
            return
        if self.request.where:
            raise CounterfoilError(
                f"Only {kept:,} of {tried:,} accounts drawn meet the conditions. Ask for something commoner."
            )
        raise CounterfoilError(f"Only {kept:,} of {tried:,} accounts drawn have any rows. Widen --start and --end.")


@dataclass(frozen=True)
class _Jobs:
    """What the workers do."""

    sampler: AccountSampler
    pack: Pack

    def draw(self, job: tuple[int, int]) -> tuple[Count, tuple[Array, Any]]:
        number, size = job
        account, block = self.sampler.draw(size, self.sampler.blocks.rng(number))
        return Count(int(account.max(initial=-1)) + 1, len(account)), (account, block)

    def restore(self, job: tuple[tuple[Array, Any], Count, int]) -> tuple[Any, Any]:
        (account, block), before, missing = job
        kept = min(missing, len(account)) if self.sampler.request.num_rows else int(account.searchsorted(missing))
        rows, accounts = self.sampler.restore(block, kept, before)
        return self.pack(rows), accounts
