"""The files that a folder or a glob stands for."""

import fnmatch
import glob
import logging
import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

from counterfoil.errors import CounterfoilError
from counterfoil.files.formats import format_name
from counterfoil.files.place import Place

logger = logging.getLogger(__name__)

MOST_PARTS = 100_000

_NOT_DATA = (".", "_", "~$")  # hidden files, Spark's _SUCCESS and Excel's locks
_BLANK_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parts_of(place: Place) -> list[Path]:
    """The data files, in the order of their names, with part-2 before part-10."""
    files = _files(place)
    parts = [path for path in files if format_name(path)]
    if not parts:
        raise CounterfoilError(f"{place} {'matches' if place.is_glob else 'holds'} no data files.")
    if len(parts) > MOST_PARTS:
        raise CounterfoilError(f"{place} has {len(parts):,} parts. The limit is {MOST_PARTS:,}.")
    if other := next((path for path in parts if format_name(path) != format_name(parts[0])), None):
        usual = Counter(path.suffix for path in parts).most_common(1)[0][0]
        raise CounterfoilError(
            f"{place} has files of several formats, such as {parts[0].name} and {other.name}. "
            f"Pick the parts with a glob, such as '{_root(place) / '**' / ('*' + usual)}'."
        )
    if others := [path for path in files if not format_name(path)]:
        logger.warning(f"Left out {len(others):,} file(s) of no known format, such as {others[0].name}.")
    return parts


def partition_of(part: Path, place: Place) -> dict[str, str | None]:
    """The values in the names of a part's folders, as in year=2024/month=5."""
    pairs = (name.split("=", 1) for name in part.relative_to(_root(place)).parts[:-1] if "=" in name)
    return {unquote(name): None if value in ("", _BLANK_PARTITION) else unquote(value) for name, value in pairs if name}


def is_part(path: Path, place: Place) -> bool:
    """Whether `path` is one of the files, or would be once it is written."""
    if path.exists() and any(path.samefile(file) for file in _files(place)):
        return True
    root, resolved = _root(place), path.parent.resolve() / path.name
    if not format_name(path) or not resolved.is_relative_to(root.resolve()):
        return False
    inner = resolved.relative_to(root.resolve())
    pattern = Path(place).relative_to(root) if place.is_glob else Path("**/*")
    if "**" in pattern.parts:
        return _is_data(inner) and fnmatch.fnmatch(inner.as_posix(), pattern.as_posix().replace("**/", "*"))
    return _is_data(inner) and len(inner.parts) == len(pattern.parts) and inner.match(str(pattern))


def _root(place: Place) -> Path:
    """The folder above all the parts."""
    return next((folder for folder in (Path(place), *Path(place).parents) if folder.is_dir()), Path())


def _is_data(inner: Path) -> bool:
    return not any(name.startswith(_NOT_DATA) and "=" not in name for name in inner.parts)


def _files(place: Place) -> list[Path]:
    root = _root(place)
    pattern = str(Path(place).relative_to(root)) if place.is_glob else "**"
    matches = [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    found = {*matches, *(file for match in matches if place.is_glob and match.is_dir() for file in match.rglob("*"))}
    return sorted((path for path in found if path.is_file() and _is_data(path.relative_to(root))), key=_natural)


def _natural(path: Path) -> list[str | int]:
    return [int(piece) if place % 2 else piece for place, piece in enumerate(re.split(r"([0-9]+)", str(path)))]
