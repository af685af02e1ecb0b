"""From a real file to its twin in one call, with a report if one is asked for."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from counterfoil.api.twins import check_data_outputs, fit_sources, load_sources
from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import check_output
from counterfoil.files.source import Options
from counterfoil.generators.request import Request, Wishes
from counterfoil.prepare.rarity import FEWEST
from counterfoil.stats.split import hold_out, owners

if TYPE_CHECKING:
    from counterfoil.api.reports import Report

logger = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.2
FEWEST_TO_HOLD_OUT = 10 * FEWEST  # accounts or rows in all


def synth(
    data: Path,
    output: Path,
    *,
    accounts_table: Path | None,
    accounts_out: Path | None,
    report: Path | None,
    settings: dict[str, Any],
    wishes: Wishes,
    options: Options,
) -> "Report | None":
    """Fit with `settings`, then write a twin. For a report, some accounts or rows are first set aside."""
    inputs = [data, accounts_table, schema if isinstance(schema := options.get("schema"), Path) else None]
    outputs = check_data_outputs([output, accounts_out], inputs)
    if report:
        check_output(report, inputs)
        if report.resolve() in (path.resolve() for path in outputs):
            raise CounterfoilError("The report and the twin need a file each.")
    if accounts_out and not accounts_table:
        raise CounterfoilError("--accounts-out needs --accounts-table.")
    request = Request(**wishes)
    source, accounts = load_sources(data, accounts_table, options)
    request.check_for(source.schema)

    held, is_ledger = None, source.schema.shape == "ledger"
    units = 1 if is_ledger and not source.schema.roles.account else int(owners(source.frame, source.schema).max()) + 1
    if report and units >= FEWEST_TO_HOLD_OUT:
        if not (request.num_rows or request.num_accounts):  # the twin still has the size of the whole file
            wishes = wishes | ({"num_accounts": units} if is_ledger else {"num_rows": len(source.frame)})
        frame, held = hold_out(source.frame, source.schema, HELD_OUT_SHARE, request.seed)
        logger.info(f"Held out {len(held):,} of {len(source.frame):,} rows for the report.")
        source = replace(source, frame=frame)
    model = fit_sources(source, accounts, seed=request.seed, **settings)
    model.write(output, accounts_out=accounts_out, **wishes)
    if not report:
        return None

    from counterfoil.api.reports import evaluate  # heavy, and not needed without a report

    reading: Any = {"decimal": source.layout.decimal, "date_order": source.layout.date_order}
    scores = evaluate(
        source.frame,
        output,
        holdout=held,
        treatment=model.treatment,
        seed=request.seed,
        schema=source.schema,
        **reading,
    )
    scores.to_html(report)
    return scores
