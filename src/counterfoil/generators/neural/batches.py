"""Batches of real rows, in which a rare class, and with conditional vectors a rare category, gets its turn."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from counterfoil.arrays import Array
from counterfoil.generators.neural.coding import Coded, Coding
from counterfoil.generators.neural.design import Design

MOST_ROWS, FEWEST_ROWS = 500, 120  # in a batch
FEWEST_STEPS, MOST_STEPS = 20, 100  # in an epoch
# A critic that sees a row too often learns it by heart, and the generator then copies it. The fewer, the sooner.
FEWEST_PASSES, MOST_PASSES, ROWS_A_PASS = 25, 100, 30
MOST_FAVOUR = 3  # how much more often a row of a rare class is seen


@dataclass(frozen=True)
class Batch:
    rows: Tensor
    context: Tensor
    cues: Tensor | None


class Batches:
    """Rows are sorted into cells, by class and by the category that a cue asks for. A cell is drawn, then a row."""

    def __init__(
        self, coded: Coded, coding: Coding, design: Design, device: torch.device, may_copy: bool = False
    ) -> None:
        self.design, self.coding, self.device = design, coding, device
        self.classes, self.choices, self.numbers = map(torch.from_numpy, (coded.classes, coded.choices, coded.numbers))
        size, passes = int(np.clip(len(coded) // 4, FEWEST_ROWS, MOST_ROWS)), np.inf
        if design.loss != "elbo" and not may_copy:
            passes = float(np.clip(len(coded) / ROWS_A_PASS, FEWEST_PASSES, MOST_PASSES))
        if passes < MOST_PASSES:  # smaller batches get more steps out of the few passes
            size //= 2
        self.groups = size // design.together
        self.steps = int(np.clip(len(coded) // size, FEWEST_STEPS, MOST_STEPS))
        self.most_epochs = passes * len(coded) / (self.steps * size)

        categories = coding.categories if design.cues else {}
        cued = [place for place, name in enumerate(coding.runs) if name in categories]
        entries = coded.choices[:, cued] if cued else np.full((len(coded), 1), coding.entries)
        cells = (coded.classes[:, None] * (coding.entries + 1) + entries).ravel()
        counts = np.bincount(cells, minlength=coding.classes * (coding.entries + 1))
        self.members = torch.from_numpy(np.argsort(cells, kind="stable") // entries.shape[1])
        self.counts, self.starts = torch.from_numpy(counts), torch.from_numpy(np.cumsum(counts) - counts)
        sizes = np.bincount(coded.classes, minlength=coding.classes)
        favour = np.sqrt(sizes.max() / sizes.clip(1)).clip(max=np.inf if may_copy else MOST_FAVOUR)
        weights = _cell_weights(counts.reshape(coding.classes, -1), coding) * (sizes * favour)[:, None]
        self.weights = torch.from_numpy(weights.ravel())

    def draw(self) -> Batch:
        run, shape = min(self.design.run, len(self.classes)), (self.groups, self.design.together)
        cells = torch.multinomial(self.weights, self.groups * self.design.together // self.design.run, True)
        rows = self.members[
            self.starts[cells] + (torch.rand(len(cells), dtype=torch.float64) * self.counts[cells]).long()
        ]
        if self.design.run > 1:  # a window around each row
            first = (rows - torch.randint(run, rows.shape)).clamp(0, len(self.classes) - run)
            rows = first[:, None] + torch.arange(self.design.run) % run
        return self.at(
            rows.reshape(shape), (cells % (self.coding.entries + 1)).reshape(shape) if self.design.cues else None
        )

    def at(self, rows: Tensor, cued: Tensor | None = None) -> Batch:
        entries = self.coding.entries
        choices = torch.zeros((*rows.shape, entries), device=self.device).scatter_(
            -1, self.choices[rows].long().to(self.device), 1
        )
        context = one_hot(self.classes[rows], self.coding.classes).float().to(self.device)
        cues = None if cued is None else one_hot(cued, entries + 1)[..., :entries].float().to(self.device)
        return Batch(
            torch.cat([choices, self.numbers[rows].to(self.device)], -1),
            context if cues is None else torch.cat([context, cues], -1),
            cues,
        )


def _cell_weights(counts: Array, coding: Coding) -> Array:
    """Within a class, columns go evenly, and categories by the logarithm of their size."""
    weights = np.log1p(counts)
    for run in (*coding.categories.values(), slice(coding.entries, None)):
        weights[:, run] /= weights[:, run].sum(axis=1, keepdims=True).clip(1e-9)
    return weights
