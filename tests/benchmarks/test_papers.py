from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy import stats


@pytest.fixture
def papers(module):
    names = ("steps", "figures", "card_frauds", "constrained_gan", "vae_wgan")
    return SimpleNamespace(**{name: module(f"paper_experiments.{name}") for name in names})


def noise(rows, share):
    rng = np.random.default_rng(0)
    return pl.DataFrame(rng.normal(size=(rows, 10))), rng.random(rows) < share


def test_rebalancing_before_the_split_finds_skill_in_noise(papers):
    honest, leaky = (papers.vae_wgan.random_split(noise(3000, 0.02), "smote", 1.0, first) for first in (False, True))
    assert honest["roc_auc"][0] < 0.7
    assert leaky["roc_auc"][0] > 0.99


def test_recall_is_taken_at_the_claimed_false_alarm_rate(papers):
    genuine = np.linspace(0, 1, 1000)
    frauds = np.array([0.99, 0.97, 0.96, 0.95, 0.2])  # 4.5% of the genuine rows lie above 0.955
    found = papers.figures.measured(np.arange(1005) >= 1000, np.concatenate([genuine, frauds]), rounds=0)
    assert found["recall_at_claim"].tolist() == [0.6]
    assert found["recall"].tolist() == [0.8]


def test_an_interval_covers_both_seeds_and_test_rows(papers):
    seeds = np.array([0.1, 0.4, 0.2, 0.3])
    assert papers.figures.estimate(seeds)[1:] == pytest.approx(stats.ttest_1samp(seeds, 0).confidence_interval())
    positive = np.arange(2000) < 400
    chance = (np.arange(2000) % 2).astype(float)
    recall = papers.figures.measured(positive, chance)["recall"]
    alone = papers.figures.estimate(recall[None])
    assert alone.high - alone.value == pytest.approx(1.96 * (0.25 / 400) ** 0.5, rel=0.25)  # 100 resamples
    both = papers.figures.estimate(recall + seeds[:, None])
    assert both.high - both.value > max(alone.high - alone.value, papers.figures.estimate(seeds).high - seeds.mean())


def test_every_ratio_has_the_same_test_rows_and_trains_on_others(papers):
    whole = pl.DataFrame({"row": range(41_000)}), np.arange(41_000) < 4600
    tests = set()
    for negatives, positives in papers.constrained_gan.RATIOS.values():
        train, test = papers.constrained_gan.draw(whole, (negatives, positives), 1)
        assert np.bincount(train[1]).tolist() == [negatives, positives]
        assert np.bincount(test[1]).tolist() == [800, 200]
        assert not set(train[0]["row"]) & set(test[0]["row"])
        tests.add(tuple(test[0]["row"]))
    assert len(tests) == 1


def test_a_run_resumes_without_its_data_and_another_option_is_run_afresh(papers, tmp_path):
    features, fraud = noise(1000, 0.1)
    file = tmp_path / papers.card_frauds.FILE
    file.parent.mkdir()
    features.with_columns(pl.first() + 3 * fraud, Time=np.arange(1000), Class=fraud.astype(int)).write_parquet(file)
    run = papers.steps.Run(tmp_path, tmp_path / "work")
    first = papers.card_frauds.trial(run, "smote", 0.5, 0)
    assert first["damped"]["roc_auc"][0] > 0.9
    file.unlink()
    papers.card_frauds.everything.cache_clear()
    assert papers.card_frauds.trial(run, "smote", 0.5, 0)["made"].equals(first["made"])
    with pytest.raises(FileNotFoundError):
        papers.card_frauds.trial(run, "smote", 1.0, 0)


def test_the_command_names_missing_data_before_any_work(script, tmp_path):
    done = script("papers.py", tmp_path, "constrained-gan")
    assert done.returncode == 2
    assert "lacks tables/bank_marketing.csv.gz" in done.stderr
    assert not list(tmp_path.iterdir())
