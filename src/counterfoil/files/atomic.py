"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from counterfoil.errors import CounterfoilError
from counterfoil.files.parts import is_part
from counterfoil.files.place import Place

_folders: "WeakSet[tempfile.TemporaryDirectory[str]]" = WeakSet()


def check_output(output: "str | os.PathLike[str]", inputs: Iterable[Any] = ()) -> None:
    """Refuse, before any work is done, a file that cannot be written or is one of the inputs.

    `inputs` may hold anything that a user passed: those that name no place are skipped.
    """
    if (path := Place.of(output).path) is None:
        raise CounterfoilError("A URL was given where only a file can be used.")
    if path.is_dir():
        raise CounterfoilError(f"{path} is a folder. Give a file name for the output.")
    if not path.parent.is_dir():
        raise CounterfoilError(f"The folder {path.parent} does not exist.")
    for source in filter(None, map(Place.named_by, inputs)):
        if source.has_parts and is_part(path, source):
            raise CounterfoilError(f"{path} would be part of the input {source}. Choose an output outside it.")
        if path.exists() and source.path and source.path.exists() and path.samefile(source.path):
            raise CounterfoilError(f"{path} is an input, and inputs are never overwritten. Choose another output.")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, which replaces `path` only if the block succeeds."""
    check_output(path)
    with scratch_beside(path) as folder:
        scratch = folder / path.name
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A folder on the same disk in which to prepare `path`. It is removed afterwards, whatever happens."""
    try:
        _folders.add(holder := tempfile.TemporaryDirectory(dir=path.parent, prefix=".counterfoil-"))
        with holder as folder:
            yield Path(folder)
    except OSError as error:
        raise CounterfoilError(f"Could not write {path}: {error.strerror or error}.") from error


def discard_unfinished() -> None:
    """For a process that is about to exit at once. Ctrl-C can break into the very code that would tidy up."""
    for folder in list(_folders):
        folder.cleanup()
