"""The public schema, and the features that follow from it alone."""

import logging
from pathlib import Path

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.layout import ColumnLayout, Layout
from counterfoil.fraud.detector import Form
from counterfoil.fraud.inputs import Inputs, check_label, choose_inputs
from counterfoil.fraud.settings import Settings
from counterfoil.history.marks import money_columns
from counterfoil.privacy.guarantee import Unit
from counterfoil.schema.given import read_schema
from counterfoil.schema.leaks import label_leaks
from counterfoil.schema.model import NUMERIC, Column, Roles, Schema

log = logging.getLogger(__name__)

MOST_OUTSIDE = 0.5
OPPOSITES = [("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y")]
DTYPES = {"date": pl.Date(), "timestamp": pl.Datetime("us"), **dict.fromkeys(NUMERIC, pl.Float64())}


def agreed(given: Schema | str | Path) -> Schema:
    """A public schema, once it is known that a detector can be trained on it."""
    schema = given if isinstance(given, Schema) else read_schema(Path(given).expanduser())
    public_inputs(schema, Settings.of())
    return schema


def unit_of(schema: Schema) -> Unit:
    return "account" if schema.roles.account else "row"


def classes_of(schema: Schema) -> tuple[str, str]:
    """The label's values for genuine and for fraud."""
    label, positive = schema.roles.label, schema.roles.positive
    if label not in schema.names or label is None or positive is None:
        raise CounterfoilError("The schema must name the label and its value for fraud, in roles.label and .positive.")
    for pair in [schema[label].categories] if schema[label].categories else OPPOSITES:
        others = [value for value in pair or () if value.lower() != positive.lower()]
        if len(others) == 1 and len(pair or ()) == 2:
            return others[0], positive
    raise CounterfoilError(f"The schema must list the two values of the label {label!r}, as that column's categories.")


def form_of(schema: Schema, layout: Layout | None = None) -> Form:
    """Without a bank's own layout, the model file says nothing of how any bank spells its data."""
    column, (genuine, fraud) = schema[str(schema.roles.label)], classes_of(schema)
    layout = layout or Layout(columns={name: ColumnLayout(label=name) for name in schema.names})
    if column.type == "boolean":
        return Form(layout=layout, classes=(genuine.lower() == "true", fraud.lower() == "true"))
    if column.held_as != "text" and all(value.removeprefix("-").isdigit() for value in (genuine, fraud)):
        return Form(layout=layout, classes=(int(genuine), int(fraud)))
    return Form(layout=layout, classes=(genuine, fraud))


def draft_schema(frame: pl.DataFrame, schema: Schema) -> Schema:
    """An inferred schema made fit to agree on: with the label's two values, and without columns that give it away."""
    label = check_label(frame, schema)
    leaks = _leaks(frame, schema)
    for name in leaks:
        log.warning(f"Column {name!r} gives the label away and is left out. To use it all the same: --keep {name}")
    roles = schema.roles.model_dump() | {"ignore": [*schema.roles.ignore, *leaks]}
    roles |= {role: None for role, name in roles.items() if name in leaks and role != "positive"}
    roles["kind"] = [name for name in schema.roles.kind if name not in leaks]
    columns = [column.model_copy() for column in schema.columns if column.name not in leaks]
    draft = Schema(shape=schema.shape, columns=columns, roles=Roles(**roles))
    draft[label].categories = frame[label].drop_nulls().unique().cast(pl.String).sort().to_list()
    return draft


def _leaks(frame: pl.DataFrame, schema: Schema) -> list[str]:
    roles = schema.roles
    needed = (*roles.keep, roles.account, roles.time, *money_columns(roles))
    return [name for name in label_leaks(frame, schema) if name not in needed]


def check_rows(frame: pl.DataFrame, schema: Schema) -> list[str]:
    """Refuse typed rows that cannot be trained on under the schema. Returns, and logs, what is only doubtful."""
    classes, label = classes_of(schema), str(schema.roles.label)
    given = frame[label].drop_nulls().cast(pl.String).str.to_lowercase()
    if strange := (~given.is_in([value.lower() for value in classes])).sum():
        raise CounterfoilError(f"Column {label!r} has {strange:,} values that are not {' or '.join(classes)}.")
    if given.is_empty():
        raise CounterfoilError(f"Column {label!r} is blank in every row.")
    doubts = [doubt for column in schema.columns if column.name != label and (doubt := _doubt(frame, column))]
    if given.n_unique() == 2:
        doubts += [f"Column {name!r} gives the label away, and is best ignored." for name in _leaks(frame, schema)]
    for doubt in doubts:
        log.warning(doubt)
    return doubts


def _doubt(frame: pl.DataFrame, column: Column) -> str | None:
    name, values = column.name, frame[column.name].drop_nulls()
    if values.is_empty():
        return f"Column {name!r} is blank in every row."
    if column.bounds:
        outside, what = int((~values.is_between(*column.bounds)).sum()), "outside the schema's bounds"
    elif column.categories:
        outside, what = int((~values.cast(pl.String).is_in(column.categories)).sum()), "not in the schema's categories"
    else:
        return None
    text = f"Column {name!r} has {outside:,} of {len(values):,} values that are {what}."
    if outside > MOST_OUTSIDE * len(values):
        raise CounterfoilError(f"{text} Is it in other units or codes?")
    return text if outside else None


def public_inputs(schema: Schema, settings: Settings) -> Inputs:
    """A row's features depend on its own account's rows at most, or one unit could move the others' gradients."""
    classes = pl.DataFrame({schema.roles.label or "": list(classes_of(schema))})
    inputs = choose_inputs(classes, schema, settings, find_leaks=False, quiet=True)
    if inputs.history and schema.roles.account:
        inputs.history.across_accounts = False
    else:
        inputs.history = None
    if not inputs.columns and not inputs.history:
        raise CounterfoilError("No column is left to learn from.")
    return inputs


def features_of(inputs: Inputs) -> list[Column]:
    """Each feature as a number or a category, with what is publicly known of its values."""
    blanks = [pl.Series(column.name, [None], DTYPES.get(column.type, pl.String)) for column in inputs.data.columns]
    features = inputs.features(pl.DataFrame(blanks).drop(str(inputs.data.roles.label)))
    own = {name: inputs.data[name] for name in inputs.columns}
    own |= {
        name: Column(name=name, type="category", categories=["false", "true"])
        for name, column in own.items()
        if column.type == "boolean"
    }
    return [own.get(name) or Column(name=name, type="float", bounds=_bounds(name)) for name in features.columns]


def _bounds(derived: str) -> tuple[float, float]:
    """The usual range of a calendar part or a history feature."""
    detail = derived.rpartition(": ")[2]
    known = {"weekday": 8, "hour": 24, "roundness": 8, "rate": 1, "log": 16, "seconds": 2**23}
    if detail.startswith(("z-score", "days before")):
        return (-8.0, 8.0) if detail == "z-score" else (-(2.0**15), 2.0**15)
    return 0.0, float(known.get(detail.split()[0], 256))
