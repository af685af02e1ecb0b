"""Which way the money went: the evidence of balances, and the sign convention that explains it."""

import logging

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.schema import words
from counterfoil.schema.model import Roles
from counterfoil.schema.order import time_order
from counterfoil.schema.sample import SAMPLE_ROWS, spread
from counterfoil.schema.words import says

logger = logging.getLogger(__name__)

MAX_DIRECTION_VALUES = 64
ROWS_PER_VALUE = 4
EXPLAINED = 0.95  # of the rows whose direction the balances show
BY_CHANCE = 3  # positive amounts that any account may have in a row
TELLING_ROWS = 20
CLEAR_LEAN = 0.3
READ_ROWS, LONGEST_READ = 20_000, 200
NEAR = 0.01  # of the amount


def written_amount(roles: Roles) -> pl.Expr:
    """The amount before `money_in` or `sign` is applied; null where the row has none."""
    if roles.amount:
        return pl.col(roles.amount).cast(pl.Float64)
    sides = []
    for name, sign in ((roles.credit, 1), (roles.debit, -1)):
        if name:
            # Some banks write every debit with a minus; elsewhere a minus marks a reversal.
            side = pl.col(name).cast(pl.Float64)
            sides.append(side * pl.when((side < 0).sum() > (side > 0).sum()).then(-sign).otherwise(sign))
    if not sides:
        return pl.repeat(0.0, pl.len())
    return pl.when(pl.any_horizontal(side.is_not_null() for side in sides)).then(pl.sum_horizontal(sides))


def direction(roles: Roles) -> pl.Expr:
    """What to multiply a written amount by so that money in is positive, and the other way round."""
    if not roles.money_in:
        return pl.lit(-1 if roles.sign == "money-out" and roles.amount else 1)
    name, values = roles.money_in
    text = pl.col(name).cast(pl.String).fill_null("").str.strip_chars().str.to_lowercase()
    return pl.when(text.is_in([value.strip().lower() for value in (values, *values.split("|"))])).then(1).otherwise(-1)


def balance_votes(rows: pl.DataFrame, roles: Roles) -> Array:
    """For rows in time order: 1 where the balance moved by the written amount, -1 where against it, else 0."""
    moved = pl.col(roles.balance or "").cast(pl.Float64).diff()
    if roles.account:
        moved = pl.when(pl.col(roles.account) == pl.col(roles.account).shift()).then(moved)
    amount = written_amount(roles)
    matches = (moved.abs() - amount.abs()).abs() < NEAR * amount.abs()
    return rows.select(pl.when(matches).then((moved * amount).sign()).otherwise(0)).to_series().to_numpy()


def with_sign_convention(frame: pl.DataFrame, roles: Roles, *, quiet: bool = True) -> Roles:
    """Fill in `money_in` or `sign` for a ledger with one amount column. A guess is logged, unless `quiet`."""
    if not roles.amount or roles.money_in or roles.sign:
        return roles
    rows = spread(frame)
    is_unsigned = _count(rows[roles.amount] < 0) <= (1 - EXPLAINED) * len(rows)
    histories = _histories(frame, roles) if roles.balance and is_unsigned else rows
    money_in, moves_with = _type_column(histories, roles)
    if money_in and len(histories) < len(frame):  # a rare type may not be in the sample
        types = frame[money_in[0]]
        if types.n_unique() > histories[types.name].n_unique():
            unseen = ~types.is_in(histories[types.name].unique().implode(), nulls_equal=True)
            money_in, moves_with = _type_column(_histories(frame, roles, unseen), roles)
    if money_in:
        return roles.model_copy(update={"money_in": money_in})
    spending = _shown_as_spending(rows.head(READ_ROWS), roles, moves_with)
    if spending is None:
        spending = _is_spending_by_custom(rows, roles, moves_with)
        if not quiet and not moves_with and (spending or _lead(rows[roles.amount]) > 0):
            logger.log(
                logging.INFO if len(rows) >= TELLING_ROWS else logging.WARNING,
                f"Nothing shows which way the money in '{roles.amount}' went, so positive amounts are taken as money "
                f"{'out' if spending else 'in'}. If that is wrong, pass --sign money-{'in' if spending else 'out'}.",
            )
    return roles.model_copy(update={"sign": "money-out" if spending else "money-in"})


def _histories(frame: pl.DataFrame, roles: Roles, wanted: pl.Series | None = None) -> pl.DataFrame:
    """A sample in which balances follow on each other: whole accounts, with those of the `wanted` rows among them."""
    if len(frame) <= 2 * SAMPLE_ROWS or not roles.account:
        return spread(frame) if wanted is None else frame
    owners = frame[roles.account]
    chosen = spread(owners).unique().sort()
    rows_each = len(frame) / owners.to_frame().select(pl.first().approx_n_unique()).item()
    chosen = chosen.gather_every(max(1, int(len(chosen) * rows_each / SAMPLE_ROWS)))
    if wanted is not None:
        chosen = pl.concat([chosen, owners.filter(wanted)])
    return frame.filter(owners.is_in(chosen.implode(), nulls_equal=True))


def _count(rows: pl.Series) -> int:
    return int(rows.sum())


def _type_column(frame: pl.DataFrame, roles: Roles) -> tuple[tuple[str, str] | None, int]:
    """The column and values that mark money in, if there are such. And 1 or -1 if balances move with or against."""
    amount = frame[roles.amount or ""]
    positive, negative, votes = _count(amount > 0), _count(amount < 0), np.zeros(0)
    if roles.balance:
        own = frame.select(name for name in (roles.account, roles.time, roles.amount, roles.balance) if name)
        order, votes = time_order(own, roles).places, np.zeros(len(frame))
        votes[order] = balance_votes(own[order], roles)
    agreed = abs(votes.sum()) >= (EXPLAINED if negative else 1) * np.abs(votes).sum()
    moves_with = int(np.sign(votes.sum())) if agreed or negative else 0
    if votes.any() and agreed and (negative or np.abs(votes).sum() >= TELLING_ROWS):
        return None, moves_with
    candidates = _direction_candidates(frame, roles)
    named = _named_in_values(candidates) if negative <= (1 - EXPLAINED) * positive else None
    explaining = _explaining_votes(candidates, votes) if votes.any() and not agreed else None
    # A balance that is a debt falls with the credits.
    is_debt = (
        named and explaining and named[0] == explaining[0] and not {*named[1].split("|")} & {*explaining[1].split("|")}
    )
    return named if is_debt else explaining or named, moves_with


def _is_current_account(frame: pl.DataFrame) -> bool:
    return any(says(name, words.CURRENT_ACCOUNT) for name in frame.columns)


def _lead(amount: pl.Series) -> int:
    """Above zero if over two thirds of the amounts are positive."""
    return _count(amount > 0) - 2 * _count(amount < 0)


def _is_spending_by_custom(frame: pl.DataFrame, roles: Roles, moves_with: int) -> bool:
    """Most rows of any account are spending. Cards write that as positive, and current accounts as negative."""
    amount = frame[roles.amount or ""]
    lead = _lead(amount)
    if moves_with < 0:  # or else the balance is a debt
        return _lead(-amount) <= 0
    if _is_current_account(frame):
        return False
    if any(says(name, words.CARD) for name in frame.columns):
        return lead > (BY_CHANCE if moves_with else 0)
    return not moves_with and lead > BY_CHANCE


def _direction_candidates(frame: pl.DataFrame, roles: Roles) -> list[pl.Series]:
    """Few-valued columns as text, those with the fewest values first."""
    taken = roles.account, roles.amount, roles.balance, roles.label, roles.party
    # With nearly a value to a row, any column would explain the balances.
    most = min(MAX_DIRECTION_VALUES, max(3, len(frame) // ROWS_PER_VALUE))
    coded = [c for c in frame if c.name not in taken and c.dtype in (pl.String, pl.Int64, pl.Boolean)]
    sized = sorted((column.n_unique(), position) for position, column in enumerate(coded))
    return [coded[i].cast(pl.String).fill_null("") for size, i in sized if 1 < size <= most]


def _explaining_votes(candidates: list[pl.Series], votes: Array) -> tuple[str, str] | None:
    best, needed = None, EXPLAINED * np.abs(votes).sum()
    for column in candidates:
        tally = pl.DataFrame({"value": column, "vote": votes}).group_by("value").sum().sort("value").rows()
        inward = [value for value, vote in tally if vote > 0 or (vote == 0 and says(value, words.MONEY_IN))]
        explained = sum(abs(vote) for _, vote in tally)
        if inward and explained >= needed:
            # A column with more values has to do clearly better than one with fewer.
            best, needed = (column.name, "|".join(inward)), explained + max(1, 0.001 * explained)
    return best


def _named_in_values(candidates: list[pl.Series]) -> tuple[str, str] | None:
    for column in candidates:
        if says(column.name, words.PARTY, words.FREE_TEXT) or _names_the_means(column.name):
            continue
        values = column.unique().sort().to_list()
        inward = [v for v in values if v == "+" or (says(v, words.MONEY_IN) and not says(v, words.MONEY_OUT))]
        outward = [v for v in values if v in ("", "-") or says(v, words.MONEY_OUT)]
        grades = all(len(value) <= 1 for value in values)  # C and D mean nothing beside A and B
        if inward and outward and len(inward) + len(outward) >= len(values) * (1 if grades else 0.5):
            return column.name, "|".join(inward)
    return None


def _names_the_means(name: str) -> bool:
    """A credit card and a debit card both spend."""
    return says(name, words.ACCOUNT) or "method" in words.plain(name)


def _shown_as_spending(frame: pl.DataFrame, roles: Roles, moves_with: int) -> bool | None:
    """Whether positive amounts are spending, if enough rows read like income or spending to tell."""
    sign, meanings, repaid = frame[roles.amount or ""].sign().cast(pl.Int64), [], 0
    for text in frame.select(pl.selectors.string()):
        if _names_the_means(text.name):
            continue
        usual = text.drop_nulls().alias("value").value_counts().top_k(MAX_DIRECTION_VALUES, by=["count", "value"])
        meaning = {value: direction_in(value) for value in usual["value"]}
        meanings.append(text.replace_strict(meaning, default=0, return_dtype=pl.Int64).fill_null(0))
        thanked = [value for value in meaning if says(value[:LONGEST_READ], words.CARD_REPAID)]
        repaid += int(sign.filter(text.is_in(thanked)).sum())
    if repaid and repaid * sign.sum() <= 0:  # a card is paid off seldom, and against the run of its amounts
        return repaid < 0
    if moves_with > 0:
        return None
    if _is_current_account(frame) and (sign < 0).any() and not moves_with:
        return False
    lean = pl.select((pl.sum_horizontal(0, *meanings).sign() * sign).sum()).item() / len(frame)
    return lean < 0 if abs(lean) > CLEAR_LEAN else None


def direction_in(value: str) -> int:
    """1 for words that read like income, -1 for spending. A payment may be either."""
    text = words.plain(value[:LONGEST_READ]).replace("payment", "")
    return says(text, words.MONEY_IN) - says(text, words.MONEY_OUT)
