from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import parametrize_with_checks

import counterfoil as cf
from counterfoil.files.source import load
from counterfoil.fraud.bins import BLANK, encode, learn_bins
from counterfoil.fraud.examples import examples_of
from counterfoil.fraud.inputs import choose_inputs
from counterfoil.fraud.outliers import Outliers
from counterfoil.fraud.settings import Settings
from counterfoil.fraud.splits import splits

TABLE = pd.DataFrame({"age": [20, 30, 70], "job": ["cook", "nurse", None], "city": ["a", "b", "c"]})


@parametrize_with_checks([cf.HybridEncoder(), cf.OneHotEncoder(), cf.IntegerEncoder(), cf.DropUninformative()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_hybrid_encoding_puts_four_bits_a_category_before_numbers_from_0_to_10():
    assert cf.HybridEncoder().fit_transform(TABLE).tolist() == [
        [0, 0, 0, 1, 0, 0, 0, 1, 0],
        [0, 0, 1, 0, 0, 0, 1, 0, 2],
        [0, 0, 0, 0, 0, 0, 1, 1, 10],
    ]


def test_one_large_category_widens_every_code():
    rows = pl.DataFrame({"many": [f"m{i}" for i in range(40)], "few": ["a", "b"] * 20})
    assert cf.HybridEncoder().fit_transform(rows).shape == (40, 12)


def test_the_plain_encodings():
    new = TABLE.assign(age=[24, 99, None], job="pilot")
    assert cf.IntegerEncoder().fit(TABLE).transform(new).tolist() == [[0, 1, 1], [0, 2, 10], [0, 3, 2]]
    hot = cf.OneHotEncoder().fit_transform(TABLE)
    assert hot.shape == (3, 3 + 4 + 11)
    assert hot[1].nonzero()[1].tolist() == [2, 3 + 2, 7 + 2]


def test_uninformative_columns_are_dropped(claims):
    rows = claims()[0].to_pandas()
    selector = cf.DropUninformative(alpha=0.001).fit(rows[["risk", "noise", "channel"]], rows["is_fraud"])
    assert selector.get_feature_names_out().tolist() == ["risk", "channel"]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.floats(allow_nan=False) | st.integers(0, 9), st.integers(0, 30)), min_size=20, max_size=200)
)
def test_every_bin_holds_five_accounts(rows):
    values, accounts = np.array(rows, float).T
    accounts[:5] = range(5)
    features = pl.DataFrame({"x": values})
    bins = learn_bins(features, np.arange(len(rows)) % 4 == 0, accounts.astype(int), [], None)
    codes = encode(bins, features)[:, 0]
    assert bins[0].size == 1 or min(len(set(accounts[codes == code])) for code in range(bins[0].size)) >= 5


def test_one_long_account_leaves_bins_only_where_five_others_reach():
    features = pl.DataFrame({"x": np.arange(5000.0)})
    accounts = np.where(np.arange(5000) % 250 == 0, np.arange(5000), 1)
    codes = encode(learn_bins(features, np.arange(5000) % 9 == 0, accounts, [], None), features)[:, 0]
    assert codes.max() >= 2
    assert min(len(set(accounts[codes == code])) for code in np.unique(codes)) >= 5


def test_close_values_that_many_share_keep_their_own_bins():
    features = pl.DataFrame({"index": [93.994, 93.918, 93.2, 0.0] * 10})
    assert len(np.unique(encode(learn_bins(features, np.arange(40) < 9, np.arange(40), [], None), features))) == 4


@pytest.mark.parametrize(("impute", "like"), [("median", 1.0), ("mean", 100.0), (None, None)])
def test_blanks_are_imputed(impute, like):
    features = pl.DataFrame({"x": [None] + [1.0] * 60 + [100.0] * 10 + [1000.0] * 20})
    codes = encode(learn_bins(features, np.arange(91) % 9 == 0, np.arange(91), [], impute), features)[:, 0]
    assert codes[0] == (BLANK if like is None else codes[features["x"].index_of(like)])


def test_a_row_far_from_every_cluster_is_flagged_and_kept():
    x = np.random.default_rng(0).normal(size=2000)
    features = pl.DataFrame({"x": np.append(x, 2.5), "y": np.append(x, -2.5)})
    bins = learn_bins(features, np.arange(2001) % 9 == 0, np.arange(2001), [], None)
    codes = encode(bins, features)
    flags = Outliers.learn(codes, bins, np.arange(2001), 0).flagged(codes)[:, -1]
    assert flags[-1] == 1
    assert flags.mean() < 0.02


def parts_of(rows, **roles):
    source = load(rows, **roles)
    inputs = choose_inputs(source.frame, source.schema, Settings())
    found = splits(examples_of(source.frame, inputs), inputs, 0)
    tested = np.concatenate([split.test for split in found])
    assert len(tested) == len(set(tested))
    return found[0].by, [[source.frame[part] for part in split.parts.values()] for split in found]


def test_a_ledger_is_split_by_time_with_the_delay_as_a_gap(small_bank):
    by, found = parts_of(small_bank)
    assert by == "time"
    for train, validation, test in found:
        assert train["timestamp"].max() < validation["timestamp"].min()
        assert test["timestamp"].min() - validation["timestamp"].max() > timedelta(days=7)


def test_a_time_in_plain_numbers_orders_the_split(claims):
    by, found = parts_of(claims()[0].with_columns(Time=pl.col("noise").rank() // 7), time="Time")
    assert by == "time"
    assert all(validation["Time"].max() < test["Time"].min() for _, validation, test in found)


@pytest.mark.parametrize(("expected", "together"), [("account", "account_id"), ("row", "risk")])
def test_accounts_and_duplicate_rows_stay_in_one_part(expected, together, claims):
    rows = pl.concat([claims(1000)[0]] * 2).with_columns(claim_id=pl.int_range(2000))
    if expected == "account":
        rows = rows.with_columns(account_id=pl.int_range(2000) // 10)
    by, found = parts_of(rows)
    assert by == expected
    for parts in found:
        assert sum(part[together].n_unique() for part in parts) == rows[together].n_unique()
        assert parts[2]["is_fraud"].mean() == pytest.approx(rows["is_fraud"].mean(), rel=0.2)


def test_a_ledger_shorter_than_the_delay_is_split_by_account_and_says_so(small_bank, caplog):
    squeezed = small_bank.with_columns(timestamp=pl.col("timestamp").dt.replace(month=1, day=1))
    assert parts_of(squeezed)[0] == "account"
    assert "the split is by account" in caplog.text
