"""From plain columns and what the user said to a schema, and a frame typed by it."""

from collections.abc import Collection

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.parallel import in_order
from counterfoil.schema.given import Given, lacking, refuse
from counterfoil.schema.model import COLUMN_ROLES, MONEY_ROLES, NUMERIC, Column, Roles, Schema
from counterfoil.schema.roles import find_roles, positive_class
from counterfoil.schema.sample import class_counts, known_values
from counterfoil.schema.signs import direction, with_sign_convention
from counterfoil.schema.types import CODED, MAX_MONEY_DECIMALS, conform, infer_column, without_noise


def infer_schema(
    frame: pl.DataFrame, given: Given, priced: Collection[str] = (), directed: Collection[str] = ()
) -> tuple[pl.DataFrame, Schema]:
    """Type `frame` and find its roles.

    `priced` names the columns that were written with a currency sign, and `directed` those with CR and DR or the like.
    """
    refuse(lacking(frame.columns, given.columns) if given.columns else [])
    untyped = (values for values in frame if values.name not in given.columns)
    inferred = list(in_order(lambda values: infer_column(values, values.name in priced, given.share), untyped))
    columns = [given.columns[name] for name in frame.columns] if given.columns else [column for column, _ in inferred]
    frame = conform_all(frame, columns) if given.columns else pl.DataFrame([values for _, values in inferred])
    refuse(_unfit_roles(frame, given.roles))
    roles, shape = find_roles(frame, columns, given)
    schema = Schema(shape=shape, columns=[_for_role(c, frame[c.name], roles, given) for c in columns], roles=roles)
    frame = conform_all(frame, [new for new, old in zip(schema.columns, columns, strict=True) if new != old])
    for column in schema.columns:
        if column.type in CODED:
            column.held_as = "text" if frame[column.name].dtype == pl.String else "number"
    if roles.label:
        frame = frame.with_columns(in_one_case(frame[roles.label]))
    refuse(_settle_positive(frame, roles) + _unfit_ledger(frame, schema))
    if shape == "ledger":
        if roles.amount in directed and not roles.money_in:
            roles.sign = roles.sign or "money-in"
        schema.roles = roles = with_sign_convention(frame, roles, quiet=False)
        if roles.money_in and roles.money_in[0] not in (*roles.kind, roles.party):
            roles.kind = [name for name in schema.names if name in (*roles.kind, roles.money_in[0])]
    return frame, schema


def conform_all(frame: pl.DataFrame, columns: list[Column]) -> pl.DataFrame:
    typed, problems = [], []
    for column in columns:
        try:
            typed.append(conform(frame[column.name], column))
        except CounterfoilError as error:
            problems.append(str(error))
    refuse(problems)
    return frame.with_columns(typed)


def in_one_case(label: pl.Series, like: pl.Series | None = None) -> pl.Series:
    """Yes, YES and yes are one class, spelled as in `like`, or else the commonest way."""
    if label.dtype != pl.String:
        return label
    counts = class_counts(label) or dict(label.drop_nulls().alias("value").value_counts().rows())
    spellings = sorted(counts, key=lambda spelling: (counts[spelling], spelling))
    known = [] if like is None else like.drop_nulls().unique().cast(pl.String).to_list()
    usual = {spelling.lower(): spelling for spelling in (*spellings, *known)}
    changes = {spelling: usual[spelling.lower()] for spelling in spellings if usual[spelling.lower()] != spelling}
    return label.replace(changes) if changes else label


def describe_roles(schema: Schema) -> str:
    """The roles, as the options that would set them."""
    roles = schema.roles
    parts = [f"{role}={getattr(roles, role)}" for role in COLUMN_ROLES if getattr(roles, role)]
    parts += [f"positive={roles.positive}"] if roles.positive else []
    parts += [f"kind={'+'.join(roles.kind)}"] if roles.kind else []
    parts += [f"money-in={'='.join(roles.money_in)}"] if roles.money_in else []
    parts += [f"sign={roles.sign}"] if roles.sign else []
    return ", ".join(parts) or "none"


def roles_of(name: str, roles: Roles) -> list[str]:
    """What one column is for, in words."""
    found = [role for role in COLUMN_ROLES if getattr(roles, role) == name]
    found += [role for role in ("kind", "keep") if name in getattr(roles, role)]
    if name == roles.label and roles.positive:
        found.append(f"positive: {roles.positive}")
    if roles.money_in and name == roles.money_in[0]:
        found.append(f"money in: {roles.money_in[1]}")
    return found


def _for_role(column: Column, values: pl.Series, roles: Roles, given: Given) -> Column:
    """A role says more about a column's type than its values did."""
    name = column.name
    if name in given.columns and name != roles.account:
        undecided = column.type == "money" and column.decimals is None
        return column.model_copy(update={"decimals": without_noise(values)[1]} if undecided else {})
    if name == roles.account:
        return Column(name=name, type="identifier", held_as=column.held_as, categories=column.categories)
    if name in (getattr(roles, role) for role in MONEY_ROLES):
        decimals = column.decimals if values.dtype.is_float() else 0
        if decimals is not None and decimals <= MAX_MONEY_DECIMALS:
            return Column(name=name, type="money", decimals=decimals)
    is_class = name == roles.label and known_values(values).n_unique() <= 2
    if (is_class or name in roles.kind) and column.type not in ("boolean", "category"):
        return Column(name=name, type="category")
    if name == roles.party and column.type in NUMERIC:
        return Column(name=name, type="identifier")
    if name == roles.time and column.type in CODED:
        return Column(name=name, type="integer")
    return column


def _unfit_roles(frame: pl.DataFrame, roles: Roles) -> list[str]:
    def holds_text(name: str | None) -> bool:
        return name is not None and frame[name].dtype == pl.String and frame[name].null_count() < len(frame)

    problems = [
        f"Column '{name}' (--{role}) has values that are not numbers."
        for role in MONEY_ROLES
        if (name := getattr(roles, role)) and (holds_text(name) or frame[name].dtype.is_temporal())
    ]
    if holds_text(roles.time):
        problems.append(f"Column '{roles.time}' (--time) has values that are not dates or numbers.")
    if (
        roles.money_in
        and not frame.select(pl.col(roles.money_in[0]).unique()).select(direction(roles).max() > 0).item()
    ):
        problems.append(f"No row has '{roles.money_in[1]}' in column '{roles.money_in[0]}' (--money-in).")
    return problems


def _unfit_ledger(frame: pl.DataFrame, schema: Schema) -> list[str]:
    roles, problems = schema.roles, []
    if schema.shape == "ledger" and not (roles.time and frame[roles.time].dtype.is_temporal()):
        problems.append("A ledger needs a column of dates. Name it with --time.")
    if bool(roles.debit) != bool(roles.credit):
        problems.append("Give both --debit and --credit, or --amount alone.")
    if schema.shape == "ledger" and (roles.balance or roles.money_in) and not (roles.amount or roles.debit):
        problems.append("A ledger with a balance or a type column needs an amount. Name it with --amount.")
    return problems


def _settle_positive(frame: pl.DataFrame, roles: Roles) -> list[str]:
    if roles.label is None:
        return ["--positive needs a label. Name it with --label."] if roles.positive else []
    if roles.positive is None:
        roles.positive = positive_class(frame[roles.label])
        return []
    classes = frame[roles.label].drop_nulls().unique().cast(pl.String).to_list()
    asked = roles.positive.lower()
    wanted = {"1": "true", "0": "false"}.get(asked, asked) if frame[roles.label].dtype == pl.Boolean else asked
    found = [value for value in classes if value.lower() == wanted]
    if not found:
        return [f"No row has '{roles.positive}' in column '{roles.label}' (--positive)."]
    roles.positive = found[0]
    return []
