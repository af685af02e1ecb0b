"""The few scores shown for each twin."""

from pathlib import Path
from typing import Any

from cases import PARTS

import counterfoil as cf

SHOWN = {
    "column_shapes": "Shapes",
    "detection": "Detection AUC",
    "account_detection": "Account AUC",
    "reconciliation": "Unreconciled",
    "utility": "Skill kept",
    "nearest_share": "Nearer to train",
    "near_copies": "Near copies",
}


def score(folder: Path, name: str, roles: dict[str, Any], seed: int) -> dict[str, float]:
    """Score a generator's twin, and leave the whole report beside it."""
    train, holdout = (folder / part for part in PARTS)
    report = cf.evaluate(train, folder / f"{name}.parquet", holdout=holdout, seed=seed, **roles)
    report.to_json(folder / f"{name}.report.json")
    found = {key: value for section in report.results.twins[0].scores.values() for key, value in section.items()}
    return {key: found[key].twin.value for key in SHOWN if key in found and found[key].twin}
