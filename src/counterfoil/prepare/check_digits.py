"""The check digits of card numbers and IBANs, for many at once. An identifier is a row of code points."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from counterfoil.arrays import Array
from counterfoil.prepare.rarity import FEWEST

Check = Literal["luhn", "iban"]

VALID_SHARE = 0.9  # of the values, for a check digit to count despite a few typing slips
SHORTEST_CARD = 13
_IBAN, _DIGITS = re.compile(r"[A-Z]{2}\d\d( ?[A-Z0-9]){11,30}"), re.compile(r"[0-9][0-9 -]+[0-9]")
_ZERO = ord("0")


def code_points(values: Sequence[str]) -> Array:
    """Of texts of one length."""
    return np.frombuffer("".join(values).encode("utf-32-le"), np.uint32).reshape(len(values), -1)


def check_of(values: Sequence[str]) -> Check | None:
    """The check that these identifiers of one shape pass."""

    def mostly(pattern: re.Pattern[str], passes: Array) -> bool:
        return bool(np.mean(passes & [bool(pattern.fullmatch(value)) for value in values]) >= VALID_SHARE)

    letters = code_points(values)
    if mostly(_IBAN, _iban_remainders(letters) == 1):
        return "iban"
    # One number in ten passes by chance, so a few short ones prove nothing.
    telling = len(values) >= FEWEST or len(values[0]) >= SHORTEST_CARD
    return "luhn" if telling and mostly(_DIGITS, _luhn_sums(letters) % 10 == 0) else None


def fill_in(letters: Array, check: Check) -> None:
    """Write the check digits, whose places hold zeros."""
    if check == "luhn":
        letters[:, -1] = _ZERO + -_luhn_sums(letters) % 10
    else:
        letters[:, 2], letters[:, 3] = _ZERO + np.array(np.divmod(98 - _iban_remainders(letters), 10))


def _iban_remainders(letters: Array) -> Array:
    remainders = np.zeros(len(letters), np.int64)
    for place in np.roll(letters, -4, axis=1).T.astype(np.int64):
        grown = np.where(place >= ord("A"), 100 * remainders + place - ord("A") + 10, 10 * remainders + place - _ZERO)
        remainders = np.where(place == ord(" "), remainders, grown % 97)
    return remainders


def _luhn_sums(letters: Array) -> Array:
    digits = letters[:, ::-1].astype(np.int32) - _ZERO
    is_digit = (digits >= 0) & (digits <= 9)
    doubled = np.where(np.cumsum(is_digit, axis=1) % 2, digits, 2 * digits - 9 * (digits > 4))
    return (doubled * is_digit).sum(axis=1)
