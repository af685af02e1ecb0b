"""Each statistic against an independent implementation, or against an answer known in advance."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, mutual_info_score, roc_auc_score

from counterfoil.errors import CounterfoilError
from counterfoil.schema.model import Column, Roles, Schema
from counterfoil.stats import distances
from counterfoil.stats.chance import chance_of_excess, share
from counterfoil.stats.intervals import jackknife, resamples, wilson
from counterfoil.stats.neighbours import Neighbours
from counterfoil.stats.ranking import Ranking
from counterfoil.stats.split import hold_out


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("hits", "trials"), [(0, 10), (3, 40), (40, 40)])
def test_wilson(hits, trials):
    assert wilson(hits, trials)[1:] == pytest.approx(stats.binomtest(hits, trials).proportion_ci(method="wilson"))


def test_the_jackknife_of_a_mean_is_the_t_interval(rng):
    values = rng.normal(size=10)
    found = jackknife(values.mean(), (values.sum() - values) / 9)
    assert found[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_repeating_each_owner_s_row_does_not_narrow_an_interval(rng):
    hits, owners = rng.random(200) < 0.3, np.repeat(np.arange(200), 20)
    assert share(hits[owners], owners) == pytest.approx(wilson(hits.sum(), 200))


def test_resampled_means_vary_by_the_standard_error(rng):
    values = rng.normal(size=200)
    means = [np.average(values, weights=weights) for weights in resamples(200, rng, 500)]
    assert np.std(means) == pytest.approx(stats.sem(values), rel=0.1)


@pytest.mark.parametrize(("first", "second", "rate"), [(900, 100, 0.02), (100, 900, 0.5), (400, 40, 0.97)])
def test_the_excess_test_keeps_its_level_when_an_owner_s_rows_agree(rng, first, second, rate):
    def p_value():
        owners = [np.repeat(np.arange(count), 3) for count in (first, second)]
        hits = [(rng.random(count) < rate)[owner] for count, owner in zip((first, second), owners, strict=True)]
        return chance_of_excess(hits[0], owners[0], hits[1], owners[1])

    assert np.mean([p_value() < 0.05 for _ in range(600)]) < 0.075  # three standard errors over the level


def test_the_excess_test_sees_an_excess(rng):
    owners = np.arange(500)
    more, fewer = rng.random(500) < 0.3, rng.random(500) < 0.15
    assert chance_of_excess(more, owners, fewer, owners) < 1e-4
    assert chance_of_excess(fewer, owners, more, owners) > 0.99


def test_ranking_with_ties_and_weights(rng):
    scores, weights = rng.integers(20, size=500).astype(float), rng.integers(3, size=500).astype(float)
    positive = rng.random(500) < scores / 30
    ranking = Ranking(scores, positive)
    assert ranking.auc(weights) == pytest.approx(roc_auc_score(positive, scores, sample_weight=weights))
    assert ranking.average_precision(weights) == pytest.approx(
        average_precision_score(positive, scores, sample_weight=weights)
    )


def test_distances(rng):
    first, second = rng.integers(8, size=300), rng.integers(2, 8, size=200)
    table = np.array([np.bincount(first), np.bincount(second)])
    assert distances.kolmogorov_smirnov(*table) == pytest.approx(stats.ks_2samp(first, second).statistic)
    assert distances.total_variation(np.array([1, 1, 0]), np.array([0, 3, 3])) == 0.5
    expected = *stats.chi2_contingency(table)[:2], stats.contingency.association(table)
    assert distances.chi_square(table) == pytest.approx(expected)
    assert distances.mutual_information(table) == pytest.approx(
        mutual_info_score(None, None, contingency=table) / np.log(2)
    )


def test_correlations_skip_blanks_pair_by_pair(rng):
    values = rng.normal(size=(200, 3)).cumsum(axis=1)
    values[rng.random(values.shape) < 0.2] = np.nan
    found = distances.correlations(distances.moments(values[:50]) + distances.moments(values[50:]))
    assert found == pytest.approx(pl.DataFrame(values).to_pandas().corr().to_numpy())


@pytest.mark.parametrize("records", [7, 1300])
def test_neighbours_match_brute_force(rng, records):
    points, owners = rng.integers(-50, 100, (6, records)).astype(np.int16), np.arange(records) // 2
    is_category, queries = np.arange(6) < 2, points[:, :600]
    using = rng.random(queries.T.shape) < 0.7
    found, seen = Neighbours(points, owners, is_category, 40, rng).search(
        queries, 3, using=using, skipping=owners[:600]
    )
    steps = np.abs(queries.T[:, None].astype(int) - points.T)
    every = (np.where(is_category, 40 * (steps > 0), steps.clip(max=40)) * using[:, None]).sum(axis=2)
    every[owners[:600, None] == owners] = 10**6
    assert (seen == np.sort(every, axis=1)[:, :3]).all()
    assert (seen == np.take_along_axis(every, found, axis=1)).all()


def test_holding_out_keeps_accounts_whole_and_rows_in_order(rng):
    frame = pl.DataFrame({"who": rng.integers(50, size=1000), "row": np.arange(1000)})
    columns = [Column(name="who", type="identifier"), Column(name="row", type="integer")]
    schema = Schema(shape="table", columns=columns, roles=Roles(account="who"))
    train, held = hold_out(frame, schema, 0.2, seed=1)
    assert (train["who"].n_unique(), held["who"].n_unique(), len(train) + len(held)) == (40, 10, 1000)
    assert train["row"].is_sorted()
    assert held.equals(hold_out(frame, schema, 0.2, seed=1)[1])
    assert not held.equals(hold_out(frame, schema, 0.2, seed=2)[1])
    with pytest.raises(CounterfoilError, match="at least 2 accounts"):
        hold_out(frame.with_columns(who=1), schema, 0.2)
