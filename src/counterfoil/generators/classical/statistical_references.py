"""References put together from a category's own words."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.prepare import stencils
from counterfoil.prepare.vocabulary import FEWEST_SLOTS, Vocabulary


def recombined(vocabulary: Vocabulary, code: Array, category: Array, rng: np.random.Generator) -> dict[int, str]:
    """New stencils for the references that only one account used. `code` and `category` list what goes together.

    The number of words is normal, with the mean and deviation of the category's references. One word is always made
    up, or common words could fall together as somebody's real reference.
    """
    made: dict[int, str] = {}
    if vocabulary.dtype != "text" or vocabulary.identifiers:
        return made
    for one in np.unique(category[vocabulary.personal[code]]):
        codes = np.unique(code[category == one])
        texts = [(vocabulary.entries[known] or "").split() for known in codes]
        lengths, words = [len(text) for text in texts if text], [word for text in texts for word in text]
        replaced = codes[vocabulary.personal[codes]].tolist()
        counts = np.rint(rng.normal(np.mean(lengths), np.std(lengths), len(replaced))).clip(1).astype(int)
        for known, count in zip(replaced, counts, strict=True):
            chosen = [words[place] for place in rng.integers(len(words), size=count)]
            new = rng.integers(count)
            made[known] = " ".join(_made_up(word) if place == new else word for place, word in enumerate(chosen))
    return made


def _made_up(word: str) -> str:
    """A stencil in the word's case, long enough to differ from account to account."""
    letters = word.translate({ord(stencils.BIG_CONSONANT): "A", ord(stencils.BIG_VOWEL): "A"})
    letters = letters.translate({ord(stencils.CONSONANT): "a", ord(stencils.VOWEL): "a"})
    shape = "A" if letters == letters.upper() else "Aa" if letters[0].isupper() else "a"
    return stencils.blanked(shape.ljust(max(len(word), FEWEST_SLOTS), shape[-1]))
