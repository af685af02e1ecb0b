"""Dates as people write them: `31/12/2024`, `12-Dec-24`, `3. März 2024`, `930101`, with or without a time."""

import re

import polars as pl

from counterfoil.files.layout import DateStyle
from counterfoil.schema.sample import known_values, spread
from counterfoil.schema.words import plain

MAX_SHAPES = 200
EXAMPLES = 2_000
EPOCH_RANGES = {"s": (10**8, 5 * 10**9), "ms": (10**11, 5 * 10**12)}  # 1973 to 2128
SERIAL_OF_1970 = 25_569
SERIAL_RANGE = (10_000, 73_000)  # 1927 to 2099
SECONDS_A_DAY = 86_400

# Tried where offsets change with the season, or are not whole hours.
ZONES = [
    *(f"Europe/{city}" for city in ("London", "Berlin", "Helsinki")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles")),
    *("Asia/Kolkata", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
]

_MONTHS = [
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "januari februari maart april mei juni juli augustus september oktober november december",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari mars april maj juni juli augusti september oktober november december",
    "januar februar marts april maj juni juli august september oktober november december",
    "januar februar mars april mai juni juli august september oktober november desember",
    "stycznia lutego marca kwietnia maja czerwca lipca sierpnia września października listopada grudnia",
]
_ENGLISH = _MONTHS[0].split()
_MONTH_OF = {
    plain(name)[:length]: month
    for language in _MONTHS
    for month, name in enumerate(language.split())
    for length in (3, 4, None)
    if name[:length] != "jui"
} | {"janner": 0, "mrz": 2, "mrt": 2}

_WORD = r"[^\W\d_]{3,12}"
_WEEKDAY = r"^(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*|Mo|Di|Mi|Do|Fr|Sa|So)\.?,? +"
_ORDINAL = r"(\d)(?:st|nd|rd|th|er|º)\b"
_TWO_NUMBERS, _DECIMAL = re.compile(r"\d\D+\d"), re.compile(r"-?\d+[.,]\d+")
_BETWEEN = r"[-/.]? ?|\.?, ?|'| del? |[年月]"
CLOCK = (
    r"(?P<hour>[0-9]{1,2})(?P<colon>[:.h]?)[0-9]{2}(?P<second>[:.]?[0-9]{2}(?P<fraction>[.,][0-9]{1,9})?)?"
    r"(?P<half> ?[AaPp][Mm])?(?P<zone> ?Z| ?(?:UTC|GMT)?[-+][0-9]{2}(?::?[0-9]{2})?| [A-Z]{3,4}| Uhr)?"
)
_DATE = re.compile(
    rf"(?P<a>[0-9]{{4}}|[0-9]{{1,2}}|{_WORD})(?P<ab>{_BETWEEN})(?P<b>[0-9]{{1,2}}|{_WORD})(?P<bc>{_BETWEEN})"
    rf"(?P<c>[0-9]{{4}}|[0-9]{{1,2}})(?P<end>\.|日| r\.)?(?:(?P<gap>[T:-]|,? +(?:- |at |um |à )?){CLOCK})?"
)

Parsed = tuple[pl.Series, DateStyle]


def looks_like_date(text: str) -> bool:
    if not _TWO_NUMBERS.search(text) or _DECIMAL.fullmatch(text):  # most cells, at little cost
        return False
    return _match(re.sub(_ORDINAL, r"\1", re.sub(_WEEKDAY, "", text))) is not None


def _match(text: str) -> re.Match[str] | None:
    if (found := _DATE.fullmatch(text)) is None:
        return None
    a, b, c = found.group("a", "b", "c")
    if not (a + b).isdigit():
        named = [part for part in (a, b) if not part.isdigit()]
        apart = a.isdigit() or found["bc"]  # May 2024 is not the 20th of May
        return found if len(named) == 1 and plain(named[0]) in _MONTH_OF and apart and len(a + c) > 2 else None
    if not (found["ab"] and found["bc"]):
        return found if found["hour"] and len(a) == 4 and len(a + found["ab"] + b + found["bc"] + c) == 8 else None
    one_mark = found["ab"].strip() == found["bc"].strip() != "," or found["bc"] in ("'", "月")
    return found if one_mark and (len(c) < 4 if len(a) == 4 else len(c) > 1) else None


def read_dates(text: pl.Series, *, thoroughly: bool = False) -> dict[str, Parsed]:
    """The column under each order of day, month and year that it could have; null where a value does not fit.

    The spellings are taken from some of the values, or `thoroughly` from all.
    """
    examples = text.drop_nulls().unique(maintain_order=True) if thoroughly else known_values(text, EXAMPLES)
    weekday = next(iter(examples.str.extract(_WEEKDAY, 0).drop_nulls()), "")
    for extra, kept in ((_WEEKDAY, ""), (_ORDINAL, "$1")):
        if examples.str.contains(extra).any():
            text, examples = (values.str.replace(extra, kept) for values in (text, examples))
    english, months = _month_names(examples)
    if english:
        text, examples = (values.str.replace_many(english, leftmost=True) for values in (text, examples))
    shape = (
        pl.col("text")
        .str.replace_all(r"[1-9]", "9")
        .str.replace_all(r"\B0", "9")
        .str.replace_all(r"[A-Z][a-z]{2}", "a")
    )
    shapes = examples.to_frame("text").group_by(shape=shape, maintain_order=True).agg(pl.first("text"), pl.len())
    common = shapes.sort("len", descending=True, maintain_order=True)["text"].head(MAX_SHAPES)
    found = [match for example in common if (match := _match(example))]
    orders = _orders(found[0], examples) if found else []
    patterns = {order: list(dict.fromkeys(_pattern(match, order) for match in found)) for order in orders}
    misses = {order: _parse(examples, patterns[order]).null_count() for order in orders}
    likely = [order for order in orders if misses[order] == min(misses.values())]
    if len(likely) > 1 and "." in found[0]["ab"] and "dmy" in likely:
        likely = ["dmy"]  # with dots, every country's custom is the day first
    start = re.sub(r"^\w+", lambda day: {2: "\0", 3: "%a"}.get(len(day[0]), "%A"), weekday).partition("\0")[0]
    return {
        order: (
            _in_local_zone(_parse(text, patterns[order]), text),
            DateStyle(pattern=start + _as_written(patterns[order][0], found), months=months),
        )
        for order in likely
    }


def read_compact_dates(digits: pl.Series) -> dict[str, Parsed]:
    """The same for dates without separators: six or eight digits, less a leading zero."""
    width = 8 if (digits.str.len_bytes() > 6).any() else 6
    text, year = digits.str.zfill(width), "%Y" if width == 8 else "%y"
    patterns = {"ymd": f"{year}%m%d", "dmy": f"%d%m{year}", "mdy": f"%m%d{year}"}
    readings, distinct = {}, text.drop_nulls().unique()
    for order, pattern in patterns.items():
        if distinct.str.to_date(pattern, strict=False).dt.year().is_between(1900, 2100).fill_null(False).all():
            readings[order] = text.str.to_date(pattern), DateStyle(pattern=pattern)
    if "ymd" in readings and distinct.str.head(2).n_unique() <= distinct.str.tail(2).n_unique():
        return {"": readings["ymd"]}  # years change less than days do
    return readings


def read_long_numbers(numbers: pl.Series) -> dict[str, Parsed]:
    """A count since 1970, or 20240313140500."""
    for unit, (low, high) in EPOCH_RANGES.items():
        if numbers.is_between(low, high).all():
            return {"": ((numbers * _microseconds(unit)).cast(pl.Datetime("us")), DateStyle(pattern=unit))}
    if not numbers.is_between(19 * 10**12, 21 * 10**12).all():
        return {}
    times = numbers.cast(pl.String).str.to_datetime(pattern := "%Y%m%d%H%M%S", time_unit="us", strict=False)
    return {"": (times, DateStyle(pattern=pattern))} if times.count() == numbers.count() else {}


def read_serial(numbers: pl.Series) -> dict[str, Parsed]:
    """A spreadsheet's count of days, in which a fraction is the time."""
    if not numbers.is_between(*SERIAL_RANGE).all():
        return {}
    seconds = ((numbers - SERIAL_OF_1970) * SECONDS_A_DAY).round().cast(pl.Int64)
    return {"": ((seconds * _microseconds("s")).cast(pl.Datetime("us")), DateStyle(pattern="serial"))}


def _microseconds(unit: str) -> int:
    return 10**6 if unit == "s" else 10**3


def _month_names(text: pl.Series) -> tuple[dict[str, str], list[str]]:
    """Each month name as strptime knows it, and the twelve names to write back."""
    seen = [word for word in text.str.extract(f"({_WORD})").drop_nulls().unique().sort() if plain(word) in _MONTH_OF]
    if not seen:
        return {}, []
    short = max(map(len, seen)) == 3 or any(plain(word) not in plain(" ".join(_MONTHS)).split() for word in seen)
    language = max(_MONTHS, key=lambda names: sum(f" {plain(word)}" in f" {plain(names)}" for word in seen)).split()
    names = [name[: 4 if name.startswith("jui") else 3] if short else name for name in language]
    names = [name.upper() if seen[0].isupper() else name.title() if seen[0].istitle() else name for name in names]
    spelled = {_MONTH_OF[plain(word)]: word for word in seen if len(word) != 3 or plain(word) in ("mrz", "mrt")}
    english = {word: _ENGLISH[_MONTH_OF[plain(word)]][:3].title() for word in sorted(seen, key=len, reverse=True)}
    return english, [spelled.get(month, name) for month, name in enumerate(names)]


def _orders(example: re.Match[str], text: pl.Series) -> list[str]:
    """The orders worth trying. The empty one means that the spelling itself settles it."""
    if len(example["a"]) == 4 or not (example["a"] + example["b"]).isdigit():
        return [""]
    first, last = text.str.extract(r"^(\d+)"), text.str.extract(r"^\d+\D+\d+\D+(\d+)")
    # Years change less than days do.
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
        for letter, part in zip(
            order or ("dmy" if "." in found["ab"] else "ymd"), found.group("a", "b", "c"), strict=True
        )
    ]
    pattern = codes[0] + found["ab"] + codes[1] + found["bc"] + codes[2] + (found["end"] or "")
    return pattern + found["gap"] + clock_pattern(found) if found["hour"] else pattern


def clock_pattern(found: re.Match[str]) -> str:
    """The pattern that parses a time of day like the one that `CLOCK` found."""
    pattern = ("%I" if found["half"] else "%H") + found["colon"] + "%M"
    if second := found["second"]:
        pattern += ("" if second[0].isdigit() else second[0]) + "%S"
    if fraction := found["fraction"]:
        # Polars is several times faster with a fixed number of places.
        pattern += f"{fraction[0]}%{len(fraction) - 1}f" if len(fraction) in (4, 7, 10) else "%.f"
    return pattern + re.sub(r"\w+", "%p", found["half"] or "") + re.sub(r"[-+].*|Z$", "%#z", found["zone"] or "")


def _parse(text: pl.Series, patterns: list[str]) -> pl.Series:
    """Each pattern is tried on what those before it have left."""
    zoned = any("%#z" in pattern for pattern in patterns)
    timed = any("%M" in pattern for pattern in patterns)

    def attempt(cells: pl.Series, pattern: str) -> pl.Series:
        if timed:
            values = cells.str.to_datetime(pattern, time_unit="us", strict=False, cache="%S" not in pattern)
            values = values.dt.replace_time_zone("UTC") if zoned and "%#z" not in pattern else values
        else:
            values = cells.str.to_date(pattern, strict=False)
        # %Y takes the 24 of a two-digit year for the year 24.
        too_early = values.count() and values.gather([values.arg_min() or 0]).dt.year()[0] < 1000
        return pl.select(pl.when(values.dt.year() >= 1000).then(values)).to_series() if too_early else values

    parsed = attempt(text, patterns[0])
    for pattern in patterns[1:]:
        if parsed.count() < text.count():
            parsed = parsed.fill_null(attempt(text.set(parsed.is_not_null(), None), pattern))
    return parsed.alias(text.name)


def _in_local_zone(times: pl.Series, text: pl.Series) -> pl.Series:
    """Times in a zone that gives each the offset it was written with, if there is one."""
    if getattr(times.dtype, "time_zone", None) is None:
        return times
    times_seen, text_seen = spread(times, EXAMPLES), spread(text, EXAMPLES)
    offsets = text_seen.str.extract(r"([-+]\d\d(?::?\d\d)?|Z)$").filter(times_seen.is_not_null())
    offsets = offsets.str.replace("Z", "+00").str.replace(":", "").str.pad_end(5, "0")
    if offsets.has_nulls() or (offsets == "+0000").all():
        return times
    hours = int(offsets[0][:3])
    for zone in [f"Etc/GMT{-hours:+d}"] * (0 < abs(hours) <= 12) + ZONES:  # the first counts westwards
        if (times_seen.drop_nulls().dt.convert_time_zone(zone).dt.to_string("%z") == offsets).all():
            return times.dt.convert_time_zone(zone)
    return times


def _as_written(pattern: str, examples: list[re.Match[str]]) -> str:
    """A parsing pattern, narrowed to the padding and zone of the examples."""
    unpadded = [any(len(example[place]) == 1 for example in examples) for place in "abc"]
    for code, place, is_unpadded in zip(re.findall("%[dmbYy]", pattern), "abc", unpadded, strict=True):
        # Months from October on do not show their padding; it is then like that of the days.
        is_padded = any(example[place].startswith("0") for example in examples)
        if code in ("%d", "%m") and (is_unpadded or (any(unpadded) and not is_padded)):
            pattern = pattern.replace(code, code.replace("%", "%-"))
    return clock_as_written(pattern, examples)


def clock_as_written(pattern: str, examples: list[re.Match[str]]) -> str:
    if any(len(example["hour"] or "") == 1 for example in examples):
        pattern = pattern.replace("%H", "%-H").replace("%I", "%-I")
    zone, half = examples[0]["zone"] or "", examples[0]["half"] or ""
    is_always_z = {example["zone"] for example in examples} <= {"Z", " Z", None}
    offset = "Z" if is_always_z else "%z" if zone[-4:].isdigit() else "%:z"
    return pattern.replace("%#z", offset).replace("%p", "%P" if half.islower() else "%p")


def as_iso(values: pl.Series) -> pl.Series:
    """Dates, times or durations as text, with a fraction of a second only where there is one."""
    if isinstance(values.dtype, pl.Datetime):
        return values.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if values.dtype.time_zone else ""))
    return values.dt.to_string("%H:%M:%S%.f" if values.dtype == pl.Time else "iso")


def spell_dates(values: pl.Series, style: DateStyle) -> pl.Series:
    if style.pattern == "serial":
        days = (values.dt.epoch("s") / SECONDS_A_DAY + SERIAL_OF_1970).round(6)
        return days.cast(pl.String).str.strip_suffix(".0")
    if style.pattern in EPOCH_RANGES:
        return (values.dt.epoch("us") // _microseconds(style.pattern)).cast(pl.String)
    if values.dtype == pl.Date and re.search(r"%-?[HI]", style.pattern):
        values = values.cast(pl.Datetime("us"))
    if re.search("%:?z", style.pattern) and getattr(values.dtype, "time_zone", None) is None:
        values = values.dt.replace_time_zone("UTC")
    text = values.dt.to_string(style.pattern)
    return text.str.replace_many([name[:3].title() for name in _ENGLISH], style.months) if style.months else text
