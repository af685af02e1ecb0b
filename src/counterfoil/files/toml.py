"""Settings that people type into a TOML file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from counterfoil.errors import CounterfoilError


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CounterfoilError(f"Could not read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise CounterfoilError(f"{path} is not a TOML file in UTF-8: {error}.") from error


def explain(problem: Mapping[str, Any]) -> str:
    """One of the errors that Pydantic found, with the name of its setting."""
    name, message = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
    return f"{name}: {message}" if name else message
