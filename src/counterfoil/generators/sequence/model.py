"""A ledger as windows of tokens: all that `tabgpt` and `gpt2` do alike."""

from abc import abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.ledger.catalog import Catalog, codes_of
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.generators.neural.devices import seeded_device
from counterfoil.generators.neural.weights import weights_of
from counterfoil.generators.sequence.fields import Fields
from counterfoil.generators.sequence.grammar import Spelling
from counterfoil.generators.sequence.header import Header, still_to_come
from counterfoil.generators.sequence.lives import Lives
from counterfoil.generators.sequence.network import Network
from counterfoil.generators.sequence.opening import Opening
from counterfoil.generators.sequence.outline import Outline, Transactions, with_moved_days
from counterfoil.generators.sequence.teaching import Recipe, Text, held_out, teach
from counterfoil.generators.sequence.words import Words, of_levels
from counterfoil.generators.sequence.writing import Writer
from counterfoil.generators.settings import FitSettings
from counterfoil.prepare.book import Book, Drawn, First, Window
from counterfoil.prepare.table import Codes
from counterfoil.store.record import Record, Stored

WINDOW = 10  # transactions
MOST_OTHER_FIELDS, MOST_OTHER_VALUES = 6, 100
NOTHING_GIVEN = First()


class TokenModel(Record):
    recipe: ClassVar[Recipe]
    carried: ClassVar[int]  # rows that a window takes over from the one before
    batch: ClassVar[int]  # accounts that are written side by side
    draws_alone: ClassVar[bool] = True
    continues: ClassVar[bool] = True

    outline: Outline
    header: Header
    fields: Fields
    spellings: list[Spelling] = []
    weights: dict[str, Stored] = {}
    _chosen_device: str | None = None  # by the user, for the fit. It is not saved

    @classmethod
    def _groundwork(cls, settings: FitSettings) -> Any:
        """What `_untrained` builds on. It is fetched before any other work, since it may be refused."""

    @abstractmethod
    def _untrained(self, groundwork: Any) -> Network:
        """The network to train. Sets `spellings`."""

    @abstractmethod
    def _trained(self) -> Network: ...

    def _for_writing(self) -> AbstractContextManager[Network]:
        return nullcontext(self._trained())

    def _keep(self, network: Network) -> None:
        self.weights = weights_of(network)

    @property
    def words(self) -> list[Words]:
        """Of each field, and then of each trait in the header."""
        return [*(field.words for field in self.fields.fields), *map(of_levels, self.header.sizes)]

    @classmethod
    def fit(cls, book: Book, rng: np.random.Generator, settings: FitSettings) -> Self:
        """From `settings.start`, only the network is trained further; its bins, rates and accounts stay."""
        start: Self | None = settings.start
        with seeded_device(settings.device, rng) as device:
            groundwork, book = None if start else cls._groundwork(settings), with_moved_days(book, rng)
            catalog, real = start._in_own_terms(book) if start else _in_new_terms(book)
            outline, accounts = Outline.fit(book, catalog, real, np.ones(len(book.rows), bool), rng, settings.deadline)
            if start:
                self, network = start.model_copy(), start._trained().requires_grad_()
            else:
                header = Header.fit(outline.profiles, list(book.accounts.columns), accounts, real)
                fields = Fields.fit(book, real, catalog, header.pace(*still_to_come(real, accounts)), rng)
                self = cls(outline=outline, header=header, fields=fields)
                network = self._untrained(groundwork)
            teach(network.to(device), self._text(real, accounts), held_out(book, rng), cls.recipe, rng, settings)
            self._keep(network)
        self._chosen_device = str(device) if settings.device else None
        return self

    def _text(self, real: Transactions, accounts: Accounts) -> Text:
        rows = self.fields.encode(real, self.header.pace(*still_to_come(real, accounts)))
        days = self.fields.days_for(self.outline.calendar, Window(int(real.day.min()), int(real.day.max())))
        return Text(
            self.fields, self.spellings, rows, self.header.levels(self.outline.profiles, accounts), days, WINDOW
        )

    def _in_own_terms(self, book: Book) -> tuple[Catalog, Transactions]:
        names = [field.name for field in self.fields.fields if field.name in book.rows.columns]
        return self.outline.catalog, Transactions.of(book, _entries(book, self.outline.catalog), names)

    def draw(self, accounts: int, window: Window, rng: np.random.Generator, first: First = NOTHING_GIVEN) -> Drawn:
        """Every account starts with `first`. If that has a date, all are open throughout the window."""
        opening, days = Opening(first, self.fields, self.outline), self.fields.days_for(self.outline.calendar, window)
        drawn = self.outline.accounts(accounts, window, rng)
        rows = drawn.free_rows
        if first.moment is not None:
            rows = np.rint(rows * (window.end - window.start + 1) / (drawn.closed - drawn.opened + 1)).astype(np.int64)
            drawn = replace(drawn, opened=0 * drawn.opened, closed=np.full(accounts, window.end - window.start))
        lives = Lives.of(drawn, 1 + rows, self.header.levels(self.outline.profiles, drawn), days)
        with self._for_writing() as network:
            writer = Writer(network, self.fields, self.header, self.spellings, lives, days, opening.weights, rng)
            written = writer.run(WINDOW, self.carried, self.batch)
        made = self.fields.decode(written, self.outline.catalog, opening.entries(written, rng), first.size, rng)
        return opening.finish(self.outline.complete(opening.at_its_time(made), drawn, rng))


def _in_new_terms(book: Book) -> tuple[Catalog, Transactions]:
    """The label and small categories are tokens too. Further columns are drawn afterwards, given the row."""
    catalog, entry = Catalog.fit(book)
    small = [
        name
        for name, field in book.rows.fields.items()
        if isinstance(field, Codes) and field.size <= MOST_OTHER_VALUES and name not in catalog.columns
    ]
    names = sorted(small, key=lambda name: name != book.label)[:MOST_OTHER_FIELDS]
    return catalog, Transactions.of(book, entry, names)


def _entries(book: Book, catalog: Catalog) -> Array:
    """Each row's entry in an earlier catalog, or one that agrees with it in as many leading columns as any does."""
    pairs = [
        (catalog.sign, np.sign(book.amount)),
        *((of, book.rows.columns[name]) for name, of in catalog.columns.items()),
    ]
    entry, known = np.zeros(len(book.amount), np.int64), len(catalog.sign)
    for count in range(1, len(pairs) + 1):
        codes, first = codes_of([np.concatenate(pair) for pair in pairs[:count]])
        entry = np.where((found := first[codes[known:]]) < known, found, entry)
    return entry
