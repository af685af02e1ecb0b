"""Reading, writing, converting and inspecting data."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from counterfoil.files import write as writing
from counterfoil.files.atomic import atomic
from counterfoil.files.formats import is_statement
from counterfoil.files.frames import from_frame
from counterfoil.files.layout import ColumnLayout, Layout, NumberStyle
from counterfoil.files.place import Place
from counterfoil.files.source import Options, load, load_like
from counterfoil.schema.canonical import canonical as in_canonical_form
from counterfoil.schema.cautions import find_cautions, mixed_currencies
from counterfoil.schema.given import FINDINGS
from counterfoil.schema.ledger import to_ledger
from counterfoil.schema.model import Schema


def read(path: writing.Named, **options: Unpack[Options]) -> pl.DataFrame:
    """Read a file, a folder or glob of parts, or a database URL as a typed Polars frame, in its own order."""
    return load(path, **options).frame


def write(data: Any, path: writing.Named, *, like: writing.Named | None = None, **options: Unpack[Options]) -> None:
    """Write a pandas or Polars frame to a database URL, or in the format that the extension names.

    With `like`, data with the same columns, take over its separator, quoting, spellings and dtypes.
    `options` are for reading that data, or without it give the roles for a statement format.
    """
    if like is not None:
        output = writing.check_data_output(path, [Place.of(like).with_defaults(options)])
        model = load(like, **options)
        frame = load_like(data, model, optional=model.schema.names, keep_extra=True).frame
        return writing.write(frame, output, model.layout, model.schema)
    output = Place.of(path).with_defaults(options)
    if is_statement(output.path):
        source = load(data, **{"shape": "ledger", **options})  # type: ignore[arg-type]
        return writing.write(source.frame, output, source.layout, source.schema)
    frame, layout = from_frame(data)
    writing.write(frame, output, layout)


def convert(path: writing.Named, output: writing.Named, *, canonical: bool = False, **options: Unpack[Options]) -> None:
    """Write data again in the format of `output`.

    With `canonical`, the columns account, time, amount, balance and party come first, the oldest row comes first,
    and money in is positive.
    """
    output = writing.check_data_output(output, [Place.of(path).with_defaults(options), options.get("schema")])
    if canonical or is_statement(output.path):
        options["shape"] = "ledger"
    source = load(path, **options)
    if not canonical or is_statement(output.path):  # a statement has one form anyway
        return writing.write(source.frame, output, source.layout, source.schema)
    money = {name: ColumnLayout(label=name, number=NumberStyle(min_decimals=2)) for name in ("amount", "balance")}
    writing.write(in_canonical_form(source.frame, source.schema), output, Layout(columns=money))


@dataclass
class Inspection:
    """What `inspect` found. `schema` can be edited and passed as `schema=` to anything that reads data."""

    schema: Schema
    rows: int
    blank: dict[str, int]
    distinct: dict[str, int]
    ledger: dict[str, Any] | None
    rules: list[str]
    cautions: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The schema, with everything else under `findings`."""
        schema = self.schema.model_dump(mode="json")
        schema["columns"] = [column.model_dump(exclude_none=True) for column in self.schema.columns]
        return schema | {FINDINGS: {name: value for name, value in vars(self).items() if name != "schema"}}

    def to_json(self, path: Path | str | None = None) -> str:
        """The text of a schema file, also written to `path` if there is one."""
        text = json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n"
        if path is not None:
            with atomic(Path(path).expanduser()) as scratch:
                scratch.write_text(text, encoding="utf-8")
        return text


def inspect(data: Any, **options: Unpack[Options]) -> Inspection:
    """The types, roles and exact rules of a file or frame, and what in it would mislead a model."""
    from counterfoil.prepare.rules import find_rules  # not needed to read or write

    source = load(data, **options)
    frame, schema = source.frame, source.schema
    styles = {name: column.number for name, column in source.layout.columns.items() if column.number}
    cautions = [mixed_currencies(name, len(s.currencies)) for name, s in styles.items() if len(s.currencies) > 1]
    return Inspection(
        schema=schema,
        rows=len(frame),
        blank={column.name: column.null_count() for column in frame},
        distinct={column.name: column.n_unique() - column.has_nulls() for column in frame},
        ledger=_ledger_facts(frame, schema) if schema.shape == "ledger" else None,
        rules=[rule.describe() for rule in find_rules(frame, schema)],
        cautions=cautions + find_cautions(frame, schema),
    )


def _ledger_facts(frame: pl.DataFrame, schema: Schema) -> dict[str, Any]:
    ledger = to_ledger(frame, schema)
    days = frame[schema.roles.time or ""].dt.date()
    return {
        "accounts": int(ledger.account[-1]) + 1,
        "first_day": str(days.min()),
        "last_day": str(days.max()),
        "convention": ledger.form.convention,
        "net_amount": int(ledger.amount.sum()) / 10**ledger.form.decimals,
        "balance_breaks": None if ledger.balance is None else ledger.breaks,
        "rounding": ledger.form.tolerance / 10**ledger.form.decimals,
    }
