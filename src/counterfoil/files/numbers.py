"""Numbers as people write them: `$1.697,92`, `(12.50)`, `1'200.00-`, `35.00 CR`."""

import re
import unicodedata

import polars as pl

from counterfoil.files.layout import NumberStyle
from counterfoil.schema.words import CURRENCY_CODES

MAX_PATTERNS = 40
MAX_FIXED_DECIMALS = 9

_CURRENCY = re.compile(rf"(?:US|AU?|CA?|NZ|HK|R|S)?[$¢-¥₠-₿]|\b(?:{CURRENCY_CODES}|zł|Kč|Ft|lei)\b|\b(?:kr|S?Fr)\b\.?")
_DIGITS = r"(?:\d(?:[\d.,'\u2019 ]*\d)?|[.,]\d+)(?:[eE][-+]?\d{1,3})?"
_MARKS = {"": 0, "%": 0, "+": 1, "CR": 1, "H": 1, "-": -1, "-%": -1, "+%": 1, "()": -1, "DR": -1, "DB": -1, "S": -1}
# Leading zeros, a telephone number, too long for 64 bits, or hexadecimal.
_CODE = r"^(?:0\d+|\+\d{8,}|\d{19,}|\d\d+[eE]\d+|\d[eE]\d{3,})$"

Reading = tuple[pl.Series, NumberStyle]


def _sign_of(pattern: str) -> int | None:
    """-1 or 1 for a pattern with a sign, 0 for one without, None for one that is not a number's."""
    marks = re.sub(r"[#\s]", "", _CURRENCY.sub("", pattern, count=1)).upper()
    lone_letter = marks in ("S", "H") and not pattern.endswith((" S", " H"))
    return _MARKS.get(marks) if pattern.count("#") == 1 and not lone_letter else None


def _tidy(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.replace_all("[\u2212\u2013]", "-").str.replace_all("#", "?", literal=True)


def looks_like_number(text: str) -> bool:
    tidy = re.sub("[\u2212\u2013]", "-", unicodedata.normalize("NFKC", text)).replace("#", "?")
    return _sign_of(re.sub(_DIGITS, "#", tidy, count=1)) is not None


def is_code(text: pl.Series) -> bool:
    return bool(text.str.contains(_CODE).any())


def read_numbers(text: pl.Series) -> dict[str, Reading]:
    """The column under each decimal mark, null where a value does not fit. Whole numbers come under no mark."""
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return {"": (whole, NumberStyle())}
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count() and plain.is_finite().all():
        dotted = text.filter(text.str.contains(".", literal=True))
        if dotted.is_empty():
            return {"": (plain, NumberStyle())}
        if not dotted.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$").all() or (plain.abs() >= 1000).any():
            return {".": (plain, NumberStyle(min_decimals=_min_decimals(text, ".")))}
    tidy = _tidy(text)
    digits, patterns = tidy.str.extract(_DIGITS, 0), tidy.str.replace(_DIGITS, "#")
    common = patterns.drop_nulls().alias("pattern").value_counts().sort("count", "pattern", descending=True)
    signs = {p: sign for p in common["pattern"].head(MAX_PATTERNS) if (sign := _sign_of(p)) is not None}
    signs = _with_implied_signs(signs)
    if not signs:
        return {}
    factor = patterns.replace_strict(signs, default=None, return_dtype=pl.Float64)
    fits = {point: digits.str.contains(_grouped(point)) for point in ".,"}
    points = [point for point in fits if fits[point].sum() == max(fit.sum() for fit in fits.values())]
    return {point: _under(point, digits.set(~fits[point].fill_null(False), None), factor, signs) for point in points}


def _with_implied_signs(signs: dict[str, int]) -> dict[str, int]:
    """Where only credits are marked, as on a card statement, the unmarked amounts are debits."""
    credits = [p for p, sign in signs.items() if sign > 0 and (_CURRENCY.search(p) or "+" not in p)]
    implied = -1 if credits and -1 not in signs.values() else 1
    return {pattern: sign or implied for pattern, sign in signs.items()}


def _grouped(point: str) -> str:
    mark = "[,'\u2019 ]" if point == "." else "[.'\u2019 ]"
    whole = rf"\d*|[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"  # the last is Indian
    return rf"^(?:{whole})(?:[{point}]\d+)?(?:[eE][-+]?\d+)?$"


def _min_decimals(digits: pl.Series, point: str) -> int:
    places = (
        (digits.str.len_bytes() - digits.str.find(point, literal=True) - 1).fill_null(0).filter(digits.is_not_null())
    )
    return int(places.to_numpy().min(initial=MAX_FIXED_DECIMALS)) if not digits.str.contains("[eE]").any() else 0


def _under(point: str, fitting: pl.Series, factor: pl.Series, signs: dict[str, int]) -> Reading:
    bare = fitting.str.replace_all(rf"[^\deE+{point}-]", "").str.replace(",", ".", literal=True)
    marks = fitting.str.extract(rf"([^\deE+{point}-])").drop_nulls()
    positive = next((pattern for pattern, sign in signs.items() if sign > 0), None)
    negative = next((pattern for pattern, sign in signs.items() if sign < 0), None)
    positive = positive or re.sub(r"(?i)[-()]|\s*\b(?:DR|DB|S)$", "", negative or "#")
    style = NumberStyle(
        positive=positive,
        negative=negative or "-" + re.sub(r"(?i)\+\s*|\s*(?:CR|H)$", "", positive),
        point=point,
        thousands=marks[0] if len(marks) else "",
        min_decimals=_min_decimals(fitting, point),
        currencies=sorted({found[0] for pattern in signs if (found := _CURRENCY.search(pattern))}),
    )
    values = bare.cast(pl.Float64, strict=False) * factor + 0.0  # adding zero makes -0.00 plain zero
    return values.set(values.is_infinite().fill_null(False), None).alias(fitting.name), style


def spell_numbers(values: pl.Series, style: NumberStyle) -> pl.Series:
    """Numbers as text in `style`. No digit is lost: decimals are padded, never cut."""
    if values.dtype.is_integer() and style == NumberStyle():
        return values.cast(pl.String)
    if style == NumberStyle(min_decimals=style.min_decimals) and values.dtype == pl.Float64:
        fixed = values.cast(pl.Decimal(scale=style.min_decimals), strict=False)
        if fixed.cast(pl.Float64).equals(values):
            return fixed.cast(pl.String)
    number = pl.col("number")
    text = pl.col("text")
    parts = text.str.split_exact(".", 1).struct
    whole, fraction = parts[0], parts[1].fill_null("").str.strip_chars_end("0").str.pad_end(style.min_decimals, "0")
    if style.thousands:
        whole = whole.str.reverse().str.replace_all(r"(\d{3})\B", "${1}" + style.thousands).str.reverse()
    digits = pl.when(fraction == "").then(whole).otherwise(whole + style.point + fraction)
    digits = (
        pl.when(text.str.contains("e", literal=True))
        .then(text.str.replace(".", style.point, literal=True))
        .otherwise(digits)
    )
    (before, after), (minus_before, minus_after) = style.positive.split("#"), style.negative.split("#")
    spelled = pl.concat_str(
        pl.when(number < 0).then(pl.lit(minus_before)).otherwise(pl.lit(before)),
        "digits",
        pl.when(number < 0).then(pl.lit(minus_after)).otherwise(pl.lit(after)),
    )
    frame = pl.LazyFrame({"number": values, "text": values.cast(pl.String).str.strip_prefix("-")})
    return frame.with_columns(digits=digits).select(spelled.alias(values.name)).collect().to_series()
