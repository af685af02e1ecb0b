"""How the values of a field are written. A row reads like `## next 14 Tue;-card;CORNER SHOP; 12.5;`.

Within a field, no value's text is the start of another's, so a reader always knows where a value ends.
"""

import re
from collections import Counter

import numpy as np

from counterfoil.generators.ledger.catalog import Catalog
from counterfoil.prepare.bins import CodeBins, NumberBins
from counterfoil.prepare.book import Book
from counterfoil.prepare.rarity import roundest
from counterfoil.prepare.stencils import RESERVED
from counterfoil.prepare.table import Codes

SEPARATOR, DELIMITER = "##", ";"
MOST_LETTERS = 32  # of one cell

Words = list[list[str]]


def of_steps(count: int) -> Words:
    named = [" open", " same", " next", *(f" +{months}{DELIMITER}" for months in range(1, count - 2))]
    return [[SEPARATOR + name] for name in named]


def of_days() -> Words:
    return [[f" {day:02}"] for day in range(1, 32)]


def of_weekdays() -> Words:
    return [[f" {name}{DELIMITER}"] for name in ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")]


def of_levels(count: int) -> Words:
    return [[f" {level:02}"] for level in range(count)]


def of_sizes(bins: NumberBins, decimals: int) -> Words:
    """The roundest amount in each bin."""
    step = bins.grid.step
    units = [roundest(low * step, high * step) for low, high in zip(bins.low, bins.high, strict=True)]
    return _cells([" " + np.format_float_positional(unit / 10**decimals, decimals, trim="-") for unit in units])


def of_times(bins: NumberBins) -> Words:
    return _cells([" {}:{:02}".format(*divmod(int(seconds) // 60, 60)) for seconds in bins.grid.values(bins.low)])


def of_codes(book: Book, name: str) -> Words:
    field = book.rows.fields[name]
    assert isinstance(field, Codes)
    return _cells([_text(book, name, code) for code in range(field.size)])


def of_entries(book: Book, catalog: Catalog, bins: CodeBins) -> Words:
    """The direction and kind, then the party. A bin of several rare parties is written as one."""
    examples, several = bins.order[bins.starts[:-1]], np.diff(bins.starts) > 1
    groups, first, group = np.unique(catalog.group[examples], return_index=True, return_inverse=True)
    kinds = _cells(
        [
            "0+-"[catalog.sign[entry]]
            + DELIMITER.join(_text(book, name, catalog.columns[name][entry]) for name in book.kinds)
            for entry in examples[first]
        ]
    )
    if not book.party and len(groups) == len(bins):
        return [kinds[one] for one in group]
    names = [
        _text(book, book.party, catalog.columns[book.party][entry]) if book.party and not shared else "other"
        for entry, shared in zip(examples, several, strict=True)
    ]
    return [kinds[one] + party for one, party in zip(group, _cells(names, group.tolist()), strict=True)]


def _text(book: Book, name: str, code: int) -> str:
    """A vocabulary holds public values and invented ones. A star stands for what is only filled in later."""
    text = (book.vocabularies[name].entries[code] or "") if name in book.vocabularies else str(code)
    return " ".join(re.sub(f"{RESERVED}+", "*", text).replace(DELIMITER, ",").split())[:MOST_LETTERS]


def _cells(texts: list[str], sections: list[int] | None = None) -> Words:
    """Delimited, and numbered where two of a section would read the same."""
    seen: Counter[tuple[int, str]] = Counter()
    cells = []
    for section, text in zip(sections or [0] * len(texts), texts, strict=True):
        while number := seen[key := (section, text.casefold())]:
            seen[key] += 1
            text = f"{text} {number + 1}"
        seen[key] += 1
        cells.append([text + DELIMITER])
    return cells
