"""A place that data is read from or written to: a file, a folder or glob of parts, or a database.

Settings follow the name as they do in a URL: `book.xlsx?sheet=May`, `postgresql://host/bank?table=ledger`.
"""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_plus

from counterfoil.errors import CounterfoilError

SETTINGS = ("sheet", "table", "query", "if_exists", "version", "currency")
SQLITE_FILES = (".db", ".sqlite", ".sqlite3")

# SQL as people type it has spaces, and runs to the end. Without any, it was encoded for a URL.
_SETTING = re.compile(
    rf"[?&](?:query=(?P<sql>[^&]*\s.*)|(?P<name>{'|'.join(SETTINGS)})=(?P<value>.*?)(?=&\w+=|$))", re.S
)
_URL = re.compile(
    r"(?P<scheme>[a-zA-Z][\w+]+)://(?:(?P<user>[^:/]*)(?::(?P<password>.*))?@)?"
    r"(?P<address>(?:[\w.%-]*|\[[\da-fA-F:]+\])(?::\d{1,5})?(?:/[^@]*)?)",
    re.S,
)
_DRIVER_SETTINGS = re.compile(r"[?&](?=\w+=)")
_WAS_A_URL = re.compile(r"[a-zA-Z][\w+]+:[/\\]")  # pathlib has made one slash of the two


@dataclass(frozen=True)
class Place:
    """What a user named. As text it shows neither a password nor a query."""

    path: Path | None = None  # a file, a folder or a glob, or an SQLite database's file
    url: str | None = field(default=None, repr=False)  # a database server's
    is_database: bool = False
    settings: dict[str, str] = field(default_factory=dict, repr=False, hash=False)
    is_folder: bool = False  # the name ended in a slash, so it is one even before it exists

    @classmethod
    def of(cls, given: "str | os.PathLike[str]") -> "Place":
        if isinstance(given, Place):
            return given
        text = os.fspath(given)
        settings = {} if os.path.exists(text) else dict(map(_setting, _SETTING.finditer(text)))  # noqa: PTH110
        name = _SETTING.sub("", text) if settings else text
        if name.lower().startswith("sqlite:///"):
            return cls(Path(name[len("sqlite:///") :]).expanduser(), None, True, settings)
        if name.lower().startswith("sqlite://"):
            raise CounterfoilError("An SQLite URL is sqlite:///relative.db or sqlite:////absolute.db.")
        if "://" in name:
            return cls(None, _tidy_url(name), True, settings)
        if _WAS_A_URL.match(name) and not os.path.exists(name.partition(":")[0] + ":"):  # noqa: PTH110
            raise CounterfoilError("A URL was given where only a file can be used.")
        is_database, is_folder = name.lower().endswith(SQLITE_FILES), name.endswith(("/", os.sep))
        return cls(Path(name).expanduser(), None, is_database, settings, is_folder)

    @classmethod
    def named_by(cls, data: Any, options: Any = None) -> "Place | None":
        """The place, if `data` names one, and None for a frame or anything else."""
        return cls.of(data).with_defaults(options or {}) if isinstance(data, str | os.PathLike) else None

    def with_defaults(self, options: Any) -> "Place":
        """Take the sheet, table or query from `options`, unless the place has its own."""
        given = {name: str(options[name]) for name in ("sheet", "table", "query") if options.get(name) is not None}
        return (
            self
            if self.settings.keys() & {"sheet", "table", "query"}
            else replace(self, settings=self.settings | given)
        )

    def allow(self, *names: str) -> None:
        """Refuse the settings that would have no effect."""
        if others := [name for name in self.settings if name not in names]:
            raise CounterfoilError(f"{self._where} takes no {others[0]} here. Leave it out.")

    @property
    def is_glob(self) -> bool:
        return not (self.is_database or self.path is None or self.path.exists()) and bool(
            set(str(self.path)) & set("*?[")
        )

    @property
    def has_parts(self) -> bool:
        return self.is_glob or (not self.is_database and self.path is not None and self.path.is_dir())

    @property
    def name(self) -> str:
        """A short name, for messages and reports."""
        last = self.path.name or self.path.resolve().name if self.path else self._where.rpartition("/")[2]
        return last + self._part

    @property
    def _where(self) -> str:
        if self.url is None:
            return str(self.path)
        found = _URL.fullmatch(_DRIVER_SETTINGS.split(self.url)[0])
        assert found
        return f"{found['scheme']}://{found['address']}"

    @property
    def _part(self) -> str:
        shown = [f"?{name}={self.settings[name]}" for name in ("table", "sheet") if name in self.settings]
        return "?query=..." if "query" in self.settings else "".join(shown[:1])

    def __str__(self) -> str:
        return self._where + self._part

    def __fspath__(self) -> str:
        return self._where

    def __getstate__(self) -> dict[str, Any]:
        """Estimators remember their input, and scikit-learn's users pickle estimators."""
        settings = {name: value for name, value in self.settings.items() if name != "query"}
        return vars(self) | {"url": self.url and self._where, "settings": settings}


def _setting(found: re.Match[str]) -> tuple[str, str]:
    if found["sql"]:
        return "query", found["sql"]
    return found["name"], (unquote_plus if found["name"] == "query" else unquote)(found["value"])


def _tidy_url(url: str) -> str:
    """The URL with its password percent-encoded, which people seldom do."""
    start, *settings = _DRIVER_SETTINGS.split(url)
    if not (found := _URL.fullmatch(start)):
        raise CounterfoilError("A database's URL is written postgresql://USER:PASSWORD@HOST:PORT/DATABASE?table=NAME.")
    if found["scheme"].lower() in ("http", "https", "ftp", "sftp", "s3", "gs", "az", "abfs", "hdfs", "file"):
        raise CounterfoilError(f"A URL names a database. For {found['scheme']}://, give the path of a local copy.")
    user, password = (
        re.sub(r"[@:/?&#\[\]\s]", lambda mark: f"%{ord(mark[0]):02X}", found[part] or "")
        for part in ("user", "password")
    )
    login = f"{user}:{password}@" if password else f"{user}@" if user else ""
    scheme = re.sub(r"^postgres\b", "postgresql", found["scheme"].lower())
    return f"{scheme}://{login}{found['address']}" + "?" * bool(settings) + "&".join(settings)
