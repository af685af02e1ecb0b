"""Three rounds of review by a script, on real data with a planted flaw.

The flaw is written into the training half, so the twin learns it. Fidelity is against the untouched other half. In
brackets is the score of a fit with another seed and no review, which shows how far chance moves it.
"""

import dataclasses
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer
from cases import CASES, halves
from harness import Data, chosen, launch, show, show_header
from timing import stopwatch

import counterfoil as cf
from counterfoil.evaluation.run import score
from counterfoil.evaluation.study import Sample, Study
from counterfoil.files.source import load
from counterfoil.schema.ledger import to_ledger

ROUNDS = 3
# The reviewer is careless in all the ways that a person is.
OVERLOOKS, REJECTS_ANYWAY, POINTS = 0.15, 0.05, 0.8
SCORES = {"column_shapes": "Shapes", "three_way": "Three-way", "detection": "Detection AUC"}

Plant = Callable[[pl.DataFrame], pl.DataFrame]
c = pl.col
chance = c("\0chance")


@dataclasses.dataclass(frozen=True)
class Flaw:
    """`plant` changes the training half, `shows` is true in a flawed row, and the reviewer points at `field`."""

    case: str
    field: str
    shows: pl.Expr
    plant: Plant
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # of the first fit


def setting(name: str, where: pl.Expr, value: pl.Expr) -> Plant:
    return lambda frame: frame.with_columns(pl.when(where).then(value).otherwise(name).alias(name))


def twice(where: pl.Expr) -> Plant:
    return lambda frame: frame[np.repeat(np.arange(len(frame)), 1 + frame.select(where).to_series().to_numpy())]


def rebooked(plant: Plant) -> Plant:
    """Berka's balances, which start at 0, follow the changed amounts."""
    signed = c("amount") * pl.when(c("type") == "PRIJEM").then(1).otherwise(-1)

    def planted(frame: pl.DataFrame) -> pl.DataFrame:
        booked = frame[to_ledger(frame, load(frame.drop("\0chance"), **CASES["berka"].roles).schema, quiet=True).order]
        return plant(booked).with_columns(balance=signed.cum_sum().over("account_id").round(2))

    return planted


husband = (c("relationship") == "Husband") & (c("sex") == "Female")
as_female = setting("sex", (c("relationship") == "Husband") & (chance < 0.25), pl.lit("Female"))
cash = (c("type") == "VYDAJ") & (c("operation") == "VYBER") & (c("k_symbol") == "-")
fee = c("k_symbol") == "SLUZBY"
FLAWS = {
    "female husbands": Flaw("adult", "sex", husband, as_female),
    "female husbands, from copula": Flaw("adult", "sex", husband, lambda frame: frame, {"method": "copula"}),
    "female husbands, in tvae": Flaw("adult", "sex", husband, as_female, {"method": "tvae", "epochs": 20}),
    "education against its number": Flaw(
        "adult",
        "education_num",
        c("education_num") != c("education_num").mode().min().over("education"),
        setting("education_num", chance < 0.12, c("education_num").reverse()),
    ),
    "retired at 25": Flaw(
        "bank_marketing",
        "job",
        (c("job") == "retired") & (c("age") < 35),
        setting("job", (c("age") < 35) & (chance < 0.25), pl.lit("retired")),
    ),
    "calls of hours": Flaw(
        "bank_marketing", "duration", c("duration") > 3600, setting("duration", chance < 0.1, c("duration") * 60)
    ),
    "cash in odd amounts": Flaw(
        "berka",
        "amount",
        cash & (c("amount") % 10 != 0),
        rebooked(setting("amount", cash & (chance < 0.15), (c("amount") - 1 - chance * 500 % 49).round(1))),
    ),
    "interest paid in cash": Flaw(
        "berka",
        "operation",
        (c("k_symbol") == "UROK") & (c("operation") == "VKLAD"),
        setting("operation", (c("k_symbol") == "UROK") & (chance < 0.08), pl.lit("VKLAD")),
    ),
    "fee charged twice": Flaw(
        "berka",
        "date",
        fee & ~pl.struct("account_id", "date", "k_symbol").is_first_distinct(),
        rebooked(twice(fee & (chance < 0.15))),
    ),
    "cents as dollars": Flaw(
        "purchase_cards", "AMOUNT", c("AMOUNT") > 30_000, setting("AMOUNT", chance < 0.03, c("AMOUNT") * 100)
    ),
}


def mark_round(review: cf.Review, flaw: Flaw, seen: pl.DataFrame, rng: np.random.Generator) -> None:
    """`seen` is a large twin, which stands in for what the reviewer knows of the world."""
    for sample in review.samples:
        rows = sample.rows
        wrong = np.flatnonzero(shown(pl.concat([rows, seen]), flaw)[: len(rows)])
        if len(wrong) and rng.random() > OVERLOOKS:
            points = rng.random() < POINTS
            review.reject(sample.id, **({"field": flaw.field, "row": wrong[0] + 1} if points else {}))
        elif rng.random() < REJECTS_ANYWAY:
            review.reject(sample.id, field=rng.choice(rows.columns), row=rng.integers(len(rows)) + 1)
        else:
            review.accept(sample.id)


def shown(frame: pl.DataFrame, flaw: Flaw) -> np.ndarray:
    return frame.select(flaw.shows.fill_null(False)).to_series().to_numpy()


def run(name: str, data: Path, seed: int) -> None:
    flaw, rng, spent = FLAWS[name], np.random.default_rng(seed), stopwatch()
    roles, (clean, holdout) = CASES[flaw.case].roles, halves(flaw.case, data)
    train = flaw.plant(clean.with_columns(pl.Series("\0chance", rng.random(len(clean))))).drop("\0chance")
    unseen = load(holdout, **roles)
    study = Study(unseen.frame, None, unseen.schema, seed)

    def measured(model: cf.Model) -> list[float]:
        twin = model.sample(seed=seed)
        found = score(Sample(study, load(twin, schema=unseen.schema).frame, "twin"), SCORES)
        return [shown(twin, flaw).mean(), *(found[key].twin.value for key in SCORES)]

    other, model = (cf.fit(train, seed=each, **flaw.settings, **roles) for each in (seed + 1, seed))
    figures = [measured(model)]
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(ROUNDS):
            review = cf.Review(model, Path(folder, "marks.review"), seed=seed)
            mark_round(review, flaw, clean[:2000], rng)
            model = cf.fit(train, review=review.path, holdout=holdout, seed=seed, **roles)
            figures.append(measured(model))
    rates, *scores = zip(*figures, strict=True)
    show(
        f"{name} (`{flaw.case}`)",
        " → ".join(f"{rate:.2%}" for rate in rates),
        " → ".join(f"{each.acceptance:.0%}" for each in model.lessons.rounds),
        *(
            f"{own[0]:.3f} ({again:.3f}) → {own[-1]:.3f}"
            for own, again in zip(scores, measured(other)[1:], strict=True)
        ),
        "; ".join(each.text for each in model.lessons.flaws),
        f"{spent().cpu_seconds:.0f}",
    )


def main(
    data: Data,
    flaws: Annotated[list[str] | None, typer.Option("--flaw", help=f"Repeats: {'; '.join(FLAWS)}.")] = None,
    seed: int = 0,
) -> None:
    picked = chosen(flaws, FLAWS)
    logging.disable(logging.WARNING)
    show_header("Flaw", "Rows with it", "Accepted", *SCORES.values(), "Learned", "CPU s")
    for name in picked:
        run(name, data, seed)


if __name__ == "__main__":
    launch(main, about=__doc__)
