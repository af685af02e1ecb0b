"""Invented stand-ins for private texts: the same shape, with only the words that many units use left in."""

import re
import unicodedata
from itertools import pairwise

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.prepare import stencils
from counterfoil.prepare.rarity import FEWEST

# Python's \w leaves out the accents and vowel signs that many scripts spell words with.
_MARKS = "".join(sign for sign in map(chr, range(0x10000)) if unicodedata.category(sign)[0] == "M")
_WORD = rf"(?:[^\W\d_]|[{_MARKS}])+"
_WORD_OR_NUMBER = re.compile(rf"({_WORD}|\d+)")
TRIES_AT_EACH_LENGTH = 8


def stencils_for(private: list[str], uses: pl.DataFrame) -> list[str]:
    """A stencil for each private text. `uses` has every distinct `text` and `unit` of the column."""
    words = uses.select("unit", word=pl.col("text").str.to_lowercase().str.extract_all(_WORD)).with_row_index()
    words = words.explode("word").with_columns(pair=pl.col("word") + " " + pl.col("word").shift(-1).over("index"))
    reach: dict[str, int] = {}
    for key in ("word", "pair"):
        public = words.drop_nulls(key).group_by(key).agg(pl.col("unit").n_unique()).filter(pl.col("unit") >= FEWEST)
        reach |= dict(public.iter_rows())
    return [_stencil(text, reach) for text in private]


def _stencil(text: str, reach: dict[str, int]) -> str:
    pieces = _WORD_OR_NUMBER.split(text)
    places = range(1, len(pieces), 2)
    use = {place: reach.get(pieces[place].lower(), 0) for place in places}
    hidden = {place for place in places if not use[place]}
    # A common first name beside a common surname is still somebody's name.
    for before, after in pairwise(place for place in places if not pieces[place].isdigit()):
        if not {before, after} & hidden and f"{pieces[before]} {pieces[after]}".lower() not in reach:
            hidden.add(min(before, after, key=use.__getitem__))
    if not places:
        return stencils.blanked("x" * max(len(text), 1))
    for place in hidden or [min(places, key=use.__getitem__)]:
        pieces[place] = stencils.blanked(pieces[place])
    return "".join(pieces)


def invent(patterns: list[str], real: list[str], rng: np.random.Generator) -> list[str]:
    """Fill stencils with names that differ from each other and from every real text, however it is punctuated."""
    taken, names = {_bare(text) for text in real}, list(patterns)
    patterns, waiting, tries = list(patterns), list(range(len(patterns))), 0
    while waiting:
        tries += 1
        keys: Array = rng.integers(2**62, size=len(waiting))
        clashing = []
        for index, name in zip(waiting, stencils.fill([patterns[index] for index in waiting], keys), strict=True):
            if (bare := _bare(name)) in taken:
                clashing.append(index)
                if tries % TRIES_AT_EACH_LENGTH == 0:  # the short names are used up
                    patterns[index] = re.sub(f"({stencils.OWN_SLOTS})", r"\1\1", patterns[index], count=1)
            else:
                taken.add(bare)
                names[index] = name
        waiting = clashing
    return names


def _bare(text: str) -> str:
    return re.sub(r"[^\w\ue000-\ue1ff]", "", text).casefold()
