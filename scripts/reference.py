"""Writes docs/commands.md and docs/python.md from the code. Run it after changing an option or a public name."""

import dataclasses
import inspect
import re
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel

import counterfoil
from counterfoil.cli.main import app

DOCS = Path(__file__).parents[1] / "docs"
LINE_LENGTH = 110
PLACEHOLDERS = {"int": "N", "float": "X", "path": "PATH"}

COMMANDS_HEAD = """\
# Command reference

Every command and option, as `--help` gives them. `scripts/reference.py` writes this page from the code.

Messages and progress go to stderr. The exit status is 0 on success, 1 when `evaluate --strict` fails, 2 for bad
input and 130 after Ctrl-C. `counterfoil --version` prints the version."""

PYTHON_HEAD = """\
# Python reference

Every public name of `import counterfoil as cf`. `scripts/reference.py` writes this page from the code.

A keyword means what the [command's option](commands.md) of the same name does, with `_` for `-` and `shape` for `--as`.
`**Options` and the like stand for [shared keywords](#shared-keywords). The scikit-learn estimators also have that
library's usual methods, such as `fit` and `transform`. The package has type annotations, which this page leaves out.
Messages go to the logger `counterfoil`."""

Row = tuple[str, str]


def pages() -> dict[Path, str]:
    written = {"commands.md": command_reference(), "python.md": python_reference()}
    return {DOCS / name: "\n\n".join(filter(None, parts)) + "\n" for name, parts in written.items()}


def command_reference() -> Iterator[str]:
    commands = dict(commands_of(typer.main.get_command(app)))
    panels = {name: panels_of(command) for name, command in commands.items()}
    users = defaultdict(list)
    for name, own in panels.items():
        for panel in own.items():
            users[panel].append(name)
    # A title is listed once, in the form that the most commands have. Any other form stays with its command.
    shared = {title: rows for (title, rows), names in sorted(users.items(), key=lambda u: len(u[1])) if names[1:]}
    shared.pop("", None)

    yield COMMANDS_HEAD
    yield ", ".join(link(f"`{name}`") for name in commands)
    for name, command in commands.items():
        yield f"## {name}"
        yield f"```text\ncounterfoil {name} {usage(command)}\n```"
        yield command.help
        also = [title for title, rows in panels[name].items() if shared.get(title) == rows]
        for title, rows in panels[name].items():
            if title not in also:
                yield table((title or "Argument or option", "Meaning"), rows)
        if also:
            yield f"Shared options: {', '.join(map(link, also))}."
    yield "## Shared options"
    for title, rows in sorted(shared.items()):
        yield f"### {title}"
        yield table(("Option", "Meaning"), rows)


def commands_of(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_of(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def panels_of(command: Any) -> dict[str, tuple[Row, ...]]:
    panels: dict[str, tuple[Row, ...]] = {"": ()}
    for parameter in command.params:
        title = parameter.rich_help_panel or ""
        panels[title] = (*panels.get(title, ()), (f"`{spelling(parameter)}`", meaning(parameter)))
    return panels


def usage(command: Any) -> str:
    required = [spelling(parameter).split(", ")[-1] for parameter in command.params if parameter.required]
    return " ".join([*required, "[OPTIONS]"])


def spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    flags = ", ".join(sorted(parameter.opts + parameter.secondary_opts, key=lambda flag: not flag.startswith("--")))
    return flags if parameter.is_flag else f"{flags} {parameter.metavar or placeholder(parameter)}"


def placeholder(parameter: Any) -> str:
    kind = parameter.display_type(None).lower()
    return next((shown for name, shown in PLACEHOLDERS.items() if name in kind), "TEXT")


def meaning(parameter: Any) -> str:
    default = f" By default {parameter.show_default}." if isinstance(parameter.show_default, str) else ""
    return (parameter.help or "") + default


def python_reference() -> Iterator[str]:
    public = {name: getattr(counterfoil, name) for name in sorted(counterfoil.__all__, key=str.lower)}
    groups: set[type] = set()
    yield PYTHON_HEAD
    for heading, wanted in (("Functions", inspect.isfunction), ("Classes", inspect.isclass)):
        chosen = {name: value for name, value in public.items() if wanted(value)}
        yield f"## {heading}"
        yield ", ".join(link(f"`{name}`") for name in chosen)
        for name, value in chosen.items():
            yield f"### {name}"
            yield from entry(f"cf.{name}", value, groups)
    yield "## Shared keywords"
    for group in sorted(groups, key=lambda group: group.__name__):
        yield f"### {group.__name__}"
        yield ", ".join(f"`{name}`" for name in group.__annotations__)


def entry(name: str, value: Any, groups: set[type]) -> Iterator[str]:
    """Adds to `groups` the TypedDicts of keywords that the entry refers to."""
    is_record = isinstance(value, type) and (issubclass(value, BaseModel) or dataclasses.is_dataclass(value))
    if not is_record and is_called_by_users(value):
        yield f"```text\n{call(name, value, groups)}\n```"
    yield markdown(inspect.cleandoc(value.__doc__ or ""))
    if is_record:
        yield f"Fields: {', '.join(f'`{field}`' for field in inspect.signature(value).parameters)}."
    if inspect.isclass(value) and (rows := list(members(value, groups))):
        yield table(("Member", "Meaning"), rows)


def is_called_by_users(value: Any) -> bool:
    """Results such as a `Model` come from other calls, and are not made directly."""
    if inspect.isfunction(value):
        return True
    return hasattr(value, "get_params") or value in (counterfoil.Review, counterfoil.PrivacyLedger)


def members(cls: type, groups: set[type]) -> Iterator[Row]:
    """Methods and properties that have a docstring of ours."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("counterfoil")]
    for name in dict.fromkeys(name for base in ours for name in vars(base) if not name.startswith("_")):
        member = getattr(cls, name, None)
        function = member.fget if isinstance(member, property) else member
        if inspect.isroutine(function) and function.__doc__ and function.__module__.startswith("counterfoil"):
            shown = call(name, member, groups, wrap=False) if function is member else name
            yield f"`{shown}`", " ".join(function.__doc__.split())


def call(name: str, value: Any, groups: set[type], *, wrap: bool = True) -> str:
    """A signature without annotations. `**Name` stands for a group of shared keywords."""
    shown = []
    for parameter in inspect.signature(value).parameters.values():
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            (group,) = typing.get_args(parameter.annotation)
            groups.add(group)
            parameter = parameter.replace(name=group.__name__)
        if parameter.name != "self":
            shown.append(parameter.replace(annotation=parameter.empty))
    text = f"{name}{inspect.Signature(shown)}"
    return re.sub(rf"(?=.{{{LINE_LENGTH}}})(.{{1,{LINE_LENGTH}}},) ", "\\1\n    ", text) if wrap else text


def markdown(docstring: str) -> str:
    """NumPy-style sections become lists."""
    paragraphs = []
    for paragraph in docstring.split("\n\n"):
        heading, body = re.fullmatch(r"(?:(\w+)\n-+\n)?(.*)", paragraph, re.DOTALL).groups()
        if heading or "\n    " in body:
            body = "\n".join(map(list_item, re.split(r"\n(?=\S)", body)))
        paragraphs.append(f"{heading}:\n\n{body}" if heading else body)
    return "\n\n".join(paragraphs)


def list_item(text: str) -> str:
    first, _, rest = text.partition("\n")
    names, _, kind = first.partition(" : ")
    return f"- `{names}`" + (f" ({kind})" if kind else "") + (f": {' '.join(rest.split())}" if rest else "")


def link(heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}](#{anchor})"


def escaped(cell: str) -> str:
    return cell.replace("|", r"\|")


def table(headings: Row, rows: Iterable[Row]) -> str:
    lines = [f"| {' | '.join(map(escaped, row))} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---|---|", *lines[1:]])


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
