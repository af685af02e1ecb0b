"""New identifiers with the shape of the real ones, valid check digits, and no real one among them."""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.prepare.rarity import FEWEST
from counterfoil.prepare.scramble import scramble
from counterfoil.store.record import Record

MOST_SHAPES = 20
MOST_EXAMINED = 5_000
MOST_SERIALS = 10**15
INT64_DIGITS = 19
LEAST_ROOM, ROOM_PER_VALUE = 10**6, 20  # unused serial numbers to look for
NARROWEST_GAP = 80  # its ends can still be rounded to tens
VALID_SHARE = 0.9  # of the values, for a check digit to count despite a few typing slips
USUAL_SHARE = 0.1  # of the values, for a class of characters to be allowed in a place
CLASSES = (string.digits, string.ascii_uppercase, string.ascii_lowercase)
HEX = (string.digits + "abcdef", string.digits + "ABCDEF")
_IBAN = re.compile(r"[A-Z]{2}\d\d( ?[A-Z0-9]){11,30}")


class Shape(Record):
    """The characters allowed in each place. The last free places spell a serial number from unused ranges."""

    alphabets: list[str]
    check: Literal["luhn", "iban"] | None
    weight: int
    gaps: list[tuple[int, int]] = []  # the first serial number and the size of each, ascending

    @property
    def room(self) -> int:
        return sum(size for _, size in self.gaps)

    @classmethod
    def fit(cls, values: Sequence[str], whole_number: bool) -> "Shape":
        examined = values[:MOST_EXAMINED]
        alphabets = _alphabets(examined)
        check: Literal["luhn", "iban"] | None = None
        if whole_number:
            alphabets[0] = string.digits[1 : 9 if len(alphabets) == INT64_DIGITS else 10]
        if _passes_iban(examined):
            check = "iban"
            alphabets[:4] = [*examined[0][:2], "0", "0"]
        elif _passes_luhn(examined):
            check = "luhn"
            alphabets[0], alphabets[-1] = "".join(sorted({value[0] for value in examined})), "0"
        shape = cls(alphabets=alphabets, check=check, weight=len(values))
        shape.gaps = shape._widest_gaps(values)
        return shape

    def spell(self, numbers: Array, salt: int, ascending: bool) -> list[str]:
        """A different identifier for each different number. Past the unused range they grow longer."""
        lap, serial = np.divmod(numbers, self.room)
        serial = serial if ascending else _shuffled(serial, self.room, salt)
        firsts, sizes = np.array(self.gaps).T
        serial = serial + (firsts + sizes - sizes.cumsum())[sizes.cumsum().searchsorted(serial, side="right")]
        letters = np.empty((len(numbers), len(self.alphabets)), np.uint32)
        spelled = self._serial_places()
        for place in reversed(range(len(self.alphabets))):
            alphabet = _code_points([self.alphabets[place]])[0]
            if place in spelled:
                serial, choice = np.divmod(serial, len(alphabet))
            else:
                choice = scramble(numbers, salt + place) % len(alphabet)
            letters[:, place] = alphabet[choice]
        values: list[str] = letters.view(f"U{len(self.alphabets)}").ravel().tolist()
        if lap.any():
            at = min(spelled, default=0)
            values = [f"{v[:at]}{extra or ''}{v[at:]}" for v, extra in zip(values, lap.tolist(), strict=True)]
        if self.check == "iban":
            return [f"{value[:2]}{98 - _iban_remainder(value):02}{value[4:]}" for value in values]
        if self.check == "luhn":
            return [f"{value[:-1]}{-_luhn_sum(value) % 10}" for value in values]
        return values

    def _serial_places(self) -> list[int]:
        places, serials = [], 1
        for place in reversed(range(len(self.alphabets))):
            serials *= len(self.alphabets[place])
            if serials > MOST_SERIALS:
                break
            if len(self.alphabets[place]) > 1:
                places.append(place)
        return places[::-1]

    def _widest_gaps(self, values: Sequence[str]) -> list[tuple[int, int]]:
        letters, serials, size = _code_points(values), np.zeros(len(values), np.int64), 1
        for place in self._serial_places():
            alphabet = _code_points([self.alphabets[place]])[0]
            serials = serials * len(alphabet) + alphabet.searchsorted(letters[:, place]).clip(max=len(alphabet) - 1)
            size *= len(alphabet)
        taken = np.concatenate([[-1], np.unique(serials), [size]])
        low, widths = taken[:-1] + 1, np.diff(taken) - 1
        # Only a few gaps are named, or what lies between them would be the real identifiers.
        widest = np.argsort(-widths, kind="stable")[: len(values) // 10 + 1]
        enough = widths[widest].cumsum().searchsorted(max(LEAST_ROOM, ROOM_PER_VALUE * len(values))) + 1
        chosen = np.sort(widest[: min(enough, max((widths >= NARROWEST_GAP).sum(), 1))])
        low, widths = low[chosen], widths[chosen]
        # Rounded inwards, so that the ends do not point at the real identifiers beside them.
        unit = 10 ** np.log10((widths // 8).clip(1)).astype(np.int64)
        first, end = -(-low // unit) * unit, (low + widths) // unit * unit
        return list(zip(first.tolist(), (end - first).tolist(), strict=True))


class Identifiers(Record):
    """A source of identifiers like those of one column."""

    shapes: list[Shape]
    whole_number: bool
    ascending: bool

    @classmethod
    def fit(cls, series: pl.Series) -> "Identifiers":
        distinct = series.drop_nulls().unique(maintain_order=True)
        whole_number = series.dtype.is_integer()
        texts = (distinct.abs() if whole_number else distinct).cast(pl.String)
        # An IBAN's country sets its shape, so it is part of the outline.
        outlines = texts.str.extract(r"^([A-Z]{2})\d\d.{11}").fill_null("") + texts.str.replace_all(r"[\pL\pN]", "x")
        groups = defaultdict(list)
        for outline, text in zip(outlines, texts, strict=True):
            groups[outline].append(text)
        largest = sorted((group for group in groups.values() if group[0]), key=len, reverse=True)[:MOST_SHAPES]
        largest = [group for group in largest if len(group) >= FEWEST] or largest  # a rare shape is somebody's own
        shapes = [Shape.fit(group, whole_number) for group in largest or [["00000000"]]]
        ascending = len(distinct) >= FEWEST and distinct.is_sorted()
        roomy = [shape for shape in shapes if shape.room >= 2 * shape.weight]
        if whole_number or ascending:  # one width, so that longer numbers cannot clash and the order holds
            widest = max(shapes, key=lambda shape: len(shape.alphabets))
            roomy = [widest] if widest in roomy else []
        if not roomy:
            crowded = max(shapes, key=lambda shape: len(shape.alphabets))
            roomy = [crowded if crowded.room >= len(distinct) else _one_digit_longer(crowded)]
        return cls(shapes=roomy, whole_number=whole_number, ascending=ascending)

    def spell(self, numbers: Array, salt: int) -> pl.Series:
        """A different identifier for each different number from 0."""
        # Shapes take turns by their weights, each counting through its own range.
        weights = np.array([shape.weight for shape in self.shapes])
        turns = np.ceil(1000 * weights / weights.sum()).astype(np.int64)
        ends = np.cumsum(turns)
        lap, turn = np.divmod(numbers, ends[-1])
        turn = turn if len(turns) == 1 else _shuffled(turn, int(ends[-1]), salt)
        which = ends.searchsorted(turn, side="right")
        serials = lap * turns[which] + turn - (ends - turns)[which]
        values = np.empty(len(numbers), object)
        for index, shape in enumerate(self.shapes):
            values[which == index] = shape.spell(serials[which == index], salt, self.ascending)
        series = pl.Series(values.tolist(), dtype=pl.String)
        if not self.whole_number:
            return series
        fitting = series.cast(pl.Int64, strict=False)
        if fitting.has_nulls():
            raise CounterfoilError("There are not enough unused 64-bit identifiers for so many rows.")
        return fitting


def _one_digit_longer(shape: Shape) -> Shape:
    at = min(shape._serial_places(), default=0)
    alphabets = [*shape.alphabets[:at], string.digits[1:], string.digits, *shape.alphabets[at + 1 :]]
    longer = Shape(alphabets=alphabets, check=shape.check, weight=shape.weight)
    longer.gaps = [(0, int(np.prod([len(alphabets[place]) for place in longer._serial_places()])))]
    return longer


def _alphabets(values: Sequence[str]) -> list[str]:
    seen = [Counter(place) for place in zip(*values, strict=True)]
    varying = {letter for place in seen if len(place) > 1 for letter in place}
    hexadecimal = next((digits for digits in HEX if set(string.digits) < varying <= set(digits)), None)
    alphabets = []
    for place in seen:
        letter = place.most_common(1)[0][0]
        if not letter.isalnum() or (len(place) == 1 and letter.isalpha() and len(values) >= FEWEST):
            alphabets.append(letter)
        elif hexadecimal and len(place) <= 4 and min(place.values()) >= FEWEST:  # a UUID's version and variant
            alphabets.append("".join(sorted(place)))
        else:
            shares = [sum(place[letter] for letter in members) / len(values) for members in CLASSES]
            classes = "".join(members for members, share in zip(CLASSES, shares, strict=True) if share >= USUAL_SHARE)
            alphabets.append(hexadecimal or classes or string.ascii_uppercase)
    return alphabets


def _code_points(values: Sequence[str]) -> Array:
    return np.array(values).view(np.uint32).reshape(len(values), -1)


def _shuffled(serials: Array, room: int, salt: int) -> Array:
    """A permutation of 0 to `room` - 1: steps of about the golden section that share no factor with it."""
    stride = int(room * 0.618) + salt % (room // 10 + 1)
    while np.gcd(stride, room) != 1:
        stride += 1
    return ((serials.astype(object) * stride + salt) % room).astype(np.int64)


def _iban_remainder(value: str) -> int:
    compact = value.replace(" ", "")
    return int("".join(str(int(letter, 36)) for letter in compact[4:] + compact[:4])) % 97


def _passes_iban(values: Sequence[str]) -> bool:
    valid = sum(bool(_IBAN.fullmatch(value)) and _iban_remainder(value) == 1 for value in values)
    return valid >= VALID_SHARE * len(values)


def _luhn_sum(value: str) -> int:
    digits = [int(letter) for letter in reversed(value) if letter in string.digits]
    return sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])


def _passes_luhn(values: Sequence[str]) -> bool:
    # One number in ten passes by chance, so a few short ones prove nothing.
    if len(values) < FEWEST and len(values[0]) < 13:
        return False
    valid = sum(bool(re.fullmatch(r"[0-9][0-9 -]+[0-9]", value)) and _luhn_sum(value) % 10 == 0 for value in values)
    return valid >= VALID_SHARE * len(values)
