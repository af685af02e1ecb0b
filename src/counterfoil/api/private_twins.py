"""Twins under differential privacy: refuse what the guarantee cannot cover, pay, learn, and say what holds."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from counterfoil.api.model import Content, Model, write_for_scoring
from counterfoil.errors import CounterfoilError
from counterfoil.files.options import Options, reading_options
from counterfoil.files.place import Place
from counterfoil.generators.private.base import METHOD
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
    """For a report, each unit is held out by a coin of its own: a fixed number would depend on how many there are."""
    request, settings, opened = Request(**wishes), _checked(given), _opened(data, options)
    columns = [Column(name=name, type="text") for name in opened.frame.columns]
    by_column("--where", request.where or {}, Schema(shape="table", columns=columns))
    owner = owners_of(opened)
    owner = np.arange(len(opened.frame)) if owner is None else owner
    is_held = (noise.uniform(int(owner.max(initial=0)) + 1) < (held_share if report else 0))[owner]
    learned, held = opened.frame.filter(~is_held), opened.frame.filter(is_held)
    model = _fit(replace(opened, frame=learned), data, seed=request.seed, **settings)
    if report and not (request.num_rows or request.num_accounts):  # the twin still has about the size of the whole
        twin = model.content.twin
        if isinstance(twin, PrivateLedger):
            wishes = wishes | {"num_accounts": round(twin.count / (1 - held_share))}
        else:
            wishes = wishes | {"num_rows": round(twin.rows / (1 - held_share))}
    written = write_for_scoring(model, output, wishes)
    if not report:
        return None

    from counterfoil.api.reports import evaluate  # heavy, and not needed without a report

    roles = model.schema.roles
    alike: Any = {**options, "ignore": None, "account": roles.account or "", "shape": model.schema.shape}
    alike |= {name: None for name in reading_options(options) if name not in ("decimal", "date_order")}
    if not options.get("schema"):
        alike |= {role: name for role in ("time", "amount", "balance") if (name := getattr(roles, role))}
    scores = evaluate(learned, written(), holdout=held, model=model, seed=request.seed, **alike)
    scores.to_html(report)
    return scores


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
    privacy_ledger: str | Path | None = None,
    seed: int | None = None,
) -> Model:
    account = data.given.roles.account
    guarantee = Guarantee(epsilon=epsilon, delta=delta, unit="account" if account else "row", account=account)
    budget = Budget(epsilon, delta)
    if privacy_ledger:
        ledger = PrivacyLedger(privacy_ledger)
        ledger.spend(f"a twin of {place.name if place else 'a data frame'}", epsilon, delta, guarantee.unit)
    twin = learn_private(data, guarantee, budget, np.random.default_rng(seed))
    schema, origin = twin.source, f" of {place.name}" if place else ""
    logger.info(f"Learned about {twin.rows:,} rows{origin} as a {schema.shape}. Roles: {describe_roles(schema)}.")
    for action in dict.fromkeys(column.action for column in twin.treatment):
        logger.info(f"{action.capitalize()}: {', '.join(c.name for c in twin.treatment if c.action == action)}.")
    logger.info(f"Differential privacy: {guarantee}.")
    if not account:
        logger.info("If one person has several rows, name their column with --account: each row is protected alone.")
    if privacy_ledger:
        logger.info(f"Epsilon {ledger.summary()['left']['epsilon']:.4g} is left in {privacy_ledger}.")
    else:
        logger.info("Every further fit of this data spends epsilon again. --privacy-ledger keeps count.")
    return Model(Content(twin=twin, layout=data.layout), [place, Place.named_by(privacy_ledger)])
