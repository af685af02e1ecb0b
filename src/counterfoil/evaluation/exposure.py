"""Setting an attack's success against its success on real data that the generator never saw."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.evaluation.results import Score
from counterfoil.stats.chance import chance_of_excess, chance_of_more_hits, share


@dataclass(frozen=True)
class Hits:
    """Whether each trial succeeded, and whose it was."""

    hit: Array
    owner: Array


def joined(parts: list[Hits], *, same_owners: bool = False) -> Hits:
    """Several sets of trials as one. Unless `same_owners`, they come from different files."""
    owners = [part.owner if same_owners else part.owner * len(parts) + place for place, part in enumerate(parts)]
    return Hits(np.concatenate([part.hit for part in parts]), np.concatenate(owners))


def _score(found: Hits, control: Hits, p_value: float) -> Score:
    own, usual = share(found.hit, found.owner), share(control.hit, control.owner)
    return Score(twin=own, holdout=usual, gap=own.value - usual.value, p_value=p_value)


def against_holdout(real: Hits, held: Hits) -> Score:
    """For an attack on real people that is blind to which of them were trained on. The test is then exact."""
    return _score(real, held, chance_of_excess(real.hit, real.owner, held.hit, held.owner))


def against_control(twin: Hits, control: Hits) -> Score:
    """For something found in the twin's rows, and looked for in the same way in real rows."""
    return _score(twin, control, chance_of_more_hits(twin.hit, control.hit, control.owner))


def occurrences(wanted: Array, among: Array) -> Array:
    """How often each wanted key occurs among the others."""
    keys, others = pl.DataFrame({"key": wanted}), pl.DataFrame({"key": among})
    counts = others.join(keys, on="key", how="semi").group_by("key").len()
    return keys.join(counts, on="key", how="left", maintain_order="left")["len"].fill_null(0).to_numpy()
