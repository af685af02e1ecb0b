"""Ledgers of other shapes: statements, sparse and uneven ones, further columns and accounts tables."""

import subprocess
import sys
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from faker import Faker

import counterfoil as cf

ROLES = {"account": "account", "time": "date", "amount": "amount"}
account, day, amount = (pl.col(name) for name in ROLES.values())


def spending(rows_each, seed=0, days=300):
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(len(rows_each)), rows_each)
    dates = np.datetime64("2023-01-01") + rng.integers(days, size=len(owners))
    amounts = -rng.lognormal(3, 1, len(owners)).round(2) - 0.01
    return pl.DataFrame({"account": 500_000 + owners, "date": dates, "amount": amounts.round(2)}).sort(
        "account", "date"
    )


def twin_of(real, **options):
    return cf.fit(real, seed=0, shape="ledger", **ROLES | options).sample(seed=0)


def test_one_statement_gives_many_accounts_in_its_layout(tmp_path):
    rng, rows, balance = np.random.default_rng(0), [], 3000.0
    for today in pl.date_range(date(2021, 1, 1), date(2023, 12, 31), eager=True):
        events = [("ACME WIDGETS PAY", 2417.35)] * (today.day == 25) + [("OSWALD PENHALIGON", -950)] * (today.day == 3)
        events += [(f"SHOP {rng.choice(list('ABCDE')) * 4}", -round(rng.uniform(5, 190), 2))] * (rng.random() < 0.49)
        for text, money in events:
            balance += money
            sides = (f"{-money:.2f}", "") if money < 0 else ("", f"{money:.2f}")
            rows.append(",".join([f"{today:%d/%m/%Y}", text, *sides, f"{balance:.2f}"]))
    (tmp_path / "statement.csv").write_text("\n".join(["Date,Description,Debit,Credit,Balance", *rows[::-1]]))

    command = [
        sys.executable,
        "-m",
        "counterfoil",
        "synth",
        "statement.csv",
        "-o",
        "twin.csv",
        "--num-accounts",
        "12",
        "--seed",
        "0",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    written = (tmp_path / "twin.csv").read_text()
    assert "not fit for sharing" in done.stderr
    assert written.startswith("account,Date,Description,Debit,Credit,Balance\n")
    assert not any(secret in written for secret in ("ACME", "PENHALIGON", ",2417.35,", ",950.00,"))

    twin = pl.read_csv(tmp_path / "twin.csv", infer_schema_length=None).with_columns(
        pl.col("Date").str.to_date("%d/%m/%Y")
    )
    moved = (
        pl.col("Credit").fill_null(0) - pl.col("Debit").fill_null(0) + pl.col("Balance").diff(-1).over(account).neg()
    )
    assert twin["account"].n_unique() == 12
    assert twin.select(moved.abs().max()).item() < 0.005
    assert twin.select((pl.col("Date").diff().over(account).dt.total_days() <= 0).all()).item()
    pay = (
        twin.drop_nulls("Credit")
        .group_by(account)
        .agg(pl.len(), pl.col("Credit").median(), pl.col("Date").dt.day().median())
    )
    assert (pay["len"] == 36).sum() >= 10
    assert pay["Credit"].is_between(1900, 2950).all()
    assert 25 not in pay["Date"].cast(int)


def test_a_sparse_ledger_stays_sparse():
    real = spending(np.random.default_rng(0).choice([1, 2, 3], 4000, p=[0.7, 0.25, 0.05]), days=3000)
    counts = [
        np.bincount(frame["account"].value_counts()["count"].clip(1, 4), minlength=5) / 4000
        for frame in (real, twin_of(real))
    ]
    np.testing.assert_allclose(*counts, atol=0.04)


def test_one_very_long_account_is_an_outlier_like_any_other():
    rows = twin_of(spending([3000] + [10] * 100))["account"].value_counts()["count"]
    assert len(rows) == 101
    assert 8 <= rows.median() <= 12
    assert rows.max() < 300


def test_a_type_column_carries_the_sign_and_time_order_is_kept():
    real = spending([30] * 40).with_row_index().sort("date")
    real = real.with_columns(
        amount.abs(), type=pl.when(pl.col("index") % 3 == 0).then(pl.lit("CR")).otherwise(pl.lit("DR"))
    )
    signed = pl.when(pl.col("type") == "CR").then(2 * amount).otherwise(-amount)
    real = real.with_columns(
        signed.abs().alias("amount"), balance=(signed.cum_sum().over(account) + 900).round(2)
    ).drop("index")
    twin = twin_of(real, balance="balance")
    assert twin["date"].is_sorted()
    assert twin["amount"].min() > 0
    moved = pl.col("balance").diff().over(account) - pl.when(pl.col("type") == "CR").then(amount).otherwise(-amount)
    assert twin.select(moved.abs().max()).item() < 0.005


def test_an_event_that_always_comes_first_still_does():
    orders = spending([8] * 100).with_columns(kind=pl.lit("hold"))
    real = (
        pl.concat([orders, orders.with_columns(kind=pl.lit("settle"))])
        .with_columns(pair=pl.int_range(1600) % 800)
        .sort("pair", "kind")
        .drop("pair")
    )
    twin = twin_of(real, kind=["kind"]).with_columns(before=pl.col("kind").shift().over(account), was=amount.shift())
    settled = twin.filter(pl.col("kind") == "settle")
    assert (settled["before"].fill_null("") == "hold").mean() > 0.98
    assert (settled["was"] == settled["amount"]).mean() > 0.95


def test_the_zone_and_the_order_are_kept_across_clock_changes():
    real = spending([60] * 30, days=330)
    seconds = pl.Series(np.random.default_rng(0).integers(86_400, size=len(real)))
    stamps = (day.cast(pl.Datetime("us", "UTC")) + pl.duration(seconds=seconds)).dt.convert_time_zone("Europe/Berlin")
    real = real.with_columns(stamps).sort("account", "date")
    twin = cf.fit(real, seed=0, **ROLES).sample(num_accounts=600, seed=0)
    assert twin["date"].dtype == real["date"].dtype
    assert not twin["date"].has_nulls()
    assert twin.select((day.diff().over(account).dt.total_seconds() >= 0).all()).item()


@pytest.fixture(scope="module")
def detailed():
    """Spending with a column of every other sort, and its accounts table."""
    rng, fake, real = np.random.default_rng(0), Faker("de_DE"), spending([40] * 90)
    fake.seed_instance(0)
    shop, count = rng.integers(12, size=len(real)), len(real)
    names = np.array([f"STORE {letter * 3}" for letter in "ABCDEFGHIJK"] + ["INVOICE"])
    issued = real["date"] - pl.Series([timedelta(int(lag)) for lag in rng.integers(1, 6, count)])
    invoices = [f"INV-{rng.integers(10**5):05} OF {when:%d.%m.%Y}" for when in issued]
    owner = real["account"].to_numpy() - 500_000
    real = real.with_columns(
        text=np.where(shop == 11, invoices, names[shop]),
        state=np.array(["NY", "TX", "CA"])[shop % 3],
        booked=day + pl.duration(days=pl.Series(rng.integers(3, size=count))),
        channel=pl.when(amount < -50).then(pl.lit("chip")).otherwise(pl.lit("tap")),
        iban=np.array([fake.iban() for _ in range(90)])[owner],
        born=pl.Series([date(1950, 1, 1) + timedelta(int(days)) for days in rng.integers(18_000, size=90)])[owner],
    )
    table = real.group_by("account").agg(
        opened=day.min() - timedelta(30),
        tier=pl.when(pl.col("born").first() < date(1975, 1, 1)).then(pl.lit("gold")).otherwise(pl.lit("basic")),
    )
    model = cf.fit(real, accounts_table=table.sort("opened", "account"), party="text", kind=[], seed=0, **ROLES)
    return real, model, *model.sample_with_accounts(seed=0)


def test_an_accounts_own_columns_are_constant_and_its_iban_is_new_and_valid(detailed):
    real, _, twin, _ = detailed
    assert twin.n_unique(["account", "iban", "born"]) == twin["iban"].n_unique() == 90
    assert not set(twin["iban"]) & set(real["iban"])
    assert {int("".join(str(int(c, 36)) for c in iban[4:] + iban[:4])) % 97 for iban in twin["iban"]} == {1}


def test_other_columns_fit_their_row(detailed):
    real, _, twin, _ = detailed
    shops = twin.filter(pl.col("text").str.starts_with("STORE"))
    assert set(shops.select("text", "state").rows()) <= set(real.select("text", "state").rows())
    assert set((twin["booked"] - twin["date"]).dt.total_days()) == {0, 1, 2}
    assert ((twin["amount"] < -50) == (twin["channel"] == "chip")).mean() > 0.97


def test_patterned_text_gets_new_numbers_and_fitting_dates(detailed):
    real, _, twin, _ = detailed
    invoices = twin.filter(pl.col("text").str.starts_with("INV"))
    assert len(invoices) > 200
    assert invoices["text"].str.contains(r"^INV-\d{5} OF \d\d\.\d\d\.\d{4}$").all()
    assert not set(invoices["text"]) & set(real["text"])
    lags = [
        (when - datetime.strptime(text[-10:], "%d.%m.%Y").date()).days
        for when, text in invoices.select("date", "text").rows()
    ]
    assert np.isin(lags, range(1, 6)).mean() > 0.95


def test_the_accounts_table_matches_its_ledger(detailed, tmp_path):
    _, model, twin, table = detailed
    assert table.columns == ["account", "opened", "tier"]
    joined = table.join(twin.group_by("account").agg(day.min(), pl.first("born")), on="account", validate="1:1")
    assert len(joined) == len(table) == 90
    assert (joined["opened"] <= joined["date"]).all()
    assert ((joined["born"] < date(1975, 1, 1)) == (joined["tier"] == "gold")).mean() > 0.8
    model.write(tmp_path / "ledger.parquet", accounts_out=tmp_path / "accounts.parquet", seed=0)
    assert pl.read_parquet(tmp_path / "accounts.parquet").equals(table)


def test_a_condition_that_no_account_meets_is_refused_in_bounded_time(detailed):
    with pytest.raises(cf.CounterfoilError, match="meet the conditions"):
        detailed[1].sample(num_accounts=5, where={"text": "STORE AAA", "state": "TX"}, seed=0)


def test_an_accounts_table_that_does_not_fit_is_refused():
    real = spending([10] * 20)
    with pytest.raises(cf.CounterfoilError, match="one row for each"):
        cf.fit(real, accounts_table=real.select("account", "amount"), **ROLES)
    with pytest.raises(cf.CounterfoilError, match="needs the ledger's account column"):
        cf.fit(real, accounts_table=pl.DataFrame({"tier": ["a", "b"]}), **ROLES)


def test_balances_that_do_not_add_up_are_counted_and_recomputed(caplog):
    real = spending([20] * 30).with_columns(balance=(amount.cum_sum().over(account) + 5000).round(2))
    real = real.with_columns(pl.col("balance") + 77 * (pl.int_range(600) % 20 == 19))
    twin = twin_of(real, balance="balance")
    assert "30 of 600 balances" in caplog.text
    assert twin.select((pl.col("balance").diff().over(account) - amount).abs().max()).item() < 0.005


def test_a_total_of_the_amount_and_a_fee_adds_up():
    real = spending([20] * 30).with_columns(fee=pl.Series(np.random.default_rng(0).integers(1, 300, 600) / 100))
    twin = twin_of(real.with_columns(total=(amount + pl.col("fee")).round(2)))
    assert (twin["amount"] + twin["fee"] - twin["total"]).abs().max() < 0.005


def test_a_recurring_row_of_no_amount_stays_so():
    firsts = pl.date_range(date(2023, 1, 1), date(2023, 10, 1), "1mo", eager=True).to_frame("date")
    real = spending([20] * 30)
    notices = real.select(account.unique()).join(firsts, how="cross").with_columns(amount=0.0)
    zeros = twin_of(pl.concat([real, notices]).sort("account", "date")).filter(amount == 0)
    assert 270 <= len(zeros) <= 330
    assert (zeros["date"].dt.day() == 1).mean() > 0.95


@pytest.mark.parametrize("rows", [1, 3])
def test_a_statement_of_a_few_rows_has_a_twin_that_adds_up(rows, tmp_path):
    lines = [
        "14.03.2024;QUILLON BAKERY;-12,37;987,63",
        "15.03.2024;ZORVATH LTD;1500,41;2488,04",
        "18.03.2024;MIRA OX;-640,19;1847,85",
    ]
    (tmp_path / "real.csv").write_text("\n".join(["Datum;Text;Betrag;Saldo", *lines[:rows]]))
    cf.fit(tmp_path / "real.csv", seed=0).write(tmp_path / "twin.csv", seed=0)
    text, twin = (tmp_path / "twin.csv").read_text(), cf.read(tmp_path / "twin.csv")
    assert text.startswith("Datum;Text;Betrag;Saldo")
    assert not [secret for secret in ("QUILLON", "ZORVATH", "1500,41", "640,19", "987,63") if secret in text]
    np.testing.assert_allclose(twin["Saldo"].diff()[1:], twin["Betrag"][1:])
