"""Numbers as people write them: `$1.697,92`, `(12.50)`, `1'200.00-`, `35.00 CR`."""

import re
import unicodedata
from functools import lru_cache

import polars as pl

from counterfoil.files.layout import NumberStyle
from counterfoil.schema.sample import known_values
from counterfoil.schema.words import CURRENCY_CODES

MAX_PATTERNS = 200
MAX_FIXED_DECIMALS = 9
EXAMPLES = 500
ODD_SHARE = 0.02  # of cells may have been typed with fewer decimals

_CURRENCY = re.compile(
    rf"(?:US|AU?|CA?|NZ|HK|MX|NT|R|S)? ?[$¢-¥₠-₿฿円元]|\b(?:{CURRENCY_CODES}|z[łl]|K[čc]|Ft|lei|TL|[Ee]uros?|EURO)\b"
    r"|\b(?:[Kk]r|S?Fr|Rs|Rp|лв|грн|руб)\b\.?"  # noqa: RUF001
)
_GAP = "'\u2019 \xa0\u2009\u202f"  # between thousands
_DIGITS = re.compile(rf"(?:[0-9](?:[0-9.,{_GAP}]*[0-9])?|\B[.,][0-9]+)(?:[eE][-+]?[0-9]{{1,3}})?")
_WHOLE_AMOUNT = re.compile(r"#[.,]-{1,2}(?!\S)|#\.(?!\S)")  # 12.- has no cents, and is not negative
_MARKS = {"": 0, "%": 0} | dict.fromkeys(["+", "+%", "CR", "(CR)"], 1)
_MARKS |= dict.fromkeys(["-", "-%", "()", "(%)", "(-)", "DR", "(DR)", "DB", "OD", "-DR"], -1)
_LETTERS = {"C": 1, "H": 1, "D": -1, "S": -1}  # only after cents, since 12 C may be a seat
_SIGN = re.compile(r"(?i)\s*\(?(?<![a-z])(?:[CD]R|DB|OD|[CDHS])[.)]?$|[-+\u2010-\u2014\u2212] ?|[()]")
_FULL_WIDTH = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.,+-"}
_CENTS = r"[0-9][.,][0-9][0-9]"
# Leading zeros, a telephone number, too long for 64 bits, or hexadecimal.
_CODE = r"^(?:0\d+|\+\d{8,}|\d{19,}|\d\d+[eE]\d+|\d[eE]\d{3,})$"
_EITHER_WAY = r"^[-+]?(?:[1-9][0-9]{0,2}[.,][0-9]{3}|[0-9]{1,3})$"

Parsed = tuple[pl.Series, NumberStyle]


@lru_cache(maxsize=1024)
def _sign_of(pattern: str, has_cents: bool = True) -> int | None:
    """-1 or 1 for a pattern with a sign, 0 for one without, None for one that is not a number's."""
    plain = _WHOLE_AMOUNT.sub("#", re.sub("[\u2010-\u2014\u2212]", "-", unicodedata.normalize("NFKC", pattern)))
    marks = re.sub(r"[#\s]|(?<=[Rr])\.$", "", _CURRENCY.sub("", plain, count=1)).upper()
    if plain.count("#") != 1:
        return None
    return _LETTERS[marks] if has_cents and marks == plain[-1] and marks in _LETTERS else _MARKS.get(marks)


def looks_like_number(text: str) -> bool:
    text = text if text.isascii() else text.translate(str.maketrans(_FULL_WIDTH))
    pattern, found = _DIGITS.subn("#", text, count=1)
    return bool(found) and _sign_of(pattern, re.search(_CENTS, text) is not None) is not None


def spells_only_numbers(style: NumberStyle) -> bool:
    return _sign_of(style.positive) is not None and _sign_of(style.negative) is not None


def marks_direction(style: NumberStyle) -> bool:
    """Whether the cells say which way the money went, as CR and DR do."""
    return _sign_of(style.positive) == 1 or style.negative.rstrip(".)")[-1:].upper() in ("R", "B", "D", "S")


def is_code(text: pl.Series) -> bool:
    lengths = text.str.len_bytes()
    suspects = (text.str.starts_with("0") & (lengths > 1)) | text.str.starts_with("+") | (lengths > 18)
    return bool(pl.concat([text.filter(suspects), known_values(text, EXAMPLES)]).str.contains(_CODE).any())


def plain_decimals(cells: list[str]) -> NumberStyle | None:
    """The spelling of cells that are all digits around one mark, if it cannot be a mark for thousands."""
    text = pl.Series(cells, dtype=pl.String)
    if text.str.contains(_EITHER_WAY).all() or is_code(text):
        return None
    for point, pattern in ((".", r"^-?[0-9]+(?:\.[0-9]+)?(?:e-?[0-9]+)?$"), (",", r"^-?[0-9]+,[0-9]+$")):
        if text.str.contains(pattern).all() and text.str.contains(point, literal=True).any():
            return NumberStyle(point=point, min_decimals=_min_decimals(text, point))
    return None


def read_plain_numbers(text: pl.Series, examples: pl.Series) -> dict[str, Parsed]:
    """A quick reading, for bare digits. Whole numbers come under no decimal mark."""
    positive = "+#" if examples.str.starts_with("+").sum() > examples.str.contains("^[1-9]").sum() else "#"
    if not examples.cast(pl.Int64, strict=False).has_nulls():
        return {"": (text.cast(pl.Int64, strict=False), NumberStyle(positive=positive))}
    if style := plain_decimals(examples.str.strip_prefix("+").to_list()):
        dotted = text if style.point == "." else text.str.replace_many([",", "."], [".", "?"])
        style.positive = positive
        return {style.point: (finite(dotted.cast(pl.Float64, strict=False)), style)}
    return {}


def read_numbers(text: pl.Series) -> dict[str, Parsed]:
    """The column under each decimal mark that fits best, null where a value does not fit."""
    text = text.str.replace_many(_FULL_WIDTH)
    digits, patterns = text.str.extract(_DIGITS.pattern, 0), text.str.replace(_DIGITS.pattern, "#")
    counts = patterns.filter(digits.is_not_null()).alias("pattern").value_counts()
    common = counts.sort("count", "pattern", descending=True)["pattern"].head(MAX_PATTERNS)
    has_cents = digits.str.contains(_CENTS).sum() > digits.count() / 2
    signs = _with_implied_signs({p: sign for p in common if (sign := _sign_of(p, has_cents)) is not None})
    if not signs:
        return {}
    factor = patterns.replace_strict(signs, default=None, return_dtype=pl.Float64)
    fits = {point: digits.str.contains(_grouped(point)).fill_null(False) for point in ".,"}
    points = [point for point in fits if fits[point].sum() == max(fit.sum() for fit in fits.values())]
    return {point: _under(point, digits.set(~fits[point], None), factor, signs) for point in points}


def _with_implied_signs(signs: dict[str, int]) -> dict[str, int]:
    """Where only credits are marked, as on a card statement, the unmarked amounts are debits."""
    credits = [p for p, sign in signs.items() if sign > 0 and (_CURRENCY.search(p) or "+" not in p)]
    implied = -1 if credits and -1 not in signs.values() else 1
    return {pattern: sign or implied for pattern, sign in signs.items()}


def _grouped(point: str) -> str:
    mark = f"[{',' if point == '.' else '.'}{_GAP}]"
    whole = rf"\d*|[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"  # the last is Indian
    return rf"^(?:{whole})(?:[{point}]\d+)?(?:[eE][-+]?\d+)?$"


def _min_decimals(digits: pl.Series, point: str) -> int:
    known = known_values(digits, EXAMPLES)
    places = known.str.extract(rf"[{point}](\d+)$").str.len_bytes().fill_null(0)
    return min(int(places.quantile(ODD_SHARE, "lower") or 0), MAX_FIXED_DECIMALS)


def finite(values: pl.Series) -> pl.Series:
    """NaN and infinity as blanks."""
    return values if values.is_finite().all() else values.set(~values.is_finite().fill_null(True), None)


def _under(point: str, fitting: pl.Series, factor: pl.Series, signs: dict[str, int]) -> Parsed:
    bare = fitting.str.replace_all(rf"[^\deE+{point}-]", "")
    grouped = fitting.filter(fitting.str.len_bytes() > bare.str.len_bytes()).head(EXAMPLES)
    usual = {pattern: sign for pattern, sign in signs.items() if not re.search("#[.,]", pattern)}
    positive = next((pattern for pattern, sign in usual.items() if sign > 0), None)
    negative = next((pattern for pattern, sign in usual.items() if sign < 0), None)
    positive = positive or _SIGN.sub("", negative or "#")
    negative = negative or "-" + _SIGN.sub("", positive)
    style = NumberStyle(
        positive=positive,
        negative=negative,
        point=point,
        thousands=grouped.str.extract(r"(\D)")[0] if len(grouped) else "",
        in_lakhs=bool(grouped.str.contains(r"^\d+,\d\d,").any()),
        min_decimals=_min_decimals(fitting, point),
        currencies=sorted({found[0].strip() for pattern in signs if (found := _CURRENCY.search(pattern))}),
    )
    values = bare.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False) * factor + 0.0  # no -0.00
    return finite(values).alias(fitting.name), style


def spell_numbers(values: pl.Series, style: NumberStyle) -> pl.Series:
    """Numbers as text in `style`. No digit is lost: decimals are padded, never cut."""
    if values.dtype.is_integer() and style == NumberStyle():
        return values.cast(pl.String)
    if style == NumberStyle(min_decimals=style.min_decimals) and values.dtype == pl.Float64:
        fixed = values.cast(pl.Decimal(scale=style.min_decimals), strict=False)
        text, fits = fixed.cast(pl.String), fixed.cast(pl.Float64).eq_missing(values)
        return text if fits.all() else text.zip_with(fits, values.cast(pl.String))
    return _spelled_in_full(values, style)


def _spelled_in_full(values: pl.Series, style: NumberStyle) -> pl.Series:
    number, text = pl.col("number"), pl.col("text")
    parts = text.str.split_exact(".", 1).struct
    whole, fraction = parts[0], parts[1].fill_null("").str.strip_chars_end("0").str.pad_end(style.min_decimals, "0")
    if style.thousands:
        group = r"^\d{1,3}|\d\d" if style.in_lakhs else r"\d{3}"
        marked = whole.str.reverse().str.replace_all(group, "${0}" + style.thousands)
        whole = marked.str.strip_suffix(style.thousands).str.reverse()
    digits = pl.when(fraction == "").then(whole).otherwise(whole + style.point + fraction)
    digits = (
        pl.when(text.str.contains("e", literal=True))
        .then(text.str.replace(".", style.point, literal=True))
        .otherwise(digits)
    )
    (before, _, after), (minus_before, _, minus_after) = style.positive.partition("#"), style.negative.partition("#")
    spelled = pl.concat_str(
        pl.when(number < 0).then(pl.lit(minus_before)).otherwise(pl.lit(before)),
        "digits",
        pl.when(number < 0).then(pl.lit(minus_after)).otherwise(pl.lit(after)),
    )
    frame = pl.LazyFrame({"number": values, "text": values.cast(pl.String).str.strip_prefix("-")})
    return frame.with_columns(digits=digits).select(spelled.alias(values.name)).collect().to_series()
