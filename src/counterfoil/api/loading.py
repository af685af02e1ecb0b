"""Opening a model file of any kind."""

from pathlib import Path
from typing import Any

from counterfoil.store.archive import kind_of


def load(path: str | Path) -> Any:
    """Open a saved `Model` or `FraudDetector`. No code in the file is run."""
    path = Path(path).expanduser()
    # Each kind brings its own heavy imports.
    if kind_of(path) == "detector":
        from counterfoil.api.detectors import load_detector

        return load_detector(path)
    from counterfoil.api.model import load_twin

    return load_twin(path)
