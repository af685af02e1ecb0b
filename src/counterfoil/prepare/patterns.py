"""Patterns in reference text: dates near the row's own, and numbers that change from row to row."""

import polars as pl

from counterfoil.prepare import stencils
from counterfoil.prepare.rarity import FEWEST

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# Fuller spellings come first. Model files refer to these by position: only append.
DATE_SPELLINGS = (
    *((r"\d{4}-\d\d-\d\d", "%Y-%m-%d"), (r"\d{4}/\d\d/\d\d", "%Y/%m/%d")),
    *(
        (rf"\d\d[{mark}]\d\d[{mark}]\d{{{digits}}}", mark.join([*order, year]))
        for digits, year in ((4, "%Y"), (2, "%y"))
        for mark in "/.-"
        for order in (("%d", "%m"), ("%m", "%d"))
    ),
    *((r"\d{8}", "%Y%m%d"), (r"\d{6}", "%y%m%d"), (r"\d{6}", "%d%m%y"), (rf"\d\d(?i:{_MONTHS})\d\d", "%d%b%y")),
    *((r"\d\d/\d{4}", "%m/%Y"), (r"\d\d\.\d{4}", "%m.%Y"), (r"\d{4}-\d\d", "%Y-%m")),
    *((r"\d\d/\d\d", "%d/%m"), (r"\d\d/\d\d", "%m/%d"), (r"\d\d\.\d\d", "%d.%m"), (r"\d\d/\d\d", "%m/%y")),
    *((rf"\d\d(?i:{_MONTHS})", "%d%b"), (rf"\d\d (?i:{_MONTHS})", "%d %b")),
    *((rf"(?i:{_MONTHS})\pL* \d{{4}}", "%B %Y"), (rf"(?i:{_MONTHS}) \d{{4}}", "%b %Y")),
    *((rf"(?i:(?:{_MONTHS})\pL*)", "%B"), (rf"(?i:{_MONTHS})", "%b"), (r"(?:19|20)\d\d", "%Y")),
)
NEAR_DAYS = 45
MOSTLY = 0.8


def date_slot(spelling: int, capitals: bool) -> str:
    return chr(stencils.FIRST_DATE + 2 * spelling + capitals)


def lift_dates(texts: pl.Series, days: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Put a slot in place of the date in each text, where it is near the row's day. Also gives those dates."""
    rows = pl.DataFrame({"text": texts, "day": days})
    waiting = rows.filter(pl.col("text").str.contains(rf"\d\d|(?i:\b(?:{_MONTHS}))")).drop_nulls().unique()
    distinct, lifted = waiting["text"].unique(), []
    for spelling, (pattern, form) in enumerate(DATE_SPELLINGS):
        bounded = rf"\b{pattern}\b"
        candidates = distinct.filter(distinct.str.contains(bounded))
        found = waiting.filter(pl.col("text").is_in(candidates.implode()))
        if len(found) >= FEWEST and len(found := _dated(found, bounded, form, spelling)):
            lifted.append(found)
            waiting = waiting.join(found, on=["text", "day"], how="anti")
    if not lifted:
        return texts, pl.repeat(None, len(texts), dtype=pl.Date, eager=True)
    rows = rows.join(pl.concat(lifted), on=["text", "day"], how="left", maintain_order="left")
    return rows["stencil"].fill_null(texts), rows["date"]


def _dated(rows: pl.DataFrame, pattern: str, form: str, spelling: int) -> pl.DataFrame:
    days = rows["day"].unique()
    near = pl.concat([days.dt.offset_by(f"{lag}d") for lag in range(-NEAR_DAYS, NEAR_DAYS + 1)]).unique().sort()
    calendar = pl.DataFrame({"date": near, "key": near.dt.strftime(form).str.to_uppercase()})
    token, text = pl.col("text").str.extract(pattern, 0), pl.col("text")
    in_capitals = (token == token.str.to_uppercase()) & token.str.contains(r"\pL")
    slot = pl.when(in_capitals).then(pl.lit(date_slot(spelling, True))).otherwise(pl.lit(date_slot(spelling, False)))
    rows = rows.with_columns(key=token.str.to_uppercase(), stencil=text.str.replace(pattern, "\0"), slot=slot)
    rows = rows.sort("day").join_asof(
        calendar, left_on="day", right_on="date", by="key", strategy="nearest", tolerance=f"{NEAR_DAYS}d",
        check_sortedness=False,
    )  # fmt: skip
    # A number can look like a date by chance; a pattern does so nearly always.
    hit, outline = pl.col("date").is_not_null(), pl.col("stencil").str.replace_all(r"\d", "9")
    varies = pl.col("key").n_unique().over(outline) > 1 if form != "%Y" else pl.lit(True)
    patterned = (hit.mean().over(outline) >= MOSTLY) & (pl.len().over(outline) >= FEWEST) & varies
    everywhere = (hit.mean() >= MOSTLY) & (pl.col("key").n_unique() >= FEWEST)
    stencil = pl.col("stencil").str.replace("\0", pl.col("slot"), literal=True)
    return rows.filter(hit & (patterned | everywhere)).select("text", "day", "date", stencil=stencil)


def write_dates(texts: pl.Series, dates: pl.Series, slots: list[str]) -> pl.Series:
    """Fill the date slots that `lift_dates` made."""
    rows = pl.DataFrame({"text": texts, "date": dates})
    for slot in slots:
        spelling, capitals = divmod(ord(slot) - stencils.FIRST_DATE, 2)
        written = pl.col("date").dt.strftime(DATE_SPELLINGS[spelling][1])
        written = written.str.to_uppercase() if capitals else written
        rows = rows.with_columns(pl.col("text").str.replace(slot, written, literal=True))
    return rows["text"]


def lift_numbers(texts: pl.Series, units: pl.Series) -> pl.Series:
    """Put slots in place of the numbers and codes that seldom repeat, such as an invoice's, but not a shop's."""
    rows = pl.DataFrame({"text": texts, "unit": units})
    uses = rows.filter(pl.col("text").str.contains("[0-9]")).group_by("text", "unit").len("rows").with_row_index()
    piece = pl.col("piece")
    is_code = piece.str.contains("[0-9][A-Z]+[0-9]|[A-Z][0-9]+[A-Z]+[0-9]") & ~piece.str.contains("[a-z]")
    blank = pl.when(is_code).then(piece.str.replace_all(".", stencils.ROW_LETTER))
    pieces = (
        uses.with_columns(piece=pl.col("text").str.extract_all("[A-Za-z0-9]+|[^A-Za-z0-9]+"))
        .explode("piece")
        .with_columns(blank=blank.otherwise(piece.str.replace_all("[0-9]", stencils.ROW_DIGIT)))
        .with_columns(
            outline=pl.col("blank").str.join().over("index").hash(), place=pl.int_range(pl.len()).over("index")
        )
    )
    # An account that comes back to a pattern brings a new number; where none comes back, every row has its own.
    count, owners, distinct = pl.col("rows").sum(), pl.col("unit").n_unique(), piece.n_unique()
    changes = pl.struct("unit", "piece").n_unique() - owners
    fresh = pl.when(count - owners >= 2).then(changes > (count - owners) / 2).otherwise(count >= FEWEST)
    slots = (
        pieces.filter(piece != pl.col("blank")).group_by("outline", "place").agg(fresh=fresh & (distinct > count / 2))
    )
    lifted = (
        pieces.join(slots, on=["outline", "place"], how="left", maintain_order="left")
        .group_by("index")
        .agg(pl.first("text"), stencil=pl.when("fresh").then("blank").otherwise("piece").str.join())
        .unique("text")
    )
    return rows.join(lifted, on="text", how="left", maintain_order="left")["stencil"].fill_null(texts)
