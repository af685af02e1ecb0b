"""Which way the money went: the evidence of balances, and the sign convention that explains it."""

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.schema import words
from counterfoil.schema.model import Roles, Sign
from counterfoil.schema.words import says

MAX_DIRECTION_VALUES = 64
ROWS_PER_VALUE = 4
EXPLAINED = 0.95  # of the rows whose direction the balances show
CARD_SHARE = 2 / 3  # most rows of any account are spending, so this many positive amounts are spending
CLEAR_LEAN = 0.3
READ_ROWS = 20_000
NEAR = 0.01  # of the amount


def is_newest_first(frame: pl.DataFrame, roles: Roles) -> bool:
    step = pl.col(roles.time or "").to_physical().diff()
    step = step.over(roles.account) if roles.account else step
    back, forward = frame.select(back=(step < 0).sum(), forward=(step > 0).sum()).row(0)
    return bool(back > 3 * forward)  # a shuffled file has as many of each


def in_time_order(frame: pl.DataFrame, roles: Roles, newest_first: bool) -> pl.DataFrame:
    """Sorted by account and time; rows of one time stay as they were booked, if the file shows it."""
    keys = [name for name in (roles.account, roles.time) if name]
    return (frame.reverse() if newest_first else frame).sort(keys, maintain_order=True, nulls_last=True)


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


def with_sign_convention(frame: pl.DataFrame, roles: Roles) -> Roles:
    """Fill in `money_in` or `sign` for a ledger with one amount column."""
    if not roles.amount or roles.money_in or roles.sign:
        return roles
    amount = frame[roles.amount]
    positive, negative = int((amount > 0).sum()), int((amount < 0).sum())
    votes = np.zeros(0)
    if roles.balance:
        frame = in_time_order(frame, roles, is_newest_first(frame, roles))
        votes = balance_votes(frame, roles)
    if votes.any() and abs(votes.sum()) >= EXPLAINED * np.abs(votes).sum() and (negative or len(set(votes) - {0}) == 1):
        return _signed(roles, "money-in" if votes.sum() > 0 else "money-out")
    candidates = _direction_candidates(frame, roles)
    money_in = _explaining_votes(candidates, votes) if votes.any() else None
    if not money_in and negative <= (1 - EXPLAINED) * positive:
        money_in = _named_in_values(candidates)
    if money_in:
        return roles.model_copy(update={"money_in": money_in})
    if roles.balance and negative:
        return _signed(roles, "money-in" if votes.sum() >= 0 else "money-out")
    lean = _lean_of_words(frame.head(READ_ROWS), roles) if negative else 0
    spending = lean < 0 if abs(lean) > CLEAR_LEAN else positive > CARD_SHARE * (positive + negative)
    return _signed(roles, "money-out" if spending else "money-in")


def _signed(roles: Roles, sign: Sign) -> Roles:
    return roles.model_copy(update={"sign": sign})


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
        if says(column.name, words.ACCOUNT, words.PARTY, words.FREE_TEXT) or "method" in words.plain(column.name):
            continue  # a credit card and a debit card both spend
        values = column.unique().sort().to_list()
        inward = [v for v in values if v == "+" or (says(v, words.MONEY_IN) and not says(v, words.MONEY_OUT))]
        outward = [v for v in values if v in ("", "-") or says(v, words.MONEY_OUT)]
        if inward and outward and len(inward) + len(outward) >= len(values) / 2:
            return column.name, "|".join(inward)
    return None


def _lean_of_words(frame: pl.DataFrame, roles: Roles) -> float:
    """The share of rows that read like income and are positive, or like spending and negative, less the reverse."""
    lean = 0
    for name in [*roles.kind, *filter(None, [roles.party])]:
        signs = frame.group_by(value=pl.col(name).cast(pl.String)).agg(sign=pl.col(roles.amount or "").sign().sum())
        for value, sign in signs.drop_nulls().top_k(MAX_DIRECTION_VALUES, by=[pl.col("sign").abs(), "value"]).rows():
            lean += int(sign) * (says(value, words.MONEY_IN) - says(value, words.MONEY_OUT))
    return lean / len(frame)
