import json

import numpy as np
import pytest
import xgboost as xgb
from pydantic import ValidationError

from counterfoil.trees import boosting
from counterfoil.trees.forest import FEWEST_FOR_VECTORS, Forest


@pytest.fixture(scope="module")
def trained():
    rng = np.random.default_rng(0)
    features = rng.integers(256, size=(6, 5000), dtype=np.uint8)
    answers = rng.random(5000) < (features[0] / 255) ** (1 + (features[3] > 99))
    matrix = xgb.DMatrix(features.T.astype(np.float32), answers)
    booster = xgb.train(boosting.SETTINGS | {"max_leaves": 64}, matrix, 20)
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    return boosting._as_forest(trees, np.arange(6), 6), features, booster.predict(matrix, output_margin=True)


@pytest.mark.parametrize("rows", [1, FEWEST_FOR_VECTORS - 1, FEWEST_FOR_VECTORS, 5000])
def test_the_evaluator_gives_what_xgboost_gives(trained, rows):
    forest, features, expected = trained
    np.testing.assert_allclose(forest.margins(features[:, :rows]), expected[:rows], atol=1e-5)


@pytest.mark.parametrize("feature", [0, 3])
def test_splits_that_a_whole_batch_agrees_on_are_passed_rightly(trained, feature):
    forest, features, expected = trained
    order = np.argsort(features[feature])
    np.testing.assert_allclose(forest.margins(features[:, order]), expected[order], atol=1e-5)
    np.testing.assert_allclose(forest.margins(features[:, [7] * 100]), expected[[7] * 100], atol=1e-5)


@pytest.mark.parametrize("is_zero", [False, True])
def test_a_gated_forest_speaks_for_one_side_only(trained, is_zero):
    forest, features, _ = trained
    features = np.vstack([features[:5], features[5:] % 2])
    expected = forest.margins(features) * (1 + ((features[5] == 0) == is_zero))
    np.testing.assert_allclose(
        forest.plus(forest.only_where(5, is_zero=is_zero)).margins(features), expected, atol=1e-5
    )


@pytest.mark.parametrize(("field", "value"), [("feature", 6), ("feature", -1), ("left", 255)])
def test_trees_that_point_outside_themselves_are_refused(trained, field, value):
    fields = dict(trained[0])
    fields[field] = fields[field].copy()
    fields[field][0] = value
    with pytest.raises(ValidationError, match="inconsistent"):
        Forest(**fields)
