"""New identifiers with the shape of the real ones, valid check digits, and no real one among them."""

import math
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.prepare.check_digits import Check, check_of, code_points, fill_in
from counterfoil.prepare.rarity import FEWEST
from counterfoil.prepare.scramble import scramble
from counterfoil.store.record import Record

MOST_SHAPES = 20
MOST_EXAMINED = 5_000
MOST_SERIALS = 10**15
MOST_GAPS = 20_000
CHUNK = 100_000  # values that are held as code points at once
INT64_DIGITS = 19
LEAST_ROOM, ROOM_PER_VALUE = 10**6, 20  # unused serial numbers to look for
NARROWEST_GAP = 80  # its ends can still be rounded to tens
USUAL_SHARE = 0.1  # of the values, for a class of characters to be allowed in a place
CLASSES = (string.digits, string.ascii_uppercase, string.ascii_lowercase)
HEX = (string.digits + "abcdef", string.digits + "ABCDEF")
_POWERS = 10 ** np.arange(INT64_DIGITS)


class Shape(Record):
    """The characters allowed in each place. The last free places spell a serial number from unused ranges."""

    alphabets: list[str]
    check: Check | None
    weight: int
    gaps: list[tuple[int, int]] = []  # the first serial number and the size of each, ascending

    @property
    def room(self) -> int:
        return sum(size for _, size in self.gaps)

    @classmethod
    def like(cls, examples: Sequence[str], whole_number: bool) -> "Shape":
        """Without its weight and its gaps."""
        alphabets, check = _alphabets(examples), check_of(examples)
        if whole_number:
            alphabets[0] = string.digits[1 : 9 if len(alphabets) == INT64_DIGITS else 10]
        if check == "iban":
            alphabets[:4] = [*examples[0][:2], "0", "0"]
        elif check == "luhn":
            alphabets[0], alphabets[-1] = "".join(sorted({value[0] for value in examples})), "0"
        return cls(alphabets=alphabets, check=check, weight=0)

    def spell(self, numbers: Array, salt: int, ascending: bool) -> Array:
        """A different identifier for each different number. Past the unused range they grow longer."""
        lap, serial = np.divmod(numbers, room := self.room)
        serial = serial if ascending else _shuffled(serial, room, salt)
        firsts, sizes = np.array(self.gaps).T
        serial = serial + (firsts + sizes - sizes.cumsum())[sizes.cumsum().searchsorted(serial, side="right")]
        letters = np.empty((len(numbers), len(self.alphabets)), np.uint32)
        spelled = self._serial_places()
        for place in reversed(range(len(self.alphabets))):
            alphabet = code_points([self.alphabets[place]])[0]
            if place in spelled:
                serial, choice = np.divmod(serial, len(alphabet))
            else:
                choice = scramble(numbers, salt + place) % len(alphabet) if len(alphabet) > 1 else 0
            letters[:, place] = alphabet[choice]
        at, widths = min(spelled, default=0), _POWERS.searchsorted(lap, side="right")
        values = np.empty(len(numbers), object)
        for width in np.unique(widths):
            rows = widths == width
            digits = ord("0") + lap[rows, None] // _POWERS[:width][::-1] % 10
            longer = np.hstack([letters[rows, :at], digits.astype(np.uint32), letters[rows, at:]])
            if self.check:
                fill_in(longer, self.check)
            values[rows] = longer.view(f"U{longer.shape[1]}").ravel()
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

    def serials(self, values: Sequence[str]) -> Array:
        letters, serials = code_points(values), np.zeros(len(values), np.int64)
        for place in self._serial_places():
            alphabet = code_points([self.alphabets[place]])[0]
            serials = serials * len(alphabet) + alphabet.searchsorted(letters[:, place]).clip(max=len(alphabet) - 1)
        return serials

    def avoid(self, serials: Array) -> None:
        """Find the widest gaps between the real identifiers' serial numbers."""
        taken = np.concatenate([[-1], pl.Series(serials).unique().sort(), [self._size()]])
        self.weight = len(taken) - 2
        low, widths = taken[:-1] + 1, np.diff(taken) - 1
        # Only a few gaps are named, or what lies between them would be the real identifiers.
        widest = np.argsort(-widths, kind="stable")[: min(self.weight // 10 + 1, MOST_GAPS)]
        enough = widths[widest].cumsum().searchsorted(max(LEAST_ROOM, ROOM_PER_VALUE * self.weight)) + 1
        chosen = np.sort(widest[: min(enough, max((widths >= NARROWEST_GAP).sum(), 1))])
        low, widths = low[chosen], widths[chosen]
        # Rounded inwards, so that the ends do not point at the real identifiers beside them.
        unit = 10 ** np.log10((widths // 8).clip(1)).astype(np.int64)
        first, end = -(-low // unit) * unit, (low + widths) // unit * unit
        self.gaps = list(zip(first.tolist(), (end - first).tolist(), strict=True))

    def one_digit_longer(self) -> "Shape":
        at = min(self._serial_places(), default=0)
        alphabets = [*self.alphabets[:at], string.digits[1:], string.digits, *self.alphabets[at + 1 :]]
        longer = Shape(alphabets=alphabets, check=self.check, weight=self.weight)
        longer.gaps = [(0, longer._size())]
        return longer

    def _size(self) -> int:
        return math.prod(len(self.alphabets[place]) for place in self._serial_places())


class Identifiers(Record):
    """A source of identifiers like those of one column."""

    shapes: list[Shape]
    whole_number: bool
    ascending: bool

    @classmethod
    def fit(cls, series: pl.Series, others: Iterable[pl.Series] = ()) -> "Identifiers":
        """`others` are further real values of the column, in batches."""
        distinct, whole_number = series.drop_nulls().unique(maintain_order=True), series.dtype.is_integer()
        shapes = _shapes(chain([distinct], (values.drop_nulls().unique() for values in others)), whole_number)
        ascending = len(distinct) >= FEWEST and distinct.is_sorted()
        widest = max(shapes, key=lambda shape: len(shape.alphabets))
        # One width for whole numbers and sorted texts, so that the order holds.
        usable = [widest] if whole_number or ascending else shapes
        roomy = [shape for shape in usable if shape.room >= 2 * shape.weight]
        if widest not in roomy:  # only the widest can grow longer without meeting another
            fits = not roomy and widest.room >= sum(shape.weight for shape in shapes)
            roomy.append(widest if fits else widest.one_digit_longer())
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
        # Once any shape's range is used up, the widest goes on alone.
        laps = min(shape.room // count for shape, count in zip(self.shapes, turns.tolist(), strict=True))
        widest, beyond = int(np.argmax([len(shape.alphabets) for shape in self.shapes])), lap >= laps
        if beyond.any():
            which[beyond], serials[beyond] = widest, numbers[beyond] - laps * (ends[-1] - turns[widest])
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


def _shapes(batches: Iterable[pl.Series], whole_number: bool) -> list[Shape]:
    """The commonest shapes, each with gaps that none of the values lies in."""
    found: dict[str, tuple[Shape, list[Array]]] = {}
    for batch in batches:
        text = pl.col("text")
        # An IBAN's country sets its shape, so it is part of the outline.
        outline = text.str.extract(r"^([A-Z]{2})\d\d.{11}").fill_null("") + text.str.replace_all(r"[\pL\pN]", "x")
        texts = (batch.abs() if batch.dtype.is_integer() else batch).cast(pl.String).to_frame("text").filter(text != "")
        groups = texts.group_by(key=text.str.len_chars() if whole_number else outline, maintain_order=True).agg(text)
        groups = groups.sort(text.list.len(), descending=True, maintain_order=True)
        for place, key in enumerate(groups["key"]):
            if key not in found and (place >= MOST_SHAPES or len(found) >= 10 * MOST_SHAPES):
                continue
            values = groups["text"][place]
            if key not in found:
                found[key] = Shape.like(values[:MOST_EXAMINED].to_list(), whole_number), []
            shape, serials = found[key]
            serials += [shape.serials(values[at : at + CHUNK].to_list()) for at in range(0, len(values), CHUNK)]
    for shape, serials in found.values():
        shape.avoid(np.concatenate(serials))
    shapes = sorted((shape for shape, _ in found.values()), key=lambda shape: -shape.weight)[:MOST_SHAPES]
    if not shapes:
        return _shapes([pl.Series(["00000000"])], whole_number)
    return [shape for shape in shapes if shape.weight >= FEWEST] or shapes  # a rare shape is somebody's own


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


def _shuffled(serials: Array, room: int, salt: int) -> Array:
    """A permutation of 0 to `room` - 1: steps of about the golden section that share no factor with it."""
    stride = int(room * 0.618) + salt % (room // 10 + 1)
    while np.gcd(stride, room) != 1:
        stride += 1
    # The product overflows, but the estimate of its quotient is near enough for the difference to be exact.
    quotient = (serials * (stride / room)).astype(np.int64)
    return (serials * stride - quotient * room + salt % room) % room
