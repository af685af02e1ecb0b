"""Roles from what is public or paid for: the user's word, the columns' names, and their types."""

import re

from counterfoil.schema import words
from counterfoil.schema.given import Given
from counterfoil.schema.model import COLUMN_ROLES, NUMERIC, TEMPORAL, Column, Roles
from counterfoil.schema.words import says

_OWNERS = words.ACCOUNT, words.CUSTOMER


def account_of(given: Given, names: list[str]) -> str | None:
    """The unit of privacy has to be settled before anything is paid for, so only a name can suggest it."""
    if "account" in given.settled:
        return given.roles.account

    def is_key(name: str) -> bool:
        return says(name, words.KEY, words.NUMBER, words.JOINED_KEY)

    def is_bare(name: str) -> bool:
        return all(word == "name" or (says(word, *_OWNERS) and word[-1] != "s") for word in words.plain(name).split())

    others = words.PARTY, words.PLACE, words.KIND, words.QUANTITY, words.DATE, words.AMOUNT, words.BALANCE
    free = [name for name in _free(names, given.roles) if says(name, *_OWNERS) and not says(name, *others)]
    found = [name for name in free if is_key(name) or is_bare(name)]
    return min(found, key=lambda name: (not is_key(name), not says(name, words.ACCOUNT)), default=None)


def names_a_row(name: str) -> bool:
    return name == "#" or words.plain(name) in ("id", "uuid") or (says(name, words.KEY) and says(name, words.RECORD))


def may_be_kind(name: str) -> bool:
    others = words.PLACE, words.CURRENCY, words.FREE_TEXT, words.PARTY, words.KEY, words.CODE, *_OWNERS
    return not says(name, words.FRAUD) and (says(name, words.KIND) or not says(name, *others))


def named_roles(given: Given, columns: list[Column]) -> Roles:
    """The given roles, and the time, money, party and label that the names suggest."""
    roles, types = given.roles.model_copy(deep=True), {column.name: column.type for column in columns}

    def fill(role: str, among: tuple[str, ...], *meanings: re.Pattern[str], never: tuple[re.Pattern[str], ...]) -> None:
        free = [name for name in _free(list(types), roles) if types[name] in among and not says(name, *never)]
        for meaning in meanings if role not in given.settled else ():
            if found := [name for name in free if says(name, meaning)]:
                found = found[::-1] if role == "label" else found  # a label tends to come last
                return setattr(roles, role, min(found, key=lambda name: says(name, words.SECONDARY)))

    not_money = words.RATE, words.KIND, re.compile(r"\d$")
    fill("time", TEMPORAL, words.RECORD, re.compile(""), never=(words.PERSONAL_DATE,))
    fill("label", ("category", "integer", "boolean"), words.FRAUD, words.LABEL, never=(words.DATE, words.AMOUNT))
    if roles.account and roles.time:
        fill("balance", NUMERIC, words.BALANCE, never=not_money)
        if not roles.amount and not roles.money_in:
            fill("debit", NUMERIC, words.DEBIT, never=not_money)
            fill("credit", NUMERIC, words.CREDIT, never=not_money)
            if not (roles.debit and roles.credit):
                roles.debit, roles.credit = given.roles.debit, given.roles.credit
        if not roles.debit and not roles.credit:
            fill("amount", NUMERIC, words.AMOUNT, words.MONEY, never=not_money)
        elsewhere = words.PLACE, words.KIND, words.CODE, words.NUMBER, words.CUSTOMER
        fill("party", ("category", "text"), words.PARTY, words.FREE_TEXT, never=elsewhere)
    return roles


def _free(names: list[str], roles: Roles) -> list[str]:
    taken = {getattr(roles, role) for role in COLUMN_ROLES} | {*roles.kind}
    return [name for name in names if name not in taken]
