"""Scoring twins."""

import hashlib
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl
import xgboost

from counterfoil.errors import CounterfoilError
from counterfoil.evaluation.charts import charts
from counterfoil.evaluation.exhibits import Treatment
from counterfoil.evaluation.policy import read_policy
from counterfoil.evaluation.results import Evaluation, File, Purpose, Status
from counterfoil.evaluation.run import Twin, check_study, judged
from counterfoil.evaluation.study import Sample, Study
from counterfoil.files.atomic import check_output
from counterfoil.files.options import reading_options
from counterfoil.files.place import Place
from counterfoil.files.source import Options, Source, load, load_like
from counterfoil.generators.request import check_seed
from counterfoil.report import evaluation as views
from counterfoil.report.page import write_text
from counterfoil.schema.given import listed

if TYPE_CHECKING:
    from counterfoil.api.model import Model

MOST_TWINS = 20
LIBRARIES = ("counterfoil", "numpy", "polars", "scipy", "numba")
HASHED_ROWS = 50_000


class Report:
    """Scores and verdicts. `results` holds them as plain data, with one entry in `results.twins` for each twin."""

    def __init__(self, results: Evaluation, inputs: Sequence[Any] = ()) -> None:
        self.results, self._inputs = results, inputs

    @property
    def verdicts(self) -> dict[str, dict[Purpose, Status]]:
        """For each twin: "pass", "fail" or "not measured" for "testing", "training" and "sharing"."""
        return {twin.name: {key: found.status for key, found in twin.verdicts.items()} for twin in self.results.twins}

    @property
    def passed(self) -> bool:
        """No verdict failed, and privacy was measured."""
        return all("fail" not in found.values() and found["sharing"] == "pass" for found in self.verdicts.values())

    def to_dict(self) -> dict[str, Any]:
        """The results, as the JSON holds them."""
        return self.results.model_dump(mode="json")

    def to_json(self, path: str | Path | None = None) -> str:
        """The results as JSON, also written to `path` if it is given."""
        return self._written(self.results.model_dump_json(indent=2) + "\n", path)

    def to_html(self, path: str | Path | None = None) -> str:
        """The report as one page, also written to `path` if it is given."""
        return self._written(views.html(self.results), path)

    def show(self) -> None:
        """Print the scores and verdicts."""
        views.show(self.results)

    def __repr__(self) -> str:
        return f"Report({self.verdicts})"

    def _written(self, text: str, path: str | Path | None) -> str:
        if path is not None:
            check_output(Path(path), self._inputs)
            write_text(text, path)
        return text


def evaluate(
    real: Any,
    synthetic: Any,
    *,
    holdout: Any = None,
    policy: str | Path | Mapping[str, Any] | None = None,
    model: "Model | str | Path | None" = None,
    treatment: Sequence[Treatment] | None = None,
    seed: int | None = None,
    **options: Unpack[Options],
) -> Report:
    """Score the output of any generator for validity, fidelity, utility and privacy.

    Parameters
    ----------
    real : path, pandas or Polars frame
        The data that the generator learned from.
    synthetic : the same, a list of them, or a dict of them by name
    holdout : the same
        Real rows or accounts, set aside at random before the generator learned. Utility and privacy need them.
    policy : path or mapping
        Thresholds that replace the defaults.
    model : Model or path
        The model that the twin was drawn from. The report then states its privacy guarantee and its `treatment`.
    treatment : list
        A Counterfoil model's `treatment`, which says what became of each column.
    seed : int
        0 unless given, so that a verdict does not change by asking again.
    **options
        Roles and reading options, as for `read`.
    """
    check_seed(seed)
    rules, named, seed = read_policy(policy), _named(synthetic), seed or 0
    maker = None if model is None else _maker(model, len(named))
    source = load(real, **options)
    held = None if holdout is None else _like(holdout, source, "the holdout", options)
    others = {name: _like(data, source, name, options, keep_extra=True) for name, data in named.items()}
    study = Study(source.frame, held.frame if held else None, source.schema, seed)
    twins = {name: _twin(study, other, name) for name, other in others.items()}
    samples = [twin.sample for twin in twins.values()]
    check_study(study)
    results, notes = judged(twins, rules, treatment or (maker.treatment if maker else ()))
    found = Evaluation(
        twins=results,
        notes=notes,
        guarantee=maker.guarantee if maker else None,
        charts=charts(study, samples),
        real=_file(source, study.real, "real"),
        holdout=_file(held, study.holdout, "holdout") if held and study.holdout else None,
        data=source.schema,
        policy=rules.model_dump(),
        seed=seed,
        versions={name: version(name) for name in LIBRARIES}
        | {"xgboost": xgboost.__version__, "python": platform.python_version()},
    )
    # Samples refer to each other, so their arrays would otherwise stay until Python next looks for cycles.
    for subject in (study, *study.reals, *samples):
        vars(subject).clear()
    places = (own.place for own in (source, held, *others.values()) if own)
    return Report(found, [model, policy, options.get("schema"), *places])


def _maker(model: "Model | str | Path", twins: int) -> "Model":
    from counterfoil.api.model import Model, load_twin

    if twins > 1:
        raise CounterfoilError("--model goes with one twin, the one that was drawn from it.")
    return model if isinstance(model, Model) else load_twin(Path(model).expanduser())


def _named(synthetic: Any) -> dict[str, Any]:
    if isinstance(synthetic, Mapping):
        named = {str(name): data for name, data in synthetic.items()}
    else:
        given = list(synthetic) if isinstance(synthetic, list | tuple) else [synthetic]
        names = [own.name if (own := Place.named_by(data)) else "twin" for data in given]
        named = {
            name if names.count(name) == 1 else f"{name} {place}": data
            for place, (name, data) in enumerate(zip(names, given, strict=True), 1)
        }
    if not 1 <= len(named) <= MOST_TWINS:
        raise CounterfoilError(f"Give from 1 to {MOST_TWINS} synthetic files, not {len(named)}.")
    return named


def _like(data: Any, source: Source, name: str, options: Options, *, keep_extra: bool = False) -> Source:
    reading = reading_options(options)
    try:
        return load_like(data, source, keep_extra=keep_extra, **reading)
    except CounterfoilError as error:
        if (place := Place.named_by(data)) and place.name in str(error):
            raise
        raise CounterfoilError(f"Could not use {name}. {error}") from error


def _twin(study: Study, source: Source, name: str) -> Twin:
    """A column that the real data lacks could hold anything, and no verdict on the file could cover it."""
    schema = study.schema
    unjudged = [column for column in source.frame.columns if column not in schema.names]
    if extra := [column for column in unjudged if column not in schema.roles.ignore]:
        raise CounterfoilError(f"{name} has columns that the real data lacks: {listed(extra)}. Remove them.")
    sample = Sample(study, pl.DataFrame([source.frame[column] for column in schema.names]), "twin")
    return Twin(sample, _file(source, sample, name), unjudged)


def _file(source: Source, sample: Sample, name: str) -> File:
    return File(
        name=source.place.name if source.place else name,
        hashed="file" if source.path else "frame",
        sha256=file_hash(source.path) if source.path else _frame_hash(sample.written),
        rows=source.frame.height,
        accounts=sample.owners if sample.study.people == "accounts" else None,
    )


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _frame_hash(frame: pl.DataFrame) -> str:
    digest = hashlib.sha256()
    for place, part in enumerate(frame.iter_slices(HASHED_ROWS)):
        digest.update(part.write_csv(include_header=not place).encode())
    return digest.hexdigest()
