"""Running a generator on NumPy's random numbers, so that a seed gives the same rows in any thread."""

import numpy as np
import torch

from counterfoil.arrays import Array
from counterfoil.generators.neural.coding import Coding
from counterfoil.generators.neural.design import Design
from counterfoil.generators.neural.networks import Generator, noise_size

RARE = 0.005  # commoner rows are found by drawing enough of them, which follows the twin more closely


def draw_cues(
    coding: Coding, shares: Array, classes: Array, wanted: dict[str, Array], rng: np.random.Generator
) -> Array:
    """Conditional vectors at each class's own rates. If rare bins of a column are `wanted`, they ask for those."""
    categories, cues = coding.categories, np.zeros((len(classes), coding.entries), np.float32)
    weights = np.zeros_like(shares)
    for run in categories.values():
        weights[:, run] = shares[:, run]
    for name in [name for name in wanted if name in categories]:
        asked = np.isin(np.arange(coding.entries), categories[name].start + wanted[name][wanted[name] >= 0])
        if 0 < weights[:, asked].sum(axis=1).max() < RARE:
            weights *= asked
            break
    for own in np.unique(classes) if categories else ():
        rows = np.flatnonzero(classes == own)
        cues[rows, rng.choice(coding.entries, len(rows), p=weights[own] / weights[own].sum())] = 1
    return cues


def outputs_of(
    generator: Generator, design: Design, coding: Coding, classes: Array, cues: Array | None, rng: np.random.Generator
) -> Array:
    """Each row's logits and numbers. A recurrent generator makes one window after another."""
    count, device = len(classes), generator.last.weight.device
    context = np.eye(coding.classes, dtype=np.float32)[classes]
    context = np.pad(context if cues is None else np.hstack([context, cues]), ((0, -count % design.run), (0, 0)))
    noise = rng.standard_normal((len(context), noise_size(coding)), np.float32)
    with torch.no_grad():
        inputs = (torch.from_numpy(part).to(device).unflatten(0, (-1, design.run)) for part in (noise, context))
        outputs = generator(*inputs).flatten(0, 1)[:count].numpy(force=True)
        if (spread := generator.spread()) is not None:
            outputs[:, coding.entries :] += spread.numpy(force=True) * rng.standard_normal(
                (count, len(spread)), np.float32
            )
    return outputs
