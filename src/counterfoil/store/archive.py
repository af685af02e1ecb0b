"""The model file: a zip of versioned JSON and arrays. Loading it runs no code."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Literal, TypeVar

import safetensors.numpy
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError

from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import atomic
from counterfoil.store.record import Record, taken_apart

FORMAT_VERSION = 1
MOST_BYTES = 2 * 1024**3

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    SafetensorError,
    EOFError,
    OSError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)

Content = TypeVar("Content", bound=Record)


class Manifest(BaseModel):
    format: Literal["counterfoil"]
    format_version: int
    written_by: str
    kind: str
    sha256: str = ""  # of the two other members, one after the other


def save(path: Path, kind: str, content: Record) -> None:
    """Write `content` atomically. `kind` tells `counterfoil.load` what to make of it."""
    fields, arrays = taken_apart(content)
    packed = safetensors.numpy.save(arrays)
    manifest = Manifest(
        format="counterfoil",
        format_version=FORMAT_VERSION,
        written_by=version("counterfoil"),
        kind=kind,
        sha256=_digest(fields, packed),
    )
    members = {
        "manifest.json": manifest.model_dump_json(indent=2).encode(),
        "model.json": fields,
        "arrays.safetensors": packed,
    }
    with atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, data in members.items():
            # A bare ZipInfo has a fixed date, so the same model is the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def kind_of(path: Path) -> str:
    with _opened(path) as (_, manifest):
        return manifest.kind


def load(path: Path, kind: str, content: type[Content]) -> Content:
    with _opened(path) as (archive, manifest):
        if manifest.kind != kind:
            raise CounterfoilError(f"{path} holds a {manifest.kind} model, but a {kind} model is needed here.")
        fields, arrays = _read(archive, "model.json"), _read(archive, "arrays.safetensors")
        if _digest(fields, arrays) != manifest.sha256:
            raise ValueError("the members do not belong together")
        return content.model_validate_json(fields, context=safetensors.numpy.load(arrays))


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more is unpacked than the member claims to hold, which the limit was checked against."""
    info = archive.getinfo(name)
    if info.compress_type not in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):  # the others unpack with no bound
        raise ValueError("unknown compression")
    with archive.open(info) as member:
        return member.read(info.file_size)


def _digest(fields: bytes, arrays: bytes) -> str:
    return hashlib.sha256(fields + arrays).hexdigest()


@contextmanager
def _opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, Manifest]]:
    if not path.is_file():
        raise CounterfoilError(f"There is no file {path}.")
    file = path.open("rb")  # before the rest, since a file that may not be read is not a damaged one
    try:
        with file, zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise CounterfoilError(f"{path} unpacks to more than the limit of {MOST_BYTES >> 30} GiB.")
            manifest = Manifest.model_validate_json(_read(archive, "manifest.json"))
            if manifest.format_version > FORMAT_VERSION:
                raise CounterfoilError(
                    f"{path} has model format {manifest.format_version}, and this Counterfoil reads up to "
                    f"format {FORMAT_VERSION}. Upgrade Counterfoil to open it."
                )
            yield archive, manifest
    except CounterfoilError:
        raise
    except _DAMAGE as error:
        # Pydantic wraps what a validator raises, such as the message that a method's extra is missing.
        for problem in error.errors() if isinstance(error, ValidationError) else ():
            cause = problem.get("ctx", {}).get("error")
            if isinstance(cause, CounterfoilError) and isinstance(cause.__cause__, ModuleNotFoundError):
                raise cause from cause.__cause__
        raise CounterfoilError(f"{path} is not a Counterfoil model file, or it is damaged.") from error
