"""The one training loop: progress, early stopping, the best epoch and checkpoints."""

import logging
import pickle
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import atomic
from counterfoil.generators.checkpoint import STATE_FILE
from counterfoil.generators.settings import Columns, FitSettings
from counterfoil.progress import track

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """What is trained, and for how long. Take all chance from PyTorch's own generator, which a checkpoint holds."""

    network: nn.Module  # it ends with the weights of its best epoch
    others: Mapping[str, nn.Module | torch.optim.Optimizer]  # the rest of what a checkpoint needs
    step: Callable[[], Tensor]  # one update; gives its loss
    score: Callable[[], float]  # after each epoch; lower is better
    measure: str  # what the score is called
    steps: int  # in an epoch
    epochs: int  # unless the user gives a number
    patience: int  # epochs without a better score; a user's own number of epochs is always run
    draw: Callable[[], Columns] | None = None  # rows for the training report


def adam(parameters: Iterable[Tensor], rate: float, weight_decay: float = 0.0, **options: Any) -> torch.optim.Optimizer:
    parameters = list(parameters)
    fused = parameters[0].device.type in ("cpu", "cuda")
    return torch.optim.AdamW(parameters, rate, weight_decay=weight_decay, fused=fused, **options)


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    """One update of the optimizer's own parameters; no other gradient is worked out."""
    optimizer.zero_grad()
    loss.backward(inputs=[parameter for group in optimizer.param_groups for parameter in group["params"]])
    optimizer.step()


def train(lesson: Lesson, settings: FitSettings) -> list[float]:
    """Train, keep the best epoch, and give every epoch's score."""
    epochs, patience = settings.epochs or lesson.epochs, np.inf if settings.epochs else lesson.patience
    state, diary = settings.checkpoint / STATE_FILE if settings.checkpoint else None, settings.diary
    scores, best = _resume(lesson, state) if state and state.exists() else ([], {})
    with track("Training", epochs * lesson.steps) as advance:
        advance(len(scores) * lesson.steps)
        while len(scores) < epochs and (not scores or len(scores) - 1 - np.argmin(scores) < patience):
            scores.append(_epoch(lesson, len(scores) + 1, settings.deadline, advance))
            if scores[-1] == min(scores):
                best = {name: tensor.to("cpu", copy=True) for name, tensor in lesson.network.state_dict().items()}
            if diary and lesson.draw and len(scores) in diary.plot_epochs:
                diary.drawn[len(scores)] = lesson.draw()
            if state:
                _save(lesson, scores, best, state)
            if time.monotonic() > settings.deadline:
                break
    lesson.network.load_state_dict(best)
    kept = int(np.argmin(scores)) + 1
    if diary:
        diary.measure, diary.scores = lesson.measure, scores
        diary.drawn |= {kept: lesson.draw()} if lesson.draw else {}
    if not settings.may_copy:  # a comparison of rebalancers would print this for every fold
        logger.info(f"Kept epoch {kept} of {len(scores)}, with {lesson.measure} {min(scores):.4g}.")
    return scores


def _epoch(lesson: Lesson, number: int, deadline: float, advance: Callable[[float], None]) -> float:
    lesson.network.train()
    losses = []
    for _ in range(lesson.steps):
        losses.append(lesson.step().detach())
        advance(1)
        if time.monotonic() > deadline:
            break
    lesson.network.eval()
    with torch.no_grad():
        score = lesson.score() if torch.stack(losses).isfinite().all() else np.nan
    if not np.isfinite(score):
        raise CounterfoilError(f"Training diverged in epoch {number}. Try another --seed or --method.")
    return score


def _save(lesson: Lesson, scores: list[float], best: dict[str, Tensor], path: Path) -> None:
    device = next(lesson.network.parameters()).device
    on_gpu = {"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {}
    state = {
        "parts": {name: part.state_dict() for name, part in {"network": lesson.network, **lesson.others}.items()},
        "scores": [float(score) for score in scores],
        "best": best,
        "chance": {"cpu": torch.get_rng_state()} | on_gpu,
    }
    with atomic(path) as scratch:
        torch.save(state, scratch)


def _resume(lesson: Lesson, path: Path) -> tuple[list[float], dict[str, Tensor]]:
    device = next(lesson.network.parameters()).device
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)  # runs no code
        for name, part in {"network": lesson.network, **lesson.others}.items():
            part.load_state_dict(state["parts"][name])
    except torch.OutOfMemoryError:  # a RuntimeError too, but the checkpoint is sound
        raise
    except (pickle.UnpicklingError, EOFError, KeyError, RuntimeError, ValueError) as error:
        raise CounterfoilError(f"The checkpoint {path} is damaged, or is of other settings. Delete it.") from error
    torch.set_rng_state(state["chance"]["cpu"])
    if device.type == "cuda" and "cuda" in state["chance"]:
        torch.cuda.set_rng_state(state["chance"]["cuda"], device)
    logger.info(f"Carrying on after epoch {len(state['scores'])}.")
    return state["scores"], state["best"]
