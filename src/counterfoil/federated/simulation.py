"""What each bank would gain from a job, how that depends on epsilon, what leaks, and what a bad bank can do."""

from collections.abc import Callable
from contextvars import Context
from typing import Any

import numpy as np

from counterfoil.arrays import Array
from counterfoil.federated.aggregation import AGGREGATIONS, FEWEST_FOR_ROBUST
from counterfoil.federated.agreement import public_inputs, unit_of
from counterfoil.federated.job import Job
from counterfoil.federated.leakage import LINE_UP, highest_auc, leakage, log_loss
from counterfoil.federated.local import (
    Figures,
    can_train_alone,
    figures,
    scores_of,
    side_by_side,
    three_ways,
    train_local,
)
from counterfoil.federated.world import World
from counterfoil.fraud.detector import Detector
from counterfoil.privacy.accounting import EPSILONS
from counterfoil.progress import quiet, track

EPSILON_FACTORS = (0.25, 0.5, 2, 4)
CURVE_POINTS, CURVE_ROWS = 20, 30_000


class Simulation:
    """The figures are measured on the rows themselves, so they are outside the guarantee."""

    def __init__(self, world: World, job: Job) -> None:
        self._world, self._job = world, job
        self._features = public_inputs(world.schema, job.settings()).features(world.frame)
        self._test_features = self._features.filter(world.tested)
        result, self._rounds = world.run(job)
        self.detector = result.detector

    def results(self, quick: bool) -> Figures:
        world, job, known = self._world, self._job, self._world.known
        scores = self._scores()
        leaks = {
            name: leakage(world.fraud[known], own[known], world.owner[known], ~world.held[known])
            for name, own in scores.items()
        }
        found = {
            "epsilon": job.epsilon,
            "delta": job.delta,
            "accounted_epsilon": job.accounted_epsilon(),
            "noise_multiplier": job.release("training").noise_multiplier,
            "unit": unit_of(world.schema),
            "label": world.schema.roles.label,
            "job": job.model_dump(),
            "left_out": self.detector.inputs.left_out,
            **self._side_by_side(None, scores),
            "banks": [{"name": name, **self._side_by_side(name, scores)} for name in world.places],
            "leakage": {"highest_auc": highest_auc(job.epsilon, job.delta), "line_up": LINE_UP, "models": leaks},
            "loss": {_name(job): self._losses(self._rounds)},
            "by_epsilon": [],
            "attacks": None,
        }
        if not quick:
            with quiet("counterfoil.federated"):
                self._study(found)
        return found

    def _scores(self) -> dict[str, Array]:
        """Every row's score from each model."""
        world, federated, banks = self._world, self.detector, []
        with track("Training the models to compare with", len(world.places) + 1) as advance:
            for bank, place in world.places.items():
                banks.append(Context().run(three_ways, federated, world.training(bank), world.frame[place]))
                advance(1)
            scores = {name: np.concatenate([bank[name] for bank in banks]) for name in banks[0]}
            if can_train_alone(world.training(), federated):
                pooled = Context().run(train_local, world.training(), federated, combined=False)
                scores["pooled"] = scores_of(pooled, world.frame)
        return scores

    def _side_by_side(self, bank: str | None, scores: dict[str, Array]) -> Figures:
        world = self._world
        place = world.places[bank] if bank else slice(None)
        fraud, owner, tested = world.fraud[place], world.owner[place], world.tested[place]
        trained = world.known[place] & ~tested
        sizes = {
            "rows": int(trained.sum()),
            "frauds": int(fraud[trained].sum()),
            "units": len(np.unique(owner[trained])),
        }
        sizes["trains_alone"] = can_train_alone(world.training(bank), self.detector)
        own = {name: values[place][tested] for name, values in scores.items()}
        return sizes | side_by_side(fraud[tested], owner[tested], own, self._job.seed)

    def _losses(self, rounds: list[Detector]) -> dict[str, list[float]]:
        """The log loss by round, on up to `CURVE_ROWS` of each class, weighted to stand for all."""
        world, shown = self._world, np.unique(np.linspace(0, len(rounds) - 1, CURVE_POINTS).round().astype(int))
        curves: dict[str, list[float]] = {"round": shown.tolist()}
        for name, side in (("training", world.known & ~world.held), ("test", world.tested)):
            classes = [np.flatnonzero(side & (world.fraud == kind)) for kind in (False, True)]
            samples = [own[:: len(own) // CURVE_ROWS + 1] for own in classes]
            pairs = zip(classes, samples, strict=True)
            weight = np.concatenate([np.full(len(own), len(whole) / max(len(own), 1)) for whole, own in pairs])
            rows = np.concatenate(samples)
            codes = rounds[0].scorer.coder(self._features[rows])
            losses = (log_loss(world.fraud[rows], rounds[at].scorer(codes)) for at in shown)
            curves[name] = [float(np.average(loss, weights=weight)) for loss in losses]
        return curves

    def _study(self, found: Figures) -> None:
        """Run the job again: at other epsilons, with the other clipping, and with a bad bank."""
        world, job = self._world, self._job
        epsilons = [own for factor in EPSILON_FACTORS if EPSILONS[0] <= (own := job.epsilon * factor) <= EPSILONS[1]]
        bad = max(found["banks"], key=lambda bank: bank["rows"])["name"]
        attacks = {"none": None, "flipped labels": world.flipping(bad), "wild updates": world.wild(bad, job.seed)}
        ways = list(AGGREGATIONS) if len(world.places) >= FEWEST_FOR_ROBUST else ["mean"]
        with track("Varying the job", len(epsilons) + len(attacks) * len(ways)) as advance:

            def vary(step: Callable[[bytes], bytes] | None = None, **changes: Any) -> tuple[Figures, Any]:
                if step is None and job.model_copy(update=changes) == job:
                    return {name: value for name, value in found["federated"].items() if name != "gain"}, self._rounds
                result, rounds = Context().run(world.run, job.model_copy(update=changes), step and {bad: step})
                scorer = result.detector.scorer
                advance(1)
                return figures(world.fraud[world.tested], scorer(scorer.coder(self._test_features))), rounds

            found["by_epsilon"] = [{"epsilon": own, **vary(epsilon=own)[0]} for own in sorted([*epsilons, job.epsilon])]
            outcomes = {name: {way: vary(step, aggregation=way)[0] for way in ways} for name, step in attacks.items()}
            found["attacks"] = {"bank": bad, "outcomes": outcomes}
            if job.model == "network":
                plain = job.clipping == "fixed" and not job.importance
                other: Any = {"clipping": "adaptive" if plain else "fixed", "importance": plain}
                found["loss"][_name(job.model_copy(update=other))] = self._losses(vary(**other)[1])


def _name(job: Job) -> str:
    return "trees" if job.model == "trees" else f"{job.clipping} clipping" + " and importance" * job.importance
