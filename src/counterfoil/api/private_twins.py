"""Twins under differential privacy: refuse what the guarantee cannot cover, pay, learn, and say what holds."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from counterfoil.api.model import Content, Model, write_for_scoring
from counterfoil.cluster import workers_at
from counterfoil.errors import CounterfoilError
from counterfoil.files.options import Options, reading_options
from counterfoil.files.place import Place
from counterfoil.generators.private.base import METHOD, refuse_first
from counterfoil.generators.private.budget import Budget
from counterfoil.generators.private.learn import learn_private, owners_of, settle_unit
from counterfoil.generators.private.ledger import PrivateLedger
from counterfoil.generators.private.opening import Opened, open_data
from counterfoil.generators.request import Request, Wishes, by_column, check_seed
from counterfoil.privacy import noise
from counterfoil.privacy.accounting import DEFAULT_DELTA, check_budget
from counterfoil.privacy.guarantee import Guarantee
from counterfoil.privacy.ledger import PrivacyLedger
from counterfoil.schema.infer import describe_roles
from counterfoil.schema.model import Column, Schema

if TYPE_CHECKING:
    from counterfoil.api.reports import Report

logger = logging.getLogger(__name__)

SETTINGS = ("epsilon", "delta", "privacy_ledger", "method", "seed")
REASONS = {
    "review": "marks come from people who may know the real data, and no noise covers them",
    "max_time": "when a fit has to stop depends on the data",
    "accounts_table": "join its columns to the ledger instead, and they stay the same within each account",
    "training_report": "that page shows real values",
}


def fit_private(data: Any, options: Options, **given: Any) -> Model:
    """`given` has the keywords of `fit`, where None stands for the default."""
    settings = _checked(given)
    return _fit(_opened(data, options), Place.named_by(data), **settings)


def synth_private(
    data: Place, output: Place, report: Path | None, held_share: float, wishes: Wishes, options: Options, **given: Any
) -> "Report | None":
    """Fit, then write a twin. For a report, about `held_share` of the units are first set aside."""
    request, settings, opened = Request(**wishes), _checked(given), _opened(data, options)
    _check_before_paying(request, opened)
    if not report:
        _fit(opened, data, seed=request.seed, **settings).write(output, **wishes)
        return None

    from counterfoil.api.reports import evaluate  # heavy, and not needed without a report

    learned, held = _held_out(opened, held_share)
    model = _fit(replace(opened, frame=learned), data, seed=request.seed, **settings)
    if not (request.num_rows or request.num_accounts):  # the twin still has about the size of the whole
        if isinstance(twin := model.content.twin, PrivateLedger):
            wishes = wishes | {"num_accounts": round(twin.count / (1 - held_share))}
        else:
            wishes = wishes | {"num_rows": round(twin.rows / (1 - held_share))}
    twin_rows = write_for_scoring(model, output, wishes)()
    scores = evaluate(learned, twin_rows, holdout=held, model=model, seed=request.seed, **_alike(model.schema, options))
    scores.to_html(report)
    return scores


def _check_before_paying(request: Request, data: Opened) -> None:
    """Refuse what is sure to fail once the model is there, since a fit is not refunded."""
    refuse_first(request)
    names = Schema(shape="table", columns=[Column(name=name, type="text") for name in data.frame.columns])
    if data.given.roles.account and data.given.shape != "table":
        by_column("--where", request.where or {}, names)
    else:
        request.check_for(names)
    with workers_at(request.scheduler):
        pass


def _held_out(data: Opened, share: float) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each unit is held out by a coin of its own: a fixed number would depend on how many there are."""
    owner = owners_of(data)
    owner = np.arange(len(data.frame)) if owner is None else owner
    is_held = (noise.uniform(int(owner.max()) + 1) < share)[owner]
    return data.frame.filter(~is_held), data.frame.filter(is_held)


def _alike(schema: Schema, options: Options) -> dict[str, Any]:
    """The options with which a report takes rows that are already read in the model's roles."""
    alike = {**options, "ignore": None, "account": schema.roles.account or "", "shape": schema.shape}
    alike |= {name: None for name in reading_options(options) if name not in ("decimal", "date_order")}
    if not options.get("schema"):
        alike |= {role: name for role in ("time", "amount", "balance") if (name := getattr(schema.roles, role))}
    return alike


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in given.items() if value is not None}
    for name in settings.keys() - SETTINGS:
        reason = REASONS.get(name, "it is for methods that give no guarantee")
        raise CounterfoilError(f"--{name.replace('_', '-')} cannot go with --epsilon: {reason}.")
    if (method := str(settings.pop("method", METHOD)).lower()) != METHOD:
        raise CounterfoilError(
            f"The method {method!r} gives no guarantee, so it refuses --epsilon. Leave --method out."
        )
    check_seed(settings.get("seed"))
    check_budget(settings["epsilon"], settings.setdefault("delta", DEFAULT_DELTA))
    if path := settings.pop("privacy_ledger", None):
        settings["ledger"] = PrivacyLedger(path)
    return settings


def _opened(data: Any, options: Options) -> Opened:
    opened = open_data(data, options)
    if opened.frame.is_empty():
        raise CounterfoilError(f"{Place.named_by(data) or 'The data'} has no rows.")
    settle_unit(opened)
    return opened


def _fit(
    data: Opened,
    place: Place | None,
    *,
    epsilon: float,
    delta: float,
    ledger: PrivacyLedger | None = None,
    seed: int | None = None,
) -> Model:
    account = data.given.roles.account
    guarantee = Guarantee(epsilon=epsilon, delta=delta, unit="account" if account else "row", account=account)
    budget = Budget(epsilon, delta)
    if ledger:
        ledger.spend(f"a twin of {place.name if place else 'a data frame'}", epsilon, delta, guarantee.unit)
    twin = learn_private(data, guarantee, budget, np.random.default_rng(seed))
    schema, origin = twin.source, f" of {place.name}" if place else ""
    logger.info(f"Learned about {twin.rows:,} rows{origin} as a {schema.shape}. Roles: {describe_roles(schema)}.")
    for action in dict.fromkeys(column.action for column in twin.treatment):
        logger.info(f"{action.capitalize()}: {', '.join(c.name for c in twin.treatment if c.action == action)}.")
    logger.info(f"Differential privacy: {guarantee}.")
    if not account:
        logger.info("If one person has several rows, name their column with --account: each row is protected alone.")
    if ledger:
        logger.info(f"Epsilon {ledger.summary()['left']['epsilon']:.4g} is left in {ledger.path}.")
    else:
        logger.info("Every further fit of this data spends epsilon again. --privacy-ledger keeps count.")
    return Model(Content(twin=twin, layout=data.layout), [place, Place.named_by(ledger and ledger.path)])
