"""Dates as people write them: `31/12/2024`, `12-Dec-24`, `3. März 2024`, `930101`, with or without a time."""

import re

import polars as pl

from counterfoil.files.layout import DateStyle

MAX_PATTERNS = 24
EXAMPLES = 2_000
EPOCH_RANGES = {"s": (10**8, 5 * 10**9), "ms": (10**11, 5 * 10**12)}  # 1973 to 2128
SERIAL_OF_1970 = 25_569
SERIAL_RANGE = (10_000, 73_000)  # 1927 to 2099

_MONTHS = [
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "januari februari maart april mei juni juli augustus september oktober november december",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
]
_ENGLISH = _MONTHS[0].split()
_MONTH_OF = {
    name[:length]: month
    for language in _MONTHS
    for month, name in enumerate(language.split())
    for length in (3, 4, None)
    if name[:length] != "jui"
} | {"mrz": 2, "mrt": 2}

_WORD = r"[^\W\d_]{3,10}"
_DATE = re.compile(
    rf"(?P<a>\d{{1,4}}|{_WORD})(?P<ab>[-/. ]{{1,2}})(?P<b>\d\d?|{_WORD})(?P<bc>[-/., ]{{1,2}})(?P<c>\d{{4}}|\d\d?)"
    r"(?:(?P<gap>T|,? +)(?P<hour>\d\d?):\d\d(?P<second>:\d\d(?P<fraction>\.\d{1,9})?)?"
    r"(?P<half> ?[AaPp][Mm])?(?P<zone>Z| UTC| ?[-+]\d\d(?::?\d\d)?)?)?"
)

Reading = tuple[pl.Series, DateStyle]


def looks_like_date(text: str) -> bool:
    found = _DATE.fullmatch(text)
    return found is not None and all(part.isdigit() or part.lower() in _MONTH_OF for part in found.group("a", "b"))


def read_dates(text: pl.Series) -> dict[str, Reading]:
    """The column under each order of day, month and year that it could have; null where a value does not fit."""
    known = text.drop_nulls()
    readings = _read_like(text, known.gather_every(len(known) // EXAMPLES + 1))
    best = min((values for values, _ in readings.values()), key=pl.Series.null_count, default=text)
    missed = text.filter(best.is_null()).drop_nulls()
    # A spelling may be too rare to be among the examples.
    return _read_like(text, known) if len(missed) and len(known) >= EXAMPLES else readings


def _read_like(text: pl.Series, examples: pl.Series) -> dict[str, Reading]:
    english, months = _month_names(examples)
    if english:
        text, examples = (values.str.replace_many(english, leftmost=True) for values in (text, examples))
    shape = pl.col("text").str.replace_all(r"\d", "9").str.replace_all(r"\pL{3}", "a")
    shapes = examples.to_frame("text").group_by(shape=shape, maintain_order=True).agg(pl.first("text"), pl.len())
    common = shapes.sort("len", descending=True, maintain_order=True)["text"].head(MAX_PATTERNS)
    found = [match for example in common if (match := _DATE.fullmatch(example))]
    readings = {}
    for order in _orders(found[0], examples) if found else []:
        patterns = list(dict.fromkeys(_pattern(match, order) for match in found))
        style = DateStyle(pattern=_as_written(patterns[0], found), months=months)
        readings[order] = _parse(text, patterns).alias(text.name), style
    return readings


def read_compact_dates(digits: pl.Series) -> dict[str, Reading]:
    """The same for dates without separators: six or eight digits, less a leading zero."""
    width = 8 if (digits.str.len_bytes() > 6).any() else 6
    text, year = digits.str.zfill(width), "%Y" if width == 8 else "%y"
    patterns = {"ymd": f"{year}%m%d", "dmy": f"%d%m{year}", "mdy": f"%m%d{year}"}
    readings = {}
    for order, pattern in patterns.items():
        dates = text.str.to_date(pattern, strict=False)
        if dates.null_count() == text.null_count() and dates.dt.year().is_between(1900, 2100).all():
            readings[order] = dates, DateStyle(pattern=pattern)
    if "ymd" in readings and text.str.head(2).n_unique() <= text.str.tail(2).n_unique():
        return {"": readings["ymd"]}  # years change less than days do
    return readings


def read_epoch(numbers: pl.Series) -> dict[str, Reading]:
    for unit, (low, high) in EPOCH_RANGES.items():
        if numbers.is_between(low, high).all():
            return {"": ((numbers * _microseconds(unit)).cast(pl.Datetime("us")), DateStyle(pattern=unit))}
    return {}


def read_serial(numbers: pl.Series) -> dict[str, Reading]:
    """A spreadsheet's count of days."""
    days = (numbers - SERIAL_OF_1970).cast(pl.Date, strict=False)
    return {"": (days, DateStyle(pattern="serial"))} if numbers.is_between(*SERIAL_RANGE).all() else {}


def _microseconds(unit: str) -> int:
    return 10**6 if unit == "s" else 10**3


def _month_names(text: pl.Series) -> tuple[dict[str, str], list[str]]:
    """Each month name as strptime knows it, and the twelve names to write back."""
    seen = [word for word in text.str.extract(f"({_WORD})").drop_nulls().unique().sort() if word.lower() in _MONTH_OF]
    if not seen:
        return {}, []
    short = any(word.lower() not in " ".join(_MONTHS).split() for word in seen)
    language = max(_MONTHS, key=lambda names: sum(f" {word.lower()}" in f" {names}" for word in seen)).split()
    names = [name[: 4 if name.startswith("jui") else 3] if short else name for name in language]
    names = [name.upper() if seen[0].isupper() else name.title() if seen[0].istitle() else name for name in names]
    english = {word: _ENGLISH[_MONTH_OF[word.lower()]][:3] for word in sorted(seen, key=len, reverse=True)}
    return english, names


def _orders(example: re.Match[str], text: pl.Series) -> list[str]:
    """The orders worth trying. The empty one means that the spelling itself settles it."""
    if len(example["a"]) == 4 or not (example["a"] + example["b"]).isdigit():
        return [""]
    if "." in example["ab"]:
        return ["dmy"]  # no country writes the month first with dots
    first, last = text.str.extract(r"^(\d+)"), text.str.extract(r"^\d+\D+\d+\D+(\d+)")
    year_first = len(example["a"]) == len(example["c"]) == 2 and first.n_unique() < last.n_unique()
    return ["dmy", "mdy", "ymd"] if year_first else ["dmy", "mdy"]


def _pattern(found: re.Match[str], order: str) -> str:
    if not found["a"].isdigit():
        order = "mdy"
    elif len(found["a"]) == 4:
        order = "ymd"
    elif not found["b"].isdigit():
        order = "dmy"
    codes = [
        {"d": "%d", "m": "%m" if part.isdigit() else "%b", "y": "%Y" if len(part) == 4 else "%y"}[letter]
        for letter, part in zip(order or "ymd", found.group("a", "b", "c"), strict=True)
    ]
    pattern = codes[0] + found["ab"] + codes[1] + found["bc"] + codes[2]
    if found["hour"]:
        pattern += found["gap"] + ("%I:%M" if found["half"] else "%H:%M") + (":%S%.f" if found["second"] else "")
        pattern += re.sub(r"\w+", "%p", found["half"] or "") + re.sub(r"[-+].*|Z", "%#z", found["zone"] or "")
    return pattern


def _parse(text: pl.Series, patterns: list[str]) -> pl.Series:
    # %Y would take the 24 of a two-digit year for the year 24, so %y goes first.
    ordered = sorted(patterns, key=lambda pattern: "%Y" in pattern)
    tries = [text.str.to_datetime(pattern, time_unit="us", strict=False) for pattern in ordered]
    zoned = any("%#z" in pattern for pattern in patterns)
    parsed = pl.select(pl.coalesce(t.dt.replace_time_zone("UTC" if zoned else None) for t in tries)).to_series()
    parsed = pl.select(pl.when(parsed.dt.year() >= 1000).then(parsed)).to_series()
    offsets = text.str.extract(r":\d\d.*([-+]\d\d(?::?\d\d)?)$").unique().to_list() if zoned else []
    if len(offsets) == 1 and offsets[0] and not offsets[0][3:].strip(":0") and int(offsets[0][:3]):
        return parsed.dt.convert_time_zone(f"Etc/GMT{-int(offsets[0][:3]):+d}")  # these zones count westwards
    return parsed


def _as_written(pattern: str, examples: list[re.Match[str]]) -> str:
    """A parsing pattern, narrowed to the padding, fractions and zone of the examples."""
    first = examples[0]
    if any(len(part) == 1 for example in examples for part in example.group("a", "b", "c")):
        pattern = pattern.replace("%d", "%-d").replace("%m", "%-m")
    if any(len(example["hour"] or "") == 1 for example in examples):
        pattern = pattern.replace("%H", "%-H").replace("%I", "%-I")
    places = len(first["fraction"] or ".") - 1
    pattern = pattern.replace("%.f", f"%.{places}f") if places in (3, 6, 9) else pattern
    zone = first["zone"] or ""
    return pattern.replace("%#z", "Z" if zone == "Z" else "%:z" if ":" in zone else "%z")


def spell_dates(values: pl.Series, style: DateStyle) -> pl.Series:
    if style.pattern == "serial":
        return (values.dt.epoch("d") + SERIAL_OF_1970).cast(pl.String)
    if style.pattern in EPOCH_RANGES:
        return (values.dt.epoch("us") // _microseconds(style.pattern)).cast(pl.String)
    if values.dtype == pl.Date:
        values = values.cast(pl.Datetime("us"))
    if "z" in style.pattern and getattr(values.dtype, "time_zone", None) is None:
        values = values.dt.replace_time_zone("UTC")
    text = values.dt.to_string(style.pattern)
    return text.str.replace_many([name[:3].title() for name in _ENGLISH], style.months) if style.months else text
