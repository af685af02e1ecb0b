"""Groups of options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

Command = Callable[..., None]


def option(flag: str, kind: Any, metavar: str | None, text: str, panel: str | None = None) -> Any:
    return Annotated[kind | None, typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel)]


def with_group(group: Mapping[str, Any], parameter: str) -> Callable[[Command], Command]:
    """Give a command a group's options. It receives those that were passed as one dictionary, in `parameter`."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [given for name, given in signature.parameters.items() if name != parameter]
        shared = {name: annotation for name, annotation in group.items() if name not in signature.parameters}

        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            values = {name: arguments.pop(name, None) for name in shared}
            passed = {name: value for name, value in values.items() if value not in (None, [])}
            command(**arguments, **{parameter: passed})

        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in shared.items()
        ]
        run.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {given.name: given.annotation for given in (*own, *added)}
        return run

    return decorate
