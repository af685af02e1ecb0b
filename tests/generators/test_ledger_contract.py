"""What every method promises on a ledger, and what those that learn histories add."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import cache

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import counterfoil as cf
from counterfoil.generators.methods import METHODS

from .planted import (
    ACCOUNTS,
    MONTHS,
    MORE_ROLES,
    OUTLIER,
    ROLES,
    SALARY,
    SHOPS,
    account,
    adds_up,
    amount,
    balance,
    kind,
    planted_ledger,
    runs_forward,
    secrets_in_file,
    secrets_in_rows,
    settled_holds,
    small_ledger,
    text,
    time,
)

OF_LEDGERS = [name for name, method in METHODS.items() if method.shape == "ledger"]


@pytest.fixture(scope="module")
def real():
    return planted_ledger()


@pytest.fixture(scope="module")
def accounts_table(real):
    return real.group_by("account", maintain_order=True).agg(age=20 + account.first() % 50, tier=pl.lit("basic"))


@pytest.fixture(scope="module")
def fitted(real, accounts_table, training):
    """A method's model, its twin and the twin's accounts table."""

    @cache
    def of(method):
        model = cf.fit(real, accounts_table=accounts_table, **ROLES, **MORE_ROLES, **training(method))
        return model, *model.sample_with_accounts(seed=0)

    return of


@pytest.fixture(params=[*OF_LEDGERS, "chain", "gan", "lstm-wgan"])
def method(request):
    """Methods for tables all go through one adapter, so a few stand for them."""
    return request.param


@pytest.fixture
def model(fitted, method):
    return fitted(method)[0]


@pytest.fixture
def twin(fitted, method):
    return fitted(method)[1]


def test_layout_and_size_are_the_sources(real, twin):
    assert twin.schema == real.schema
    assert twin["account"].n_unique() == ACCOUNTS
    assert 0.85 < len(twin) / len(real) < 1.15
    assert twin.drop("entry").null_count().sum_horizontal().item() == 0


def test_it_adds_up_and_time_runs_forward(real, twin):
    assert adds_up(twin)
    assert runs_forward(twin)
    assert twin["time"].dt.date().is_between(real["time"].min().date(), real["time"].max().date()).all()


def test_rules_hold(twin):
    assert (twin["amount"] + twin["fee"] - twin["total"]).abs().max() < 0.005
    assert (twin["booked"] > twin["time"].dt.date()).all()
    assert twin.n_unique(["account", "branch"]) == ACCOUNTS


def test_identifiers_are_new_and_of_the_same_shape(real, twin):
    assert twin["id"].is_unique().all()
    assert twin["id"].str.contains(r"^TX\d{7}$").all()
    assert twin["account"].is_between(10_000, 99_999).all()
    for name in ("account", "id"):
        assert not set(twin[name]) & set(real[name])


def test_the_accounts_table_matches_its_ledger(fitted, method, accounts_table):
    _, twin, table = fitted(method)
    assert table.schema == accounts_table.schema
    assert table["account"].to_list() == twin["account"].unique(maintain_order=True).to_list()
    assert table["age"].is_between(20, 69).all()


def test_seeds_and_the_saved_or_pickled_model(model, tmp_path):
    model.save(tmp_path / "bank.cfm")
    wishes = {"num_accounts": 5, "end": "2023-01-31"}
    with ThreadPoolExecutor(3) as pool:
        same, again, other = pool.map(lambda seed: model.sample(seed=seed, **wishes), (3, 3, 4))
    assert_frame_equal(cf.load(tmp_path / "bank.cfm").sample(seed=3, **wishes), same)
    assert_frame_equal(pickle.loads(pickle.dumps(model)).sample(seed=3, **wishes), same)  # as a cluster gets it
    assert_frame_equal(again, same)
    assert not other.equals(same)


def test_size_and_dates_are_as_asked(model):
    twin = model.sample(num_accounts=7, start="2030-03-15", end=date(2030, 5, 12), seed=0)
    assert twin["account"].n_unique() == 7
    assert date(2030, 3, 15) <= twin["time"].min().date() < twin["time"].max().date() <= date(2030, 5, 12)
    assert len(model.sample(num_rows=23, end="2023-01-31", seed=0)) == 23


def test_one_clients_values_are_in_neither_the_twin_nor_the_model(real, model, twin, tmp_path):
    model.save(tmp_path / "bank.cfm")
    assert len(secrets_in_rows(real, "text")) == 4
    assert not secrets_in_rows(twin, "text")
    assert not secrets_in_file(tmp_path / "bank.cfm")


def test_no_rare_reference_is_in_the_twin(real, twin):
    rare = real.filter(account.n_unique().over(text) < 5)["text"]
    assert rare.n_unique() > 50
    assert not set(twin["text"]) & set(rare)


def test_where_gives_whole_accounts_that_contain_fraud(model):
    victims = model.sample(num_accounts=10, where={"fraud": 1}, seed=0).group_by(account).agg(pl.len(), pl.sum("fraud"))
    assert len(victims) == 10
    assert (victims["fraud"] > 0).all()
    assert victims["fraud"].sum() < victims["len"].sum()


def test_one_statement_gives_many_accounts_without_its_names_or_amounts(method, real, training):
    statement = real.filter(account == 40_000, amount != OUTLIER).select(time.dt.date(), "text", "amount")
    statement = statement.with_columns(balance=(amount.cum_sum() + 900).round(2))
    model = cf.fit(statement, shape="ledger", party="text", **ROLES | {"account": None}, **training(method))
    twin = model.sample(num_accounts=6, end="2023-03-31", seed=0)
    assert twin.columns == ["account", *statement.columns]
    assert twin["account"].n_unique() == 6
    assert adds_up(twin)
    assert not set(twin["text"]) & set(statement["text"])
    assert SALARY not in twin["amount"]
    if method in OF_LEDGERS:
        assert twin.filter(amount > 0).select((time.dt.day() == 25).sum() < pl.len() / 2).item()


@pytest.mark.parametrize("method", OF_LEDGERS)
class TestMethodsOfLedgers:
    def test_amounts_go_with_their_kind_as_they_would_not_by_chance(self, twin):
        def fitting(frame):
            ranges = {
                "pay": (1000, 9000),
                "rent": (-950, -450),
                "hold": (-1, -1),
                "settle": (-85, -35),
                "card": (-35, 0),
            }
            fits = [(kind == name) & amount.is_between(*ends) for name, ends in ranges.items()]
            return frame.filter(fraud=0).select(pl.any_horizontal(fits).mean()).item()

        assert fitting(twin) > 0.95
        assert fitting(twin.with_columns(amount.shuffle(0))) < 0.35

    def test_an_account_keeps_paying_the_same_rent(self, twin):
        assert twin.filter(kind == "rent").select((amount.diff() == 0).over(account, text).mean()).item() > 0.8

    def test_blanks_keep_their_reason(self, twin):
        assert (twin["entry"].is_null() == (twin["kind"] != "card")).mean() > 0.99

    def test_frauds_keep_their_rate_and_their_look(self, real, twin):
        # The real rate rests on about 90 rows.
        assert twin["fraud"].mean() == pytest.approx(real["fraud"].mean(), rel=0.4)
        assert twin.filter(fraud=1).select(((kind == "card") & (amount < -150)).mean()).item() > 0.9

    def test_habits_go_on_past_the_data(self, real, model):
        later = model.sample(num_accounts=20, end="2023-10-31", seed=0).filter(time.dt.month() > MONTHS)
        assert len(later) / 20 == pytest.approx(len(real) / ACCOUNTS, rel=0.25)


def regular_rents(twin):
    """The share of rents that come a month after the last one, with the same amount."""
    rents = twin.filter(kind == "rent")
    again = (time.dt.date().shift().dt.offset_by("1mo") == time.dt.date()) & (amount.diff() == 0)
    return rents.select(again.over(account).mean()).item() or 0


@pytest.mark.parametrize("method", ["statistical", "ledger"])
def test_rent_comes_every_month(twin):
    assert regular_rents(twin) > 0.7


@pytest.mark.parametrize("pattern", [regular_rents, settled_holds])
def test_independent_rows_miss_the_planted_patterns(real, fitted, pattern):
    assert pattern(real) > 0.99
    assert pattern(fitted("gan")[1]) < 0.35


def test_statistical_recombines_the_references_of_single_accounts(real, fitted):
    made_up = fitted("statistical")[1].filter(kind == "card", ~text.is_in([*SHOPS, "GADGET WORLD"]))["text"]
    assert len(made_up) / real.filter(kind == "card").height == pytest.approx(0.1, abs=0.04)
    assert made_up.str.contains("^[A-Z ]+$").all()
    assert made_up.str.starts_with("LTD ").sum() > 5  # the real ones end with it


def test_other_methods_refuse_a_first_transaction(fitted):
    with pytest.raises(cf.CounterfoilError, match="tabgpt or gpt2"):
        fitted("statistical")[0].sample(first={"kind": "rent"})


def test_an_account_that_starts_empty_is_not_given_money_to_cover_its_payments():
    first = account.is_first_distinct()
    empty = small_ledger().with_columns(pl.when(first).then(1000.0).otherwise(amount).alias("amount"))
    empty = empty.with_columns(balance=amount.cum_sum().over(account).round(2))
    empty = empty.filter(balance.min().over(account) >= 0)
    twin = cf.fit(empty, method="chain", seed=0, **ROLES).sample(seed=0)
    assert twin["balance"].min() >= 0
    assert twin.filter(first, amount > 0).select((balance == amount).all()).item()


def test_statistical_rebalances_a_ledger_with_frauds_that_look_like_frauds(real):
    rows = real.select(*ROLES.values(), "text", "kind", "fraud")
    made = cf.rebalance(rows, method="statistical", ratio=0.1, seed=0, **ROLES, **MORE_ROLES).filter("synthetic")
    assert len(made) == round(0.1 * (real["fraud"] == 0).sum()) - real["fraud"].sum()
    assert made.select(((text == "GADGET WORLD") & (amount < -150)).all()).item()
