"""A folder that lets an interrupted fit carry on."""

import hashlib
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import ValidationError

from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import atomic
from counterfoil.schema.model import Schema
from counterfoil.store.record import Record

RUN_FILE, STATE_FILE = "run.json", "state.pt"


class _Run(Record):
    digest: str
    seed: int


def seed_of_run(folder: Path, frame: pl.DataFrame, schema: Schema, method: str, seed: int | None) -> int:
    """The seed of the run in `folder`, which is started if there is none. With it, preparing repeats itself exactly."""
    content = frame.hash_rows().to_numpy().tobytes() + f"{schema.model_dump_json()} {method}".encode()
    digest, path = hashlib.sha256(content).hexdigest(), folder / RUN_FILE
    if not path.exists():
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise CounterfoilError(f"{folder} is in use for something else. Give --checkpoint a new or empty folder.")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        run = _Run(digest=digest, seed=int(np.random.default_rng().integers(2**62)) if seed is None else seed)
        with atomic(path) as scratch:
            scratch.write_text(run.model_dump_json())
        return run.seed
    try:
        run = _Run.model_validate_json(path.read_bytes())
    except ValidationError:
        raise CounterfoilError(f"{folder} is not a Counterfoil checkpoint. Give --checkpoint a new folder.") from None
    if run.digest != digest or seed not in (None, run.seed):
        raise CounterfoilError(
            f"The checkpoint in {folder} is of other data, roles, method or seed. Give --checkpoint a new folder."
        )
    return run.seed
