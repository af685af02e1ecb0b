"""All that a transaction can be: a direction, its kind columns, a party, and the columns that the party fixes."""

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.generators.columns.association import LEVELS, behaviour_order
from counterfoil.prepare.bins import CodeBins
from counterfoil.prepare.book import Book
from counterfoil.prepare.rarity import FEWEST, reach
from counterfoil.prepare.table import Codes
from counterfoil.store.record import Record, Stored
from counterfoil.trees.boosting import Training
from counterfoil.trees.conditional import Conditional, Given

# A party fixes a column if it leaves at most this share of the doubt about it.
DOUBT_LEFT = 0.2
SIZE_LEVELS = 12
MOST_NAMED = 200
GROUP, IDENTITY, POPULARITY, TYPICAL, LOYALTY, TRAITS = range(6)


def codes_of(columns: list[Array]) -> tuple[Array, Array]:
    """A code for each distinct combination, in sorted order, and the first row that has it."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        _, first, codes = np.unique(
            codes * (np.ptp(column) + 1) + column - column.min(), return_index=True, return_inverse=True
        )
    return codes, first


class Catalog(Record):
    """Entries fall into groups: a kind of transaction, or several rare kinds of one direction."""

    columns: dict[str, Stored]
    sign: Stored
    traits: Stored  # uint8 (traits, entries)
    typical: Stored  # a coarse size of its amounts
    sections: Stored  # of each group, ascending: its direction and broadest kind

    @classmethod
    def fit(cls, book: Book) -> tuple["Catalog", Array]:
        """The catalog and each row's entry."""
        rows, account, sign, size = book.rows, book.account, np.sign(book.amount), np.log1p(np.abs(book.amount))
        kind, first = codes_of([sign, *(rows.columns[name] for name in book.kinds)])
        level = np.quantile(size, np.arange(1, SIZE_LEVELS) / SIZE_LEVELS).searchsorted(size)
        order = behaviour_order(kind, len(first), [level, np.roll(kind, 1) % LEVELS])
        # Kinds that agree in the broadest column, such as the channel, stand together.
        broadest = sorted((rows.columns[name][first] for name in book.kinds), key=np.max)[: len(book.kinds) > 1]
        section = codes_of([sign[first], *broadest])[0]
        order = order[np.argsort(section[order], kind="stable")]
        kinds = CodeBins.fit(kind, account, order, sections=section, most=MOST_NAMED // 2)
        group = kinds.index(kind)

        names = [*book.kinds, *([book.party, *_fixed_by(book, book.party)] if book.party else [])]
        entry, first = codes_of([kind, *(rows.columns[name] for name in names)])
        count, users = np.bincount(entry), reach(entry, account, len(first))
        public = users >= FEWEST
        # For a private entry, only the twelfth of all sizes that it falls in is kept.
        own_level = np.rint(np.bincount(entry, level) / count).astype(int)
        coarse = np.quantile(size, (np.arange(SIZE_LEVELS) + 0.5) / SIZE_LEVELS)[own_level]
        typical = np.round(np.where(public, np.bincount(entry, size) / count, coarse), 1)
        named = public & (np.argsort(np.argsort(-count * public, kind="stable")) < MOST_NAMED)
        identity = MOST_NAMED + own_level + SIZE_LEVELS * (sign[first] > 0)
        identity[named] = np.argsort(np.lexsort((typical[named], group[first][named])))
        traits = [group[first], identity, 2 * np.log2(users), 10 * typical, public * (1 + 4 * np.log2(count / users))]
        columns = {name: rows.columns[name][first] for name in names}
        traits = np.clip(traits, 0, 255).astype(np.uint8)
        return cls(
            columns=columns,
            sign=sign[first],
            traits=traits,
            typical=np.expm1(typical),
            sections=section[kinds.order[kinds.starts[:-1]]],
        ), entry

    @property
    def groups(self) -> int:
        return len(self.sections)

    @property
    def group(self) -> Array:
        return self.traits[GROUP].astype(np.int64)


def _fixed_by(book: Book, party: str) -> list[str]:
    fixed = []
    for name, field in book.rows.fields.items():
        if isinstance(field, Codes) and name not in (party, book.rows.label, *book.kinds):
            pairs = pl.DataFrame({"party": book.rows.columns[party], "value": book.rows.columns[name]})
            pairs = pairs.filter(pl.len().over("party") > 1)
            counts = pairs.group_by("party", "value").len()
            agreeing = counts.group_by("party").agg(pl.max("len") - 1)["len"].sum()
            repeats = len(pairs) - pairs["party"].n_unique()
            by_chance = np.bincount(book.rows.columns[name]).max() / len(book.rows)
            if repeats and 1 - agreeing / repeats <= DOUBT_LEFT * (1 - by_chance):
                fixed.append(name)
    return fixed


class Picker(Record):
    """Chooses an entry for an account that has not used it, from a given section of the catalog."""

    entries: Stored
    bins: CodeBins
    section_of_bin: Stored
    model: Conditional

    @classmethod
    def fit(
        cls, catalog: Catalog, sections: Array, chosen: Array, account: Array, features: Array, training: Training
    ) -> "Picker":
        """`sections` has each entry's section."""
        entries, codes = np.unique(chosen, return_inverse=True)
        traits, section = catalog.traits[:, entries], sections[entries]
        bins = CodeBins.fit(codes, account, np.lexsort((traits[TYPICAL], traits[POPULARITY] // 3, section)), section)
        section_of_bin = section[bins.order[bins.starts[:-1]]]
        model = Conditional.fit(bins.index(codes), _within(section_of_bin, sections[chosen], features), training)
        return cls(entries=entries, bins=bins, section_of_bin=section_of_bin, model=model)

    def draw(self, section: Array, features: Array, rng: np.random.Generator) -> Array:
        bins = self.model.draw(_within(self.section_of_bin, section, features), rng)
        return self.entries[self.bins.draw(bins, rng)]


def with_passed_over(account: Array, group: Array, entry: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Accounts' first uses of entries, as (which use, entry), with the draws added that would have come to nothing.

    A simulation draws again when it hits an entry that the account has. Without those draws among the examples,
    popular entries, which most accounts soon have, would seem rarer than they are.
    """
    if not len(entry):
        return entry, entry
    order = np.lexsort((group, account))
    run = codes_of([account[order], group[order]])[0]
    later = run.searchsorted(run, "right") - 1 - np.arange(len(run))
    chances = np.bincount(group)[group[order]] - np.bincount(entry[order], later)[entry[order]]
    passed = np.repeat(
        np.arange(len(run)), rng.binomial(later, (np.bincount(entry)[entry[order]] / chances).clip(max=1))
    )
    use = order[passed + 1 + rng.integers(later[passed])]
    return np.append(np.arange(len(entry)), use), np.append(entry, entry[order[passed]])


def _within(section_of_bin: Array, section: Array, features: Array) -> Given:
    low, high = section_of_bin.searchsorted(section), section_of_bin.searchsorted(section, "right") - 1
    return Given(features, low=low, high=high)
