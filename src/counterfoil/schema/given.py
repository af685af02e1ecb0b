"""What the user said about the columns, in options or a schema file, checked against the columns there are."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from counterfoil.errors import CounterfoilError
from counterfoil.schema.model import COLUMN_ROLES, Column, Roles, Schema, Shape, as_text
from counterfoil.schema.words import plain, possible_clocks

LIST_OPTIONS = ("kind", "ignore", "keep", "text")
FINDINGS = "findings"  # the part of `inspect`'s JSON that is not schema
NAMES_SHOWN = 12

Finder = Callable[[object], str]


@dataclass
class Given:
    roles: Roles
    settled: set[str]  # roles that are not to be inferred
    shape: Shape | None = None
    columns: dict[str, Column] = field(default_factory=dict)
    text: list[str] = field(default_factory=list)  # columns that are not to be read as numbers or dates
    # Where only some of the rows are at hand: their share of all, and the keys that have several rows each in all.
    share: float = 1.0
    repeating: list[str] = field(default_factory=list)


def refuse(problems: list[str]) -> None:
    """Raise one error for all the problems, if there are any."""
    problems = list(dict.fromkeys(problems))
    if len(problems) > 1:
        raise CounterfoilError("\n  ".join([f"{len(problems)} problems:", *problems]))
    if problems:
        raise CounterfoilError(problems[0])


def listed(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(f"'{name}'" for name in names[:NAMES_SHOWN]) + more


def match_name(name: str, names: list[str]) -> str | None:
    """`name` itself, or the one name that differs from it only in letter case, accents or spacing."""
    if name in names:
        return name
    alike = [other for other in names if plain(other).replace(" ", "") == plain(name).replace(" ", "")]
    return alike[0] if len(alike) == 1 else None


def suggestion(name: str, names: list[str], things: str = "columns") -> str:
    lowered = {other.lower(): other for other in names}
    near = get_close_matches(name.lower(), lowered, n=1)
    return f"Did you mean '{lowered[near[0]]}'?" if near else f"The {things} are {listed(names)}."


def read_schema(path: Path) -> Schema:
    try:
        content = json.loads(path.read_bytes())
        if isinstance(content, dict):
            content.pop(FINDINGS, None)
        return Schema.model_validate(content)
    except OSError as error:
        raise CounterfoilError(f"Could not read the schema file {path}: {error.strerror}.") from error
    except ValidationError as error:
        raise CounterfoilError(f"{path} is not a valid schema: {_faults(error)}.") from error
    except (ValueError, RecursionError) as error:
        raise CounterfoilError(f"{path} is not valid JSON: {error}.") from error


def _faults(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())


def gather(options: Mapping[str, Any], names: list[str]) -> Given:
    """Lay options over the schema, if there is one, and spell every name as the data does."""
    schema = options.get("schema")
    schema = schema if schema is None or isinstance(schema, Schema) else read_schema(Path(schema))
    problems: list[str] = []

    def find(name: object, where: str) -> str:
        found = match_name(str(name), names)
        if found is None:
            problems.append(f"There is no column '{name}' ({where}). {suggestion(str(name), names)}")
        return found or str(name)

    passed = (role for role in Roles.model_fields if options.get(role) not in (None, [], ()))
    roles = {role: _spelled(role, options[role], partial(find, where="--" + role.replace("_", "-"))) for role in passed}
    if schema:
        roles = _over_schema(roles, schema.roles, names, partial(find, where="in the schema"))
    columns = {}
    for column in schema.columns if schema else []:
        if column.name not in roles["ignore"]:
            name = find(column.name, "in the schema")
            columns[name] = column.model_copy(update={"name": name})
    if schema:  # a time of day may yet be joined to its date
        excused = {*roles["ignore"], *possible_clocks(names)}
        problems += lacking([name for name in names if name not in excused], columns)
    shape = str(options.get("shape") or (schema.shape if schema else "")).lower() or None
    if shape not in (None, "table", "ledger"):
        problems.append(f"--as is table or ledger, not '{shape}'.")
    try:
        given = Given(Roles(**roles), set(Roles.model_fields if schema else roles), shape, columns)  # type: ignore[arg-type]
    except ValidationError as error:
        raise CounterfoilError(f"Bad option {_faults(error)}.") from error
    given.text = _spelled("text", options.get("text") or [], partial(find, where="--text"))
    refuse(problems + _conflicts(given.roles, names))
    return given


def lacking(names: list[str], columns: dict[str, Column]) -> list[str]:
    unknown = [name for name in names if name not in columns]
    return [f"The schema lacks {listed(unknown)}. Add each to its columns or to roles.ignore."] if unknown else []


def _over_schema(options: dict[str, Any], roles: Roles, names: list[str], find: Finder) -> dict[str, Any]:
    """The schema's roles, less those that the options replace and those of columns that are ignored or reassigned."""
    # An ignored column may be absent, as it is from a twin.
    ignored = [found for name in roles.ignore if (found := match_name(name, names))] + options.get("ignore", [])
    taken = {*ignored, *roles.ignore, *options.get("kind", []), *(options.get(role) for role in COLUMN_ROLES)}
    kept = {role: name for role in COLUMN_ROLES if (name := getattr(roles, role)) not in taken}
    kept["kind"] = [name for name in roles.kind if name not in taken]
    kept["keep"] = [name for name in roles.keep if name not in ignored]
    if "label" in kept and "label" not in options:
        kept["positive"] = roles.positive
    if "amount" in kept and not options.keys() & {"sign", "money_in"}:
        kept |= {"sign": roles.sign, "money_in": roles.money_in}
    return {role: _spelled(role, value, find) for role, value in kept.items()} | options | {"ignore": ignored}


def _spelled(role: str, value: Any, find: Finder) -> Any:
    if role in LIST_OPTIONS:
        return [find(name) for name in ([value] if isinstance(value, str | int) else value) if name != ""]
    if value is None or value == "":
        return None
    if role in COLUMN_ROLES:
        return find(value)
    if role != "money_in":
        return as_text(value).lower() if role == "sign" else as_text(value)
    pair = value.split("=", 1) if isinstance(value, str) else value
    pair = list(chain(*pair.items())) if isinstance(pair, dict) else pair
    if len(pair) != 2:
        raise CounterfoilError("--money-in takes a column and a value, as in type=CREDIT.")
    values = pair[1] if isinstance(pair[1], list | tuple) else [pair[1]]
    return find(pair[0]), "|".join(map(as_text, values))


def _conflicts(roles: Roles, names: list[str]) -> list[str]:
    uses = [(getattr(roles, role), role) for role in COLUMN_ROLES if getattr(roles, role)]
    uses += [(name, role) for role in ("kind", "ignore") for name in dict.fromkeys(getattr(roles, role))]
    first: dict[str, str] = {}
    problems = [
        f"Column '{name}' is given for both --{first[name]} and --{role}."
        for name, role in uses
        if first.setdefault(name, role) != role
    ]
    if roles.amount and (roles.debit or roles.credit):
        problems.append("Give either --amount, or --debit and --credit.")
    if roles.money_in and roles.money_in[0] in roles.ignore:
        problems.append(f"Column '{roles.money_in[0]}' is given for both --money-in and --ignore.")
    if set(names) <= set(roles.ignore):
        problems.append("Every column is ignored.")
    return problems
