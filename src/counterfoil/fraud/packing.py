"""Classifiers as bytes: XGBoost's own format, and skops for scikit-learn objects. Neither runs code."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from counterfoil.arrays import Array
from counterfoil.fraud.boosting import for_scoring
from counterfoil.fraud.classifiers import FEDERATED, Classifier, Encoding
from counterfoil.fraud.shared import Forest, Network
from counterfoil.store.record import Record, Stored

# All that a model file may build, beyond the types that skops itself trusts.
TRUSTED = [
    *(f"counterfoil.fraud.encoders.{name}Encoder" for name in ("Hybrid", "OneHot", "Integer")),
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    # scikit-learn follows these two's node indices unchecked, so `unpack` checks them.
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
]


class Packed(Record):
    """The names of the members, the booster if one is among them, and the encoder and the others if there are any."""

    names: list[str]
    booster: Stored | None = None
    objects: Stored | None = None
    federated: Network | Forest | None = None

    @classmethod
    def of(cls, encoding: Encoding, members: list[Classifier]) -> Self:
        models = {member.name: member.model for member in members}
        packed = cls(names=list(models))
        packed.federated = models.pop(FEDERATED, None)
        if "xgboost" in models:
            packed.booster = np.frombuffer(models.pop("xgboost").save_raw("ubj"), np.uint8)
        if encoding.encoder is not None:
            import skops.io  # slow to import, and the default detector does not need it

            packed.objects = np.frombuffer(skops.io.dumps([encoding.encoder, list(models.items())]), np.uint8)
        return packed

    def unpack(self, categorical: list[int], columns: int) -> tuple[Encoding, list[Classifier]]:
        if self.federated and not 0 < self.federated.columns <= columns:
            raise ValueError("the federated model reads columns that are not there")
        encoder, others = None, []
        if self.objects is not None:
            import skops.io

            encoder, others = skops.io.loads(self.objects.tobytes(), trusted=TRUSTED)
            width = encoder.transform(np.zeros((1, encoder.n_features_in_))).shape[1]
            if not all(_stays_in_bounds(*tree, width) for tree in _trees(others)):
                raise ValueError("a tree points outside itself")
        models = dict(others) | ({FEDERATED: self.federated} if self.federated else {})
        encoding = Encoding(encoder, categorical, self.federated.columns if self.federated else 0)
        if self.booster is not None:
            models["xgboost"] = for_scoring(bytearray(self.booster))
        return encoding, [Classifier(name, models[name]) for name in self.names]


def _trees(part: Any) -> Iterator[tuple[Array, Array, Array, Array]]:
    """For every tree in `part`: which nodes split, their two children, and their features."""
    if hasattr(part, "children_left"):
        yield part.children_left != -1, part.children_left, part.children_right, part.feature
    elif type(part).__name__ == "TreePredictor":
        nodes = part.nodes
        features = np.where(nodes["is_categorical"], -1, nodes["feature_idx"])
        yield nodes["is_leaf"] == 0, nodes["left"], nodes["right"], features
    else:
        for inner in part if isinstance(part, list | tuple) else getattr(part, "__dict__", {}).values():
            yield from _trees(inner)


def _stays_in_bounds(splits: Array, left: Array, right: Array, feature: Array, width: int) -> bool:
    forward = (np.minimum(left, right) > np.arange(len(splits))) & (np.maximum(left, right) < len(splits))
    return len(splits) > 0 and bool((forward & (feature >= 0) & (feature < width))[splits].all())
