"""From a prepared ledger to the `Book` that a method learns."""

from dataclasses import replace

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.prepare.book import Book, Extras, balances
from counterfoil.prepare.numbers import shift_factor, shifted
from counterfoil.prepare.rarity import FEWEST
from counterfoil.prepare.table import Codes, Table, same
from counterfoil.prepare.thinning import Thinning
from counterfoil.schema.ledger import Ledger, to_ledger
from counterfoil.schema.model import Roles, Schema

COPIES = 12
MOST_COPIED_ROWS = 100_000


def book_of(ledger: Ledger, table: Table, roles: Roles, attributes: Table | None, rng: np.random.Generator) -> Book:
    """`table` is in the ledger's order; `attributes` has a row for each account."""
    account, first = ledger.account, np.flatnonzero(np.diff(ledger.account, prepend=-1))
    direction = [roles.money_in[0]] if roles.money_in else []
    coded = {name for name, field in table.fields.items() if isinstance(field, Codes)}
    kinds = [name for name in dict.fromkeys([*direction, *roles.kind]) if name in coded]
    party = roles.party if roles.party in coded and roles.party not in kinds else None
    # With hardly a second row for any account, every column would seem constant.
    constant = [
        name
        for name, values in table.columns.items()
        if name not in (roles.time, party, *kinds) and same(values, values[first][account]).all()
        if name == roles.account or len(account) - len(first) >= 4 * FEWEST or same(values, values[:1]).all()
    ]
    accounts = _only(replace(table.take(first), units=np.arange(len(first))), constant)
    if attributes:
        accounts = replace(
            accounts,
            columns=accounts.columns | attributes.columns,
            fields=accounts.fields | attributes.fields,
            orders=accounts.orders + attributes.orders,
            listed=accounts.listed | attributes.listed,
        )
    rows = _only(replace(table, units=account), [name for name in table.columns if name not in constant], roles.amount)
    book = Book(
        rows=rows,
        accounts=accounts,
        account=account,
        amount=ledger.amount,
        decimals=ledger.form.decimals,
        opening=None if ledger.balance is None else (ledger.balance - ledger.amount)[first],
        time=str(roles.time),
        kinds=kinds,
        party=party,
        written_amount=(roles.amount, ledger.form.written_sign) if roles.amount else None,
        originals=None,
    )
    return book if len(first) >= FEWEST else _in_copies(book, rng)


def thinned_ledger(frame: pl.DataFrame, schema: Schema, thinning: Thinning) -> tuple[Ledger, Extras | None]:
    """The ledger of the rows that `thinning` kept. Only the random part tells how the file is written."""
    sampled = thinning.is_sampled(frame)
    if sampled.all() or not thinning.frauds:
        return to_ledger(frame, schema), None
    own, other = to_ledger(frame.filter(sampled), schema), to_ledger(frame.filter(~sampled), schema, quiet=True)
    first, unseen, balance = int(own.account[-1]) + 1, np.zeros(len(frame), np.int64), None
    if own.balance is not None and other.balance is not None:
        balance = np.concatenate([own.balance, other.balance])
        opening = (other.balance - other.amount)[np.diff(other.account, prepend=-1) != 0]
        unseen[len(own.rows) :] = other.balance - balances(other.account, other.amount, opening)
    ledger = replace(
        own,
        rows=pl.concat([own.rows, other.rows]),
        order=np.concatenate([np.flatnonzero(sampled)[own.order], np.flatnonzero(~sampled)[other.order]]),
        account=np.concatenate([own.account, first + other.account]),
        amount=np.concatenate([own.amount, other.amount]),
        balance=balance,
    )
    if thinning.frauds.days_before is not None:
        return ledger, Extras(first, None, unseen)
    return ledger, Extras(first, len(own.rows) / thinning.rows, np.zeros_like(unseen))


def _only(table: Table, names: list[str], also_ordered: str | None = None) -> Table:
    return replace(
        table,
        columns={name: table.columns[name] for name in names},
        fields={name: table.fields[name] for name in names},
        label=table.label if table.label in names else None,
        orders=[order for order in table.orders if {order.lesser, order.greater} <= {*names, also_ordered}],
    )


def _in_copies(book: Book, rng: np.random.Generator) -> Book:
    """Several copies of each account, each with all its money scaled, so that no real amount is learned."""
    count, rows = len(book.accounts), len(book.account)
    copies = int(np.clip(MOST_COPIED_ROWS // rows, FEWEST + 1, COPIES))
    amounts, openings = [], []
    for _ in range(copies):
        amount = shifted(book.amount, factor := shift_factor(rng))
        if (spent := book.amount[book.amount < 0].sum()) < 0:
            # Rounding moves spending by a little more or less; income follows, or balances would run away.
            factor = amount[amount < 0].sum() / spent
            amount = np.where(amount > 0, shifted(book.amount, factor), amount)
        amounts.append(amount := amount.astype(np.int64))
        if book.opening is not None:
            openings.append(_opening_for(book, book.opening, amount, factor))
    originals = np.tile(np.arange(rows), copies)
    account = book.account[originals] + count * np.repeat(np.arange(copies), rows)
    return replace(
        book,
        rows=replace(book.rows.take(originals), units=account),
        accounts=replace(book.accounts.take(np.tile(np.arange(count), copies)), units=np.arange(count * copies)),
        account=account,
        amount=np.concatenate(amounts),
        opening=np.concatenate(openings) if openings else None,
        originals=originals,
    )


def _opening_for(book: Book, opening: Array, amount: Array, factor: float) -> Array:
    """Scaled like the amounts, and high enough that an account that was never overdrawn still is not."""
    scaled = shifted(opening, factor).astype(np.int64)
    if balances(book.account, book.amount, opening).min() < 0:
        return scaled
    return scaled - min(balances(book.account, amount, scaled).min(), 0)
