"""From a real file to its twin in one call, with a report if one is asked for."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from counterfoil.api.model import write_for_scoring
from counterfoil.api.twins import files_named, fit_sources, load_sources
from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import check_output
from counterfoil.files.place import Place
from counterfoil.files.source import Options
from counterfoil.files.write import check_data_outputs
from counterfoil.generators.methods import check_continues, choose
from counterfoil.generators.request import Request, Wishes
from counterfoil.generators.settings import FitSettings
from counterfoil.prepare.rarity import FEWEST
from counterfoil.stats.split import hold_out, owners

if TYPE_CHECKING:
    from counterfoil.api.reports import Report

logger = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.2
FEWEST_TO_HOLD_OUT = 10 * FEWEST  # accounts or rows in all


def synth(
    data: Place,
    output: Place,
    *,
    accounts_table: Place | None,
    accounts_out: Place | None,
    report: Path | None,
    settings: dict[str, Any],
    wishes: Wishes,
    options: Options,
) -> "Report | None":
    """Fit with `settings`, then write a twin. For a report, some accounts or rows are first set aside."""
    inputs = [data, accounts_table, *files_named(options, settings)]
    outputs = check_data_outputs([output, accounts_out], inputs)
    if report:
        check_output(report, inputs)
        if report.resolve() in (place.path.resolve() for place in outputs if place.path):
            raise CounterfoilError("The report and the twin need a file each.")
    if accounts_out and not accounts_table:
        raise CounterfoilError("--accounts-out needs --accounts-table.")
    if "epsilon" in settings:
        from counterfoil.api.private_twins import synth_private

        given = settings | {"accounts_table": accounts_table}
        return synth_private(data, output, report, HELD_OUT_SHARE, wishes, options, **given)
    request = Request(**wishes)
    source, accounts = load_sources(
        data, accounts_table, options, None if report else settings | {"seed": request.seed}
    )
    request.check_for(source.schema)
    if request.first:
        check_continues(choose(settings.get("method"), source.schema.shape, FitSettings()))

    held, is_ledger = None, source.schema.shape == "ledger"
    units = 1 if is_ledger and not source.schema.roles.account else int(owners(source.frame, source.schema).max()) + 1
    if report and units >= FEWEST_TO_HOLD_OUT:
        if not (request.num_rows or request.num_accounts):  # the twin still has the size of the whole file
            wishes = wishes | ({"num_accounts": units} if is_ledger else {"num_rows": len(source.frame)})
        frame, held = hold_out(source.frame, source.schema, HELD_OUT_SHARE, request.seed)
        logger.info(f"Held out {len(held):,} of {len(source.frame):,} rows for the report.")
        source = replace(source, frame=frame)
    model = fit_sources(source, accounts, options, seed=request.seed, **settings)
    written = write_for_scoring(model, output, wishes, accounts_out)
    if not report:
        return None

    from counterfoil.api.reports import evaluate  # heavy, and not needed without a report

    reading: Any = {"decimal": source.layout.decimal, "date_order": source.layout.date_order}
    scores = evaluate(
        source.frame,
        written(),
        holdout=held,
        treatment=model.treatment,
        seed=request.seed,
        schema=source.schema,
        **reading,
    )
    scores.to_html(report)
    return scores
