"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from counterfoil.errors import CounterfoilError


def check_output(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or is one of the inputs."""
    if path.is_dir():
        raise CounterfoilError(f"{path} is a folder. Give a file name for the output.")
    if not path.parent.is_dir():
        raise CounterfoilError(f"The folder {path.parent} does not exist.")
    if path.exists() and any(source and source.exists() and path.samefile(source) for source in inputs):
        raise CounterfoilError(f"{path} is an input, and inputs are never overwritten. Choose another output.")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, which replaces `path` only if the block succeeds."""
    check_output(path)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".counterfoil-") as folder:
            scratch = Path(folder, path.name)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
    except OSError as error:
        raise CounterfoilError(f"Could not write {path}: {error.strerror or error}.") from error
