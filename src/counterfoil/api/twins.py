"""Learning a twin of a table or a ledger."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from counterfoil.api.large import Thinned, load_to_learn
from counterfoil.api.model import Content, Model
from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import check_output
from counterfoil.files.options import reading_options
from counterfoil.files.source import Options, Source, load
from counterfoil.generators.private.base import METHOD as PRIVATE_METHOD
from counterfoil.generators.settings import Diary
from counterfoil.generators.twin import learn
from counterfoil.prepare.preparation import ColumnTreatment
from counterfoil.schema.model import Schema

logger = logging.getLogger(__name__)

PATH_SETTINGS = {"privacy_ledger", "review", "checkpoint", "training_report"}


def fit(
    data: Any,
    *,
    method: str | None = None,
    accounts_table: Any = None,
    max_time: float | None = None,
    seed: int | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    privacy_ledger: str | Path | None = None,
    review: str | Path | None = None,
    holdout: Any = None,
    epochs: int | None = None,
    device: str | None = None,
    checkpoint: str | Path | None = None,
    pretrained: str | Path | None = None,
    training_report: str | Path | None = None,
    plot_epochs: Sequence[int] | None = None,
    **options: Unpack[Options],
) -> Model:
    """Learn to make twins of a table or a ledger.

    Parameters
    ----------
    data : path, pandas or Polars frame
    method : str
        By default "chain" for a table and "ledger" for a ledger.
    accounts_table : path, pandas or Polars frame
        One row for each of a ledger's accounts, to be generated with it.
    max_time : float
        Seconds for learning. When they are up, every part keeps what it has learned so far.
    seed : int
        The same seed gives the same model, unless `max_time` cuts it short or `epsilon` adds noise.
    epsilon, delta : float
        Learn under differential privacy.
    privacy_ledger : path
        The file that `epsilon` is charged to.
    review : path
        A review of an earlier model, to learn from.
    holdout : path, pandas or Polars frame
        With `review`: real data that the reviewed model never saw, for the scores before and after.
    epochs : int
        For the neural methods, like the five after it. By default, training stops when it no longer gains.
    device : str
        "cpu", "cuda" or "cuda:N". By default a GPU if there is one.
    checkpoint : path
        A folder that is written after every epoch. The same call carries on from it.
    pretrained : str or path
        The hub name or folder of the language model that "gpt2" starts from.
    training_report : path
        An HTML page with each epoch's score, and real beside generated rows. It shows real values.
    plot_epochs : list of int
        The epochs whose rows that page shows, besides the best.
    **options
        Roles and reading options, as for `read`.
    """
    given = {name: value for name, value in locals().items() if name not in ("data", "accounts_table", "options")}
    if epsilon is not None:  # the ordinary way of loading lets single rows decide types and roles
        from counterfoil.api.private_twins import fit_private

        return fit_private(data, options, accounts_table=accounts_table, **given)
    return fit_sources(*load_sources(data, accounts_table, options, given), options, **given)


def files_named(options: Options, settings: dict[str, Any]) -> list[Any]:
    """The files that a fit reads or writes besides the data, which its output must not replace."""
    return [options.get("schema"), *(settings.get(name) for name in (*PATH_SETTINGS, "holdout"))]


def load_sources(
    data: Any, accounts_table: Any, options: Options, settings: dict[str, Any] | None
) -> tuple[Source, Source | None]:
    """Given the fit's `settings`, a very large ledger is read only as far as it is learned."""
    source = load(data, **options) if settings is None else load_to_learn(data, options, settings)
    if (label := source.schema.roles.label) and source.frame[label].drop_nulls().n_unique() < 2:
        raise CounterfoilError(f"The label {label!r} has only one class. Leave --label out to learn it as it is.")
    if accounts_table is None:
        return source, None
    reading = reading_options(options)
    return source, load(accounts_table, shape="table", **reading)


def fit_sources(source: Source, accounts: Source | None, options: Options, **given: Any) -> Model:
    """`given` has the keywords of `fit`, where None stands for the default."""
    settings = {name: value for name, value in given.items() if value is not None}
    for name in settings.keys() & PATH_SETTINGS:
        settings[name] = Path(settings[name]).expanduser()
    if settings.keys() & {"delta", "privacy_ledger"} or str(settings.get("method")).lower() == PRIVATE_METHOD:
        raise CounterfoilError(f"--delta, --privacy-ledger and the {PRIVATE_METHOD} method go with --epsilon.")
    if "review" in settings:
        from counterfoil.api.reviews import fit_reviewed

        model = fit_reviewed(source, accounts, options, **settings)
    elif "holdout" in settings:
        raise CounterfoilError("--holdout goes with --review. To score a twin, see evaluate.")
    else:
        model = fit_plain(source, accounts, **settings)
    _tell(model.treatment, model.schema)
    return model


def fit_plain(
    source: Source,
    accounts: Source | None,
    *,
    training_report: Path | None = None,
    plot_epochs: Sequence[int] = (),
    **settings: Any,
) -> Model:
    """A model with no formal guarantee and no review. `settings` are for `generators.twin.learn`."""
    inputs = [source.place, accounts.place if accounts else None]
    if training_report:
        check_output(training_report, inputs)
    elif plot_epochs:
        raise CounterfoilError("--plot-epoch goes with --training-report.")
    diary = Diary(tuple(plot_epochs)) if training_report else None
    table = (accounts.frame, accounts.schema) if accounts else None
    thinning = source.thinning if isinstance(source, Thinned) else None
    twin = learn(source.frame, source.schema, accounts=table, diary=diary, thinning=thinning, **settings)
    if training_report and diary:
        from counterfoil.report.training import write_training_report

        write_training_report(diary, twin.method, training_report)
    return Model(
        Content(twin=twin, layout=source.layout, accounts_layout=accounts.layout if accounts else None), inputs
    )


def _tell(treatment: list[ColumnTreatment], schema: Schema) -> None:
    names: dict[str, list[str]] = {}
    for column in treatment:
        counts = f" ({column.kept:,} kept, {column.invented:,} invented)" if column.invented else ""
        names.setdefault(column.action, []).append(column.name + counts)
    if schema.roles.ignore:
        names["dropped"] = schema.roles.ignore
    for action, columns in names.items():
        logger.info(f"{action.capitalize()}: {', '.join(columns)}.")
