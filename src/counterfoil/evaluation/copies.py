"""Privacy: rows, runs of amounts, rare texts and identifiers that appear in the twin as they are."""

from collections.abc import Callable

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.evaluation.accounts import first_rows
from counterfoil.evaluation.columns import NUMBERS, as_number, as_text, compared, is_public
from counterfoil.evaluation.contrast import Measure, largest
from counterfoil.evaluation.exposure import Hits, against_control, against_holdout, joined, occurrences
from counterfoil.evaluation.results import Score
from counterfoil.evaluation.study import Sample, Study, remembered
from counterfoil.prepare.rarity import FEWEST

RUN = 4
TELLING_ROWS, TELLING_SHARE = 4, 0.01
RARE_WORD = r"\p{L}{4,}"
COUNTER_DIGITS = 3

Keys = Callable[[Sample], tuple[Array, Array]]  # a hash for each item, and its owner
Terms = Callable[[Sample, str], pl.DataFrame]  # a column's distinct pairs of term and owner


def _comparable(sample: Sample, name: str, kind: str) -> pl.Series:
    """Equal values stay equal, whatever width of number or unit of time a file holds them in."""
    if kind not in NUMBERS:
        return as_text(sample.frame[name])
    values = pl.Series(name, as_number(sample.frame[name]) + 0.0, nan_to_null=True)
    return values.cast(pl.Float32) if kind == "float" else values.round(8)


@remembered
def row_keys(sample: Sample) -> tuple[Array, Array]:
    columns = [_comparable(sample, column.name, column.type) for column in compared(sample.study)]
    return pl.DataFrame(columns).hash_rows().to_numpy(), sample.owner


@remembered
def _run_keys(sample: Sample) -> tuple[Array, Array]:
    """Each account's different runs of different amounts. A fee that comes again and again is no one's secret."""
    assert sample.ledger
    amount, owner = sample.ledger.amount / 10.0**sample.ledger.form.decimals, sample.owner
    last = np.arange(RUN - 1, len(amount))
    last = last[owner[last] == owner[last - RUN + 1]]
    runs = np.stack([amount[last - back] for back in range(RUN)])
    varied = np.count_nonzero(np.diff(np.sort(runs, axis=0), axis=0), axis=0) == RUN - 1
    found = pl.DataFrame({"key": pl.DataFrame(list(runs)).hash_rows(), "owner": owner[last]}).filter(varied).unique()
    return found["key"].to_numpy(), found["owner"].to_numpy()


@remembered
def _account_keys(sample: Sample) -> tuple[Array, Array]:
    starts = first_rows(sample)
    long = np.flatnonzero(np.diff(starts, append=len(sample)) >= TELLING_ROWS)
    return np.add.reduceat(row_keys(sample)[0], starts)[long], long


@remembered
def _real_keys(study: Study, keys_of: Keys) -> Array:
    """Each key, once for every real owner that has it."""
    keys, owners = keys_of(study.real)
    return pl.DataFrame({"key": keys, "owner": owners}).unique()["key"].to_numpy()


@remembered
def _repeats(sample: Sample, keys_of: Keys) -> Hits:
    """Which items repeat one that a single real owner has. A real item is compared with the other owners'."""
    keys, owners = keys_of(sample)
    return Hits(occurrences(keys, _real_keys(sample.study, keys_of)) == 1 + (sample is sample.real), owners)


def _copied(twin: Sample, keys_of: Keys, beyond_doubt: float = np.inf) -> Score:
    """Where real people never repeat each other, `beyond_doubt` copies need no test, which a small file would pass."""
    found, control = _repeats(twin, keys_of), joined([_repeats(side, keys_of) for side in twin.study.reals])
    score = against_control(found, control)
    if found.hit.sum() >= beyond_doubt and not control.hit.any():
        score.p_value = 0.0
    return score


def exact_copies(twin: Sample) -> Score:
    return _copied(twin, row_keys, max(TELLING_ROWS, TELLING_SHARE * len(twin)))


def copied_accounts(twin: Sample) -> Score | None:
    return _copied(twin, _account_keys, 1) if twin.ledger and len(_account_keys(twin.real)[0]) else None


def copied_runs(twin: Sample) -> Score | None:
    return _copied(twin, _run_keys) if twin.ledger and len(_run_keys(twin.real)[0]) else None


def holdout_overlap(holdout: Sample) -> Score:
    return against_control(_repeats(holdout, row_keys), _repeats(holdout.real, row_keys))


def _plain(values: pl.Series) -> pl.Series:
    return as_text(values).str.strip_chars().str.to_lowercase()


@remembered
def _texts(sample: Sample, name: str) -> pl.DataFrame:
    return (
        pl.DataFrame({"term": _plain(sample.frame[name]), "owner": sample.owner})
        .drop_nulls()
        .unique(maintain_order=True)
    )


@remembered
def _words(sample: Sample, name: str) -> pl.DataFrame:
    words = _texts(sample, name).with_columns(pl.col("term").str.extract_all(RARE_WORD))
    return words.explode("term").drop_nulls().unique(maintain_order=True)


@remembered
def _rare_terms(study: Study, name: str, terms_of: Terms) -> list[pl.DataFrame]:
    """For each real file, its owners' terms that fewer than 5 owners use in all the real files together."""
    sides = [terms_of(side, name) for side in study.reals]
    counts = pl.concat([side["term"] for side in sides]).value_counts()
    rare = counts.filter(pl.col("count") < FEWEST).select("term")
    return [side.join(rare, on="term", how="semi", maintain_order="left") for side in sides]


def _leak(columns: Callable[[Study], list[str]], terms_of: Terms) -> Measure:
    def measure(twin: Sample) -> Score | None:
        study = twin.study
        rare = {name: _rare_terms(study, name, terms_of) for name in columns(study) if not is_public(study, name)}
        rare = {name: sides for name, sides in rare.items() if sides[0].height}
        if not rare:
            return None
        study.control()
        found = {name: [_appear(side, terms_of(twin, name)) for side in sides] for name, sides in rare.items()}
        real, held = (joined([sides[side] for sides in found.values()], same_owners=True) for side in (0, 1))
        score = against_holdout(real, held)
        score.details = largest({name: sides[0].hit.mean() for name, sides in found.items() if sides[0].hit.any()})
        return score

    return measure


def _appear(terms: pl.DataFrame, among: pl.DataFrame) -> Hits:
    return Hits(terms["term"].is_in(among["term"].implode()).to_numpy(), terms["owner"].to_numpy())


def _worded_columns(study: Study) -> list[str]:
    return [column.name for column in compared(study) if column.type in ("text", "category")]


def _unguessable_identifiers(study: Study) -> list[str]:
    """Card numbers and the like. Counters are left out: any twin that numbers its rows from 1 repeats those."""
    names = []
    for column in study.schema.columns:
        if column.type == "identifier" or column.name == study.schema.roles.account:
            values = as_text(study.real.frame[column.name].drop_nulls().unique())
            if len(values) and values.str.head(-COUNTER_DIGITS).n_unique() > 0.9 * len(values):
                names.append(column.name)
    return names


leaked_texts = _leak(_worded_columns, _texts)
leaked_words = _leak(_worded_columns, _words)
leaked_identifiers = _leak(_unguessable_identifiers, _texts)


def holds_real_values(twin: Sample) -> Array:
    """The twin's rows that equal a real row, or hold a rare real text. They are never shown."""
    keys = np.concatenate([row_keys(side)[0] for side in twin.study.reals])
    found = occurrences(row_keys(twin)[0], keys) > 0
    for name in _worded_columns(twin.study):
        rare = pl.concat(_rare_terms(twin.study, name, _texts))["term"]
        found |= _plain(twin.frame[name]).is_in(rare.implode()).fill_null(False).to_numpy()
    return found
