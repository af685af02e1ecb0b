"""Stencils: texts in which private-use characters stand for letters, digits and dates still to be filled in."""

import string
from collections.abc import Sequence

import numpy as np

from counterfoil.arrays import Array
from counterfoil.prepare.scramble import scramble

_CONSONANTS, _VOWELS = "bcdfghklmnprstvz", "aeiou"
_ALPHABETS = (
    _CONSONANTS,
    _VOWELS,
    _CONSONANTS.upper(),
    _VOWELS.upper(),
    string.digits,
    string.digits[1:],
    string.digits,
    string.digits + string.ascii_uppercase,
)
_FIRST = 0xE000
# The first six stay the same for one owner; the other two are drawn anew for each row.
CONSONANT, VOWEL, BIG_CONSONANT, BIG_VOWEL, DIGIT, LEADING_DIGIT, ROW_DIGIT, ROW_LETTER = (
    chr(_FIRST + index) for index in range(len(_ALPHABETS))
)
OWN_SLOTS = f"[{CONSONANT}-{LEADING_DIGIT}]"
ROW_SLOTS = f"[{ROW_DIGIT}{ROW_LETTER}]"
FIRST_DATE = 0xE100  # one character for each way to spell a date
RESERVED = "[\ue000-\ue1ff\x00]"

_SIZES = np.array([len(alphabet) for alphabet in _ALPHABETS])
_LETTERS = np.array(_ALPHABETS).view(np.uint32).reshape(len(_ALPHABETS), -1)


def blanked(word: str) -> str:
    """A stencil of a word's length and case, which says nothing of its letters."""
    if word.isdigit():
        return (DIGIT if word[0] == "0" else LEADING_DIGIT) + DIGIT * (len(word) - 1)
    small, big = (CONSONANT, VOWEL), (BIG_CONSONANT, BIG_VOWEL)
    return "".join((big if letter.isupper() else small)[place % 2] for place, letter in enumerate(word))


def fill(stencils: Sequence[str], owners: Array, rows: Array | None = None) -> list[str]:
    """Fill the slots from each text's owner key, and the per-row slots from its row key if there is one."""
    if not len(stencils):
        return []
    letters = np.frombuffer("\0".join(stencils).encode("utf-32-le"), np.uint32).copy()
    last = ROW_LETTER if rows is not None else LEADING_DIGIT
    slots = np.flatnonzero((letters >= _FIRST) & (letters <= ord(last)))
    starts = np.concatenate([[0], np.flatnonzero(letters == 0) + 1])
    text = starts.searchsorted(slots, side="right") - 1
    kind = letters[slots] - _FIRST
    keys = owners[text] if rows is None else np.where(letters[slots] >= ord(ROW_DIGIT), rows[text], owners[text])
    letters[slots] = _LETTERS[kind, scramble(keys, slots - starts[text]) % _SIZES[kind]]
    return letters.tobytes().decode("utf-32-le").split("\0")
