"""Privacy: rare texts, words and identifiers that appear in the twin as they are."""

from collections.abc import Callable

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.evaluation.columns import as_text, compared, distinct, is_public, usage
from counterfoil.evaluation.contrast import Measure, largest
from counterfoil.evaluation.exposure import Hits, against_holdout, joined
from counterfoil.evaluation.results import Score
from counterfoil.evaluation.study import Sample, Study, remembered
from counterfoil.prepare.rarity import FEWEST

RARE_WORD = r"\p{L}{4,}"
COUNTER_DIGITS = 3
UNGUESSABLE_SHARE = 0.9  # of identifiers that still differ without their last digits

Terms = Callable[[pl.Series], pl.DataFrame]  # each value, beside each of its terms


def _texts(values: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"value": values, "term": values.str.strip_chars().str.to_lowercase()})


def _words(values: pl.Series) -> pl.DataFrame:
    return _texts(values).with_columns(pl.col("term").str.extract_all(RARE_WORD)).explode("term").drop_nulls()


@remembered
def _rare_terms(study: Study, name: str, terms_of: Terms) -> list[pl.DataFrame]:
    """For each real file, its owners' terms that fewer than 5 owners use in all the real files together."""
    # No term of a common value is rare, which settles most columns without a look at their rows.
    is_common = pl.col("owners") >= FEWEST
    common = terms_of(pl.concat(usage(side, name).filter(is_common)["value"] for side in study.reals))
    sides = []
    for side in study.reals:
        suspects = terms_of(usage(side, name).filter(~is_common)["value"]).join(common, on="term", how="anti")
        rows = pl.DataFrame({"value": as_text(side.frame[name]), "owner": side.owner})
        sides.append(rows.join(suspects, on="value").select("term", "owner").unique().sort("owner"))
    rare = pl.concat(sides).group_by("term").len().filter(pl.col("len") < FEWEST)
    return [side.join(rare, on="term", how="semi", maintain_order="left") for side in sides]


def _leak(columns: Callable[[Study], list[str]], terms_of: Terms) -> Measure:
    def measure(twin: Sample) -> Score | None:
        study = twin.study
        rare = {name: _rare_terms(study, name, terms_of) for name in columns(study) if not is_public(study, name)}
        rare = {name: sides for name, sides in rare.items() if sides[0].height}
        if not rare:
            return None
        study.control()
        found = {name: _appear(sides, terms_of(distinct(twin, name))["term"]) for name, sides in rare.items()}
        real, held = (joined([sides[side] for sides in found.values()], same_owners=True) for side in (0, 1))
        score = against_holdout(real, held)
        score.details = largest({name: sides[0].hit.mean() for name, sides in found.items() if sides[0].hit.any()})
        return score

    return measure


def _appear(sides: list[pl.DataFrame], among: pl.Series) -> list[Hits]:
    return [Hits(side["term"].is_in(among.implode()).to_numpy(), side["owner"].to_numpy()) for side in sides]


def _worded_columns(study: Study) -> list[str]:
    return [column.name for column in compared(study) if column.type in ("text", "category")]


@remembered
def _unguessable_identifiers(study: Study) -> list[str]:
    """Card numbers and the like. Counters are left out: any twin that numbers its rows from 1 repeats those."""
    names = []
    for column in study.schema.columns:
        if column.type == "identifier" or column.name == study.schema.roles.account:
            values = distinct(study.real, column.name)
            if values.str.head(-COUNTER_DIGITS).n_unique() > UNGUESSABLE_SHARE * len(values):
                names.append(column.name)
    return names


leaked_texts = _leak(_worded_columns, _texts)
leaked_words = _leak(_worded_columns, _words)
leaked_identifiers = _leak(_unguessable_identifiers, _texts)


def holds_a_rare_text(twin: Sample, rows: Array) -> Array:
    found = np.zeros(len(rows), bool)
    for name in _worded_columns(twin.study):
        rare = pl.concat(_rare_terms(twin.study, name, _texts))["term"]
        terms = _texts(as_text(twin.frame[name].gather(rows)))["term"]
        found |= terms.is_in(rare.implode()).fill_null(False).to_numpy()
    return found
