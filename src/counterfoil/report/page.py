"""One offline HTML page. A template extends `base.html` and fills its `content` block; all text is escaped."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from counterfoil.evaluation.results import spell
from counterfoil.files.atomic import atomic
from counterfoil.report import charts

NOT_MEASURED = "not measured"


def number(value: float | None) -> str:
    """Counts in full, and other numbers to three decimals, or to two digits where those would all be zero."""
    if value is None:
        return NOT_MEASURED
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else spell(value)


_templates = Environment(
    loader=PackageLoader("counterfoil.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["number"] = number
_templates.globals["charts"] = charts


def render(template: str, *, title: str, **values: Any) -> str:
    return _templates.get_template(template).render(title=title, version=version("counterfoil"), **values)


def write_text(text: str, path: str | Path) -> None:
    """Write a page, or its JSON, whole or not at all."""
    with atomic(Path(path).expanduser()) as scratch:
        scratch.write_text(text, encoding="utf-8")
