"""A neural method for tables: encode, train in the method's design, calibrate, and draw."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import torch

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.neural.batches import Batches
from counterfoil.generators.neural.calibration import Correction, calibrate
from counterfoil.generators.neural.coding import Coded, Coding
from counterfoil.generators.neural.design import Design
from counterfoil.generators.neural.devices import seeded_device
from counterfoil.generators.neural.discrepancy import Discrepancy
from counterfoil.generators.neural.drawing import draw_cues, outputs_of
from counterfoil.generators.neural.networks import Generator
from counterfoil.generators.neural.trainers import Adversarial, Variational
from counterfoil.generators.neural.training import Lesson, train
from counterfoil.generators.neural.weights import tensors_of, weights_of, with_weights
from counterfoil.generators.settings import Columns, FitSettings
from counterfoil.prepare.table import Conditions, Table
from counterfoil.progress import track
from counterfoil.store.record import Record, Stored

GAN_EPOCHS, VAE_EPOCHS, PATIENCE = 100, 60, 20
HELD_OUT, SCORED_ROWS = 0.1, 1_500
FEWEST_HELD_FOR_MMD = 200  # rows, windows or accounts; fewer are too noisy, and the training rows are used
WARM_UP_STEPS = 100
PLOTTED_ROWS = 400
DRAWN_AT_ONCE = 2**23  # outputs of the generator, so that wide rows take no more memory than narrow ones
# Training has failed if the rows lie this much further from the real ones than rows with shuffled columns do.
FAILURE = 0.04


class Neural(Record):
    design: ClassVar[Design]

    coding: Coding
    shares: Stored  # of each one-hot entry in each class
    weights: dict[str, Stored] = {}
    corrections: dict[int, Correction] = {}  # by class
    scores: list[float] = []  # by epoch

    @classmethod
    def fit(cls, table: Table, rng: np.random.Generator, settings: FitSettings) -> Self:
        start: Self | None = settings.start
        with track("Encoding the columns"):
            coding = start.coding if start else Coding.of(table, cls.design, rng)
            real = coding.encode(table, rng)
        model, (learned, scored) = cls(coding=coding, shares=coding.shares(real)), cls._split(real, table.units, rng)
        if settings.diary:
            some = table.take(np.random.default_rng(0).permutation(len(table))[:PLOTTED_ROWS])
            settings.diary.real, settings.diary.fields = some.columns, table.fields
        with seeded_device(settings.device, rng) as device:
            lesson = model._lesson(Batches(learned, coding, cls.design, device, settings.may_copy), scored, start)
            model.scores = train(lesson, settings)
        model.weights = weights_of(lesson.network)
        generator = model._trained()
        model.corrections = calibrate(lambda classes: model._outputs(generator, classes, rng), coding, real)
        model._refuse_failure(generator, real, rng)
        return model

    def draw(self, count: int, conditions: Conditions, rng: np.random.Generator) -> Columns:
        return self._draw(self._trained(), count, conditions, rng)

    def _trained(self) -> Generator:
        return with_weights(lambda: Generator(self.design, self.coding), self.weights)

    def _draw(self, generator: Generator, count: int, conditions: Conditions, rng: np.random.Generator) -> Columns:
        marginals = self.coding.margins.columns
        wanted = {
            name: marginals[name].bins.index(values) for name, values in conditions.allowed.items() if name in marginals
        }

        def given(classes: Array) -> Columns:
            parts = np.array_split(classes, 1 + len(classes) * self.coding.width // DRAWN_AT_ONCE)
            return self.coding.decode(Coded.joined([self._coded(generator, part, rng, wanted) for part in parts]), rng)

        return self.coding.margins.draw(given, count, conditions, rng)

    def _coded(
        self, generator: Generator, classes: Array, rng: np.random.Generator, wanted: Columns | None = None
    ) -> Coded:
        outputs = self._outputs(generator, classes, rng, wanted)
        for own, correction in self.corrections.items():
            outputs[classes == own] = correction.apply(outputs[classes == own])
        return self.coding.choose(classes, outputs, rng)

    def _outputs(
        self, generator: Generator, classes: Array, rng: np.random.Generator, wanted: Columns | None = None
    ) -> Array:
        cues = draw_cues(self.coding, self.shares, classes, wanted or {}, rng) if self.design.cues else None
        return outputs_of(generator, self.design, self.coding, classes, cues, rng)

    @classmethod
    def _split(cls, real: Coded, units: Array, rng: np.random.Generator) -> tuple[Coded, Coded]:
        """The rows to learn, in their order, and those to score each epoch on."""
        share = min(HELD_OUT, SCORED_ROWS / len(real))
        groups = np.unique(units, return_inverse=True)[1]
        if groups.max() + 1 == len(real):  # a window needs its neighbours, so whole stretches are held out
            groups = np.arange(len(real)) // cls.design.run
        chosen = rng.permutation(groups.max() + 1) < share * (groups.max() + 1)
        held = chosen[groups]
        if chosen.sum() < (2 if cls.design.loss == "elbo" else FEWEST_HELD_FOR_MMD) or held.mean() > 0.5:
            held[:] = False
        firsts = rng.permutation(np.flatnonzero(held) if held.any() else len(real))[:SCORED_ROWS]
        scored = (firsts[:, None] + np.arange(cls.design.scored_together)).ravel() % len(real)
        return real.take(np.flatnonzero(~held)), real.take(scored)

    def _lesson(self, batches: Batches, scored: Coded, start: Self | None) -> Lesson:
        trainer: Variational | Adversarial
        if self.design.loss == "elbo":
            trainer = Variational(self._to_train(start), batches)
            score, measure, epochs = self._loss_on(scored, trainer), "held-out loss", VAE_EPOCHS
        else:
            trainer = Adversarial(self._to_train(start), batches)
            trainer.warm_up(WARM_UP_STEPS if start else 0)
            score, measure = self._discrepancy_from(scored, trainer.kept), "squared MMD"
            epochs = int(np.ceil(min(GAN_EPOCHS, batches.most_epochs)))
        return Lesson(
            network=trainer.kept,
            others=trainer.parts,
            step=trainer.step,
            score=score,
            measure=measure,
            steps=batches.steps,
            epochs=epochs,
            patience=PATIENCE,
            draw=lambda: self._draw(trainer.kept, PLOTTED_ROWS, Conditions(), np.random.default_rng(0)),
        )

    def _to_train(self, start: Self | None) -> Generator:
        generator = Generator(self.design, self.coding)
        if start:
            generator.load_state_dict(tensors_of(start.weights))
        else:  # every category begins at its rate
            with torch.no_grad():
                generator.last.bias[: self.coding.entries] = torch.from_numpy(np.log(self.shares.mean(axis=0) + 1e-6))
        return generator

    def _loss_on(self, scored: Coded, trainer: Variational) -> Callable[[], float]:
        held = Batches(scored, self.coding, self.design, trainer.batches.device).at(torch.arange(len(scored))[:, None])
        return lambda: float(trainer.negative_elbo(trainer.kept, held))

    def _discrepancy_from(self, scored: Coded, generator: Generator) -> Callable[[], float]:
        def vectors(coded: Coded) -> Array:
            return self.coding.vectors(coded).reshape(-1, self.design.scored_together * self.coding.width)

        discrepancy = Discrepancy(vectors(scored))
        classes = np.resize(scored.classes, SCORED_ROWS * self.design.scored_together)
        # The same noise each time, so that epochs differ only by their weights.
        return lambda: discrepancy(vectors(self._coded(generator, classes, np.random.default_rng(0))))

    def _refuse_failure(self, generator: Generator, real: Coded, rng: np.random.Generator) -> None:
        """Finite losses are not enough: a generator can collapse on a few rows."""
        rows, others = (real.take(rng.integers(len(real), size=SCORED_ROWS)) for _ in range(2))
        discrepancy, made = Discrepancy(self.coding.vectors(others)), self._coded(generator, rows.classes, rng)
        shuffled = replace(rows, choices=rng.permuted(rows.choices, axis=0), numbers=rng.permuted(rows.numbers, axis=0))
        if not discrepancy(self.coding.vectors(made)) <= discrepancy(self.coding.vectors(shuffled)) + FAILURE:
            raise CounterfoilError(
                "Training diverged: the rows are further from the data than independent columns would be. "
                "Try more --epochs or --max-time, another --seed, or another --method."
            )
