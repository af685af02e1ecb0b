"""Whole rows as a network sees them: every column's choice as a one-hot run, and after those the numbers."""

from dataclasses import dataclass

import numpy as np

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.columns.margins import Margins
from counterfoil.generators.neural.design import Design
from counterfoil.generators.neural.encoders import Encoder, OneHot, encoder_for
from counterfoil.generators.settings import Columns
from counterfoil.prepare.table import Table
from counterfoil.store.record import Record


@dataclass(frozen=True)
class Coded:
    classes: Array
    choices: Array  # (rows, runs): the place of each run's 1 among all the one-hot entries
    numbers: Array  # (rows, numbers)

    def __len__(self) -> int:
        return len(self.classes)

    def take(self, rows: Array) -> "Coded":
        return Coded(self.classes[rows], self.choices[rows], self.numbers[rows])

    @classmethod
    def joined(cls, parts: list["Coded"]) -> "Coded":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class Coding(Record):
    margins: Margins
    encoders: dict[str, Encoder]

    @classmethod
    def of(cls, table: Table, design: Design, rng: np.random.Generator) -> "Coding":
        margins, encoders, width = Margins.of(table, rng), {}, 0
        for name, marginal in margins.columns.items():
            encoders[name] = encoder = encoder_for(marginal, design.encoding)
            if (width := width + encoder.choices + encoder.has_number) > design.widest:
                raise CounterfoilError(
                    f"With its categories one-hot, a row is wider than this method's limit of {design.widest:,} "
                    "values. Leave columns out with --ignore, or use --method chain or copula."
                )
        return cls(margins=margins, encoders=encoders)

    @property
    def classes(self) -> int:
        return len(self.margins.label)

    @property
    def runs(self) -> dict[str, slice]:
        """Where each column that has a choice lies."""
        sizes = {name: encoder.choices for name, encoder in self.encoders.items() if encoder.choices}
        ends = np.cumsum(list(sizes.values()), dtype=int).tolist()
        return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}

    @property
    def categories(self) -> dict[str, slice]:
        """The runs that are columns in themselves, and not modes of a number."""
        return {name: run for name, run in self.runs.items() if isinstance(self.encoders[name], OneHot)}

    @property
    def numbers(self) -> list[str]:
        return [name for name, encoder in self.encoders.items() if encoder.has_number]

    @property
    def entries(self) -> int:
        return sum(encoder.choices for encoder in self.encoders.values())

    @property
    def width(self) -> int:
        return self.entries + len(self.numbers)

    def encode(self, table: Table, rng: np.random.Generator) -> Coded:
        runs, numbers = self.runs, self.numbers
        coded = Coded(
            self.margins.label.classes_in(table),
            np.empty((len(table), len(runs)), np.int32),
            np.empty((len(table), len(numbers)), np.float32),
        )
        for name, index in self.margins.bins_in(table).items():
            marginal = self.margins.columns[name]
            choice, number = self.encoders[name].encode(marginal, marginal.quantiles(index, rng), rng)
            if name in runs:
                coded.choices[:, list(runs).index(name)] = runs[name].start + choice
            if name in numbers:
                coded.numbers[:, numbers.index(name)] = number
        return coded

    def choose(self, classes: Array, outputs: Array, rng: np.random.Generator) -> Coded:
        """Draw each choice from a network's logits. Its numbers are taken as they are."""
        noisy = outputs[:, : self.entries] - np.log(
            rng.standard_exponential((len(outputs), self.entries), np.float32) + 1e-30
        )
        choices = np.array([run.start + noisy[:, run].argmax(axis=1) for run in self.runs.values()], np.int32)
        return Coded(classes, choices.reshape(-1, len(outputs)).T, outputs[:, self.entries :].copy())

    def decode(self, coded: Coded, rng: np.random.Generator) -> Columns:
        runs, none = self.runs, np.zeros(0)
        choices = {name: places - runs[name].start for name, places in zip(runs, coded.choices.T, strict=True)}
        numbers = dict(zip(self.numbers, coded.numbers.T.astype(float), strict=True))
        columns = {}
        for name, marginal in self.margins.columns.items():
            quantiles = self.encoders[name].decode(marginal, choices.get(name, none), numbers.get(name, none), rng)
            columns[name] = marginal.values_at(quantiles, rng)
        return columns

    def shares(self, coded: Coded) -> Array:
        """(classes, entries): the share of each class that has each, leaning a little on those of all classes."""
        cells = coded.classes[:, None] * self.entries + coded.choices
        sizes = np.bincount(coded.classes, minlength=self.classes)
        counts = np.bincount(cells.ravel(), minlength=self.classes * self.entries).reshape(self.classes, self.entries)
        return (counts + counts.sum(axis=0) / len(coded)) / (sizes[:, None] + 1)

    def vectors(self, coded: Coded) -> Array:
        entries = np.zeros((len(coded), self.entries), np.float32)
        np.put_along_axis(entries, coded.choices, 1, axis=1)
        return np.hstack([entries, coded.numbers])
