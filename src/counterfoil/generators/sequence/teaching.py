"""Training a token network on windows of real transactions."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from counterfoil.arrays import Array
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.neural.devices import has_fast_bfloat16
from counterfoil.generators.neural.training import Lesson, adam, train
from counterfoil.generators.sequence.fields import LEAST_WEIGHT, OPENS, STEP, Fields, Rows
from counterfoil.generators.sequence.grammar import END, Spelling, spell, windows
from counterfoil.generators.sequence.network import Network
from counterfoil.generators.settings import FitSettings
from counterfoil.prepare.book import Book

HELD_OUT = 10  # one account in so many
HELD_TOGETHER = 5  # rows, where accounts are too few
FEWEST_STEPS = 25
WARM_UP, LEAST_RATE = 0.05, 0.05  # of the steps, and of the learning rate


@dataclass(frozen=True, kw_only=True)
class Recipe:
    batch: int  # windows
    rate: float  # for states of one dimension; wider ones take smaller steps
    decay: float
    most_steps: int  # in an epoch, which is otherwise one pass over the rows
    epochs: int
    patience: int
    scored: int  # held-out windows
    bfloat16: bool = False


@dataclass(frozen=True)
class Text:
    """A real ledger, ready to be cut into windows."""

    fields: Fields
    spellings: list[Spelling]
    rows: Rows
    traits: Array  # of each account
    days: Days
    window: int  # rows

    def loss(self, network: Network, around: Array, offset: Array, counted: Array) -> tuple[Tensor, int]:
        """For windows that hold the rows `around`: the loss in nats of the rows that are `counted`, and how many."""
        account, count, device = self.rows.account, len(self.fields.fields), network.head.device
        first, end = account.searchsorted(account[around]), account.searchsorted(account[around], "right")
        index = np.maximum(np.minimum(around - offset, end - self.window), first)[:, None] + np.arange(self.window)
        present, index = index < end[:, None], np.minimum(index, end[:, None] - 1)
        spelled = spell(self.spellings[:count], self.rows.codes[index.ravel()]).reshape(*index.shape, -1)
        header = np.column_stack([self.rows.pace[index[:, 0]], self.traits[account[around]]])
        tokens, _, position = windows(spell(self.spellings[count:], header), spelled, present)
        states = network(torch.as_tensor(tokens, device=device), None).flatten(0, 1)

        used = present & counted[index]
        # A token is predicted from the state after the one before it.
        rows, earlier = self.rows.take(index[used]), position[used] - 1 + np.nonzero(used)[0][:, None] * tokens.shape[1]
        loss, column = states.sum().float() * 0, 0
        for place, spelling in enumerate(self.spellings[:count]):
            row, depth, mass, chosen = self._choices(place, rows)
            if len(row):
                own = states[torch.as_tensor(earlier[row, column + depth], device=device)]
                with torch.autocast(device.type, enabled=False):
                    logits = network.logits(own, torch.as_tensor(spelling.tokens, device=device))
                logits = logits + torch.as_tensor(mass, dtype=torch.float32, device=device).log()
                loss = loss + cross_entropy(logits, torch.as_tensor(chosen, device=device), reduction="sum")
            column += len(spelling.places) - 1
        return loss, len(rows.account)

    def _choices(self, place: int, rows: Rows) -> list[Array]:
        """Wherever a field could go on in several ways: the row, the depth, each token's base rate and the real one."""
        spelling, found = self.spellings[place], []
        row = np.flatnonzero((rows.codes[:, STEP] != OPENS) | (place != STEP))
        weights = self.fields.weights(place, rows.take(row), self.days)
        real = np.arange(len(row)), rows.codes[row, place]
        weights[real] = weights[real].clip(LEAST_WEIGHT)  # the rates of a model that is trained further are older
        for depth in range(len(spelling.places) - 1):
            chosen = spelling.places[depth, rows.codes[row, place]].astype(np.int64)
            row, weights, chosen = (values[chosen != END] for values in (row, weights, chosen))
            mass = spelling.mass(weights, depth)
            several = np.count_nonzero(mass, axis=1) > 1
            found.append((row[several], np.full(several.sum(), depth), mass[several], chosen[several]))
            weights = spelling.narrowed(weights, depth, chosen)
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]


def held_out(book: Book, rng: np.random.Generator) -> Array:
    """Whole accounts; of too few to spare any, runs of rows, the same in every copy."""
    units = book.account if book.originals is None else book.originals // HELD_TOGETHER
    return (rng.permutation(units.max() + 1) % HELD_OUT == 0)[units]


def teach(
    network: Network, text: Text, held: Array, recipe: Recipe, rng: np.random.Generator, settings: FitSettings
) -> None:
    learned, taught, device = ~held, np.flatnonzero(~held), network.head.device
    scored = rng.permutation(np.flatnonzero(held))[: min(recipe.scored, held.sum() // 2 + 1)]
    offsets = rng.integers(text.window, size=len(scored))
    steps = int(np.clip(len(taught) / (recipe.batch * text.window), FEWEST_STEPS, recipe.most_steps))
    rate, planned = recipe.rate / network.head.shape[1], steps * (settings.epochs or recipe.epochs)
    optimizer = adam(network.parameters(), rate, weight_decay=recipe.decay, betas=(0.9, 0.98))
    precision = torch.autocast(device.type, torch.bfloat16, enabled=recipe.bfloat16 and has_fast_bfloat16(device))

    def step() -> Tensor:
        # The optimizer counts its steps, and a checkpoint holds that count.
        done = (float(optimizer.state[network.head].get("step", 0)) + 1) / planned
        fading = LEAST_RATE + (1 - LEAST_RATE) * (1 + math.cos(math.pi * min(done, 1))) / 2
        optimizer.param_groups[0]["lr"] = rate * min(done / WARM_UP, fading)
        around, offset = (torch.randint(most, (recipe.batch,)).numpy() for most in (len(taught), text.window))
        with precision:
            loss, rows = text.loss(network, taught[around], offset, learned)
        optimizer.zero_grad()
        (loss / rows).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        return loss / rows

    def score() -> float:
        parts = np.array_split(np.arange(len(scored)), -(-len(scored) // recipe.batch))
        with precision:
            losses = [text.loss(network, scored[part], offsets[part], held) for part in parts]
        return sum(float(loss) for loss, _ in losses) / sum(rows for _, rows in losses)

    lesson = Lesson(
        network=network,
        others={"optimizer": optimizer},
        step=step,
        score=score,
        measure="held-out loss",
        steps=steps,
        epochs=recipe.epochs,
        patience=recipe.patience,
    )
    train(lesson, settings)
