import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from counterfoil.errors import CounterfoilError
from counterfoil.files.source import load
from counterfoil.schema.cautions import find_cautions
from counterfoil.schema.leaks import label_leaks

ROWS = 600
rng = np.random.default_rng(0)
DAYS = [date(2024, 1, 1) + timedelta(days=i // 3) for i in range(ROWS)]


def pick(*values):
    return rng.choice(values, ROWS)


def between(low, high):
    return rng.integers(low, high, ROWS)


TYPES = [
    ("x", np.arange(ROWS), "identifier"),
    ("x", between(10**7, 10**8), "identifier"),
    ("x", [f"GB29NWBK6016{n}" for n in pick(1331926819, 1331926820)], "identifier"),
    ("x", [f"TX-{n}" for n in between(1000, 9999)], "identifier"),
    ("CARDNUM", pick(5142, 5143), "identifier"),
    ("Kontonummer", [1234567] * ROWS, "identifier"),
    ("customerid", between(1, 50), "identifier"),
    ("account_to", between(399, 10**8), "identifier"),
    ("terminal", between(1, 50), "identifier"),
    ("x", between(10_000, 1_500_000), "integer"),
    ("sampling_weight", between(10**7, 10**8), "integer"),
    ("seconds", np.arange(ROWS), "integer"),
    ("Time", np.sort(between(0, 170_000)), "integer"),
    ("num_accounts", between(1, 400), "integer"),
    ("number_of_cards", between(1, 9), "integer"),
    ("account_age", between(1, 4000), "integer"),
    ("card", between(0, 2), "integer"),
    ("nr.employed", pick("5191", "5228.1"), "float"),
    ("amount", between(10**7, 10**8), "money"),
    ("x", between(100, 99_999) / 100, "money"),
    ("error_rate", between(0, 100) / 100, "float"),
    ("x", rng.normal(size=ROWS), "float"),
    ("zip", between(10_000, 99_999), "category"),
    ("district_id", between(1, 70), "category"),
    ("card", pick("visa", "amex"), "category"),
    ("account_type", pick("A11", "A12"), "category"),
    ("x", pick("3 to 4", "1 vehicle", "more than 8"), "category"),
    ("x", [f"INV-2024-{n:04} rent" for n in range(ROWS)], "text"),
    ("x", [int(day.strftime("%y%m%d")) for day in DAYS], "date"),
    ("x", pick("True", "false"), "boolean"),
]


@pytest.mark.parametrize(("name", "values", "expected"), TYPES)
def test_types(name, values, expected):
    assert load(pl.DataFrame({name: values, "other": 0})).schema[name].type == expected


@pytest.fixture(scope="module")
def ledger():
    amount = between(-9000, 6000) / 100
    frame = pl.DataFrame(
        {
            "account": between(1, 9),
            "date": DAYS,
            "type": pick("card", "transfer", "cash"),
            "merchant": [
                f"The little shop of {a}{b}"
                for a, b in zip(pick(*"abcdefghijklm"), pick(*"nopqrstuvwxyz"), strict=True)
            ],
            "amount": amount,
        }
    )
    return frame.with_columns(balance=pl.col("amount").cum_sum().over("account") + 500)


@pytest.mark.parametrize(
    "names",
    [
        ["Kontonummer", "Buchungstag", "Umsatzart", "Empfänger", "Betrag (€)", "Saldo"],
        ["N° de compte", "Date d'opération", "Type", "Libellé", "Montant", "Solde"],
        ["CUENTA", "FECHA", "TIPO", "CONCEPTO", "IMPORTE", "SALDO"],
        ["rekening", "datum", "soort", "omschrijving", "bedrag", "saldo"],
        ["a", "b", "c", "d", "e", "f"],
    ],
)
def test_roles_come_from_names_or_from_values_alone(ledger, names):
    schema = load(ledger.rename(dict(zip(ledger.columns, names, strict=True)))).schema
    roles = schema.roles
    assert [roles.account, roles.time, *roles.kind, roles.party, roles.amount, roles.balance] == names
    assert (schema.shape, schema[names[0]].type) == ("ledger", "identifier")


def test_a_statement_is_a_ledger_and_its_payees_accounts_are_not_its_own(ledger):
    statement = ledger.filter(account=1).drop("account").with_columns(merchant=pl.col("merchant").str.head(20))
    statement = statement.with_columns(
        IBAN="DE44500105175407" + (pl.col("merchant").rank("dense") + 100_000).cast(pl.String)
    )
    for frame in (statement, statement.drop("balance"), statement.drop("merchant")):
        schema = load(frame).schema
        assert (schema.shape, schema.roles.account) == ("ledger", None)


def test_cards_numbered_within_each_customer_are_not_the_account(ledger):
    frame = ledger.drop("account", "balance").with_columns(card=between(0, 3), user=between(0, 50))
    assert load(frame).schema.roles.account == "user"


def test_dated_rows_of_different_customers_are_a_table(ledger):
    loans = ledger.drop("balance").with_columns(account=pl.int_range(ROWS))
    assert load(loans).schema.shape == "table"
    assert load(ledger.drop("date")).schema.shape == "table"
    assert load(ledger, shape="TABLE").schema.shape == "table"


def test_options_override_in_any_letter_case(ledger):
    source = load(ledger, party="", kind="MERCHANT", ignore=["Type"], keep=["merchant"])
    roles = source.schema.roles
    assert (roles.party, roles.kind, roles.ignore, roles.keep) == (None, ["merchant"], ["type"], ["merchant"])
    assert "type" not in source.frame


def test_all_problems_come_in_one_message(ledger):
    with pytest.raises(CounterfoilError, match="3 problems") as error:
        load(ledger, account="acount", label="zzz", time="date", party="date")
    assert "no column 'acount' (--account). Did you mean 'account'?" in str(error.value)
    assert "both --time and --party" in str(error.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"amount": "type"}, r"'type' \(--amount\) has values that are not numbers"),
        ({"time": "merchant"}, "not dates"),
        ({"money_in": "type=salary"}, "No row has 'salary'"),
        ({"money_in": "type"}, "type=CREDIT"),
        ({"label": "type", "positive": "fraud"}, "No row has 'fraud'"),
        ({"shape": "ledger", "ignore": ["date"]}, "needs a column of dates"),
        ({"debit": "amount"}, "both --debit and --credit"),
        ({"acount": "account"}, "no option 'acount'. Did you mean 'account'"),
        ({"sign": "up"}, "money-in"),
        ({"schema": "absent.json"}, "Could not read the schema"),
    ],
)
def test_options_that_do_not_fit(ledger, options, message):
    with pytest.raises(CounterfoilError, match=message):
        load(ledger, **options)


def test_a_schema_file_is_obeyed(ledger, tmp_path):
    schema = load(ledger).schema.model_dump()
    schema["columns"][3]["type"], schema["roles"]["party"] = "category", None
    (tmp_path / "s.json").write_text(json.dumps(schema))
    edited = load(ledger, schema=tmp_path / "s.json", ignore=["type"]).schema
    assert (edited["merchant"].type, edited.roles.party, edited.roles.kind) == ("category", None, [])
    with pytest.raises(CounterfoilError, match=r"(?s)no column 'balance'.*schema lacks 'new'"):
        load(ledger.rename({"balance": "new"}), schema=tmp_path / "s.json")


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [
        (0, 1, "1"),
        (1, 0, "1"),
        (1, 2, "2"),
        (False, True, "true"),
        ("No", "Yes", "Yes"),
        ("ok", "odd", "odd"),
        (0.0, 1.0, "1"),
    ],
)
def test_the_positive_class(common, rare, positive):
    source = load(pl.DataFrame({"is_fraud": [common] * 20 + [rare] * 3 + [None], "x": range(24)}))
    assert (source.schema.roles.label, source.schema.roles.positive) == ("is_fraud", positive)
    assert (source.frame["is_fraud"].cast(pl.String) == positive).any()


def test_a_label_in_mixed_case_has_two_classes():
    source = load(pl.DataFrame({"fraud": ["no", "no", "NO", "yes", "yes", "Yes"]}), positive="YES")
    assert (source.frame["fraud"].n_unique(), source.schema.roles.positive) == (2, "yes")


def test_columns_that_give_the_label_away(ledger):
    fraud = np.arange(ROWS) % 20 == 0
    frame = ledger.with_columns(
        is_fraud=fraud,
        scenario=pl.Series(np.where(fraud, pick("stolen", "testing"), "none")),
        refund=pl.when(pl.Series(fraud)).then(pl.Series(rng.random(ROWS))),
        verdict=rng.random(ROWS) + fraud,
        hint=rng.normal(size=ROWS) + 2 * fraud,
    )
    source = load(frame)
    assert label_leaks(source.frame, source.schema) == ["scenario", "refund", "verdict"]
    assert source.schema.roles.kind == ["type"]


def cautions(frame):
    source = load(frame)
    return " ".join(find_cautions(source.frame, source.schema))


def test_cautions(ledger):
    assert cautions(ledger) == ""
    assert cautions(ledger.filter(pl.col("date").dt.weekday() < 6)) == ""
    assert cautions(ledger.with_columns(pl.col("date").dt.month_end())) == ""
    assert "no rows from 2024-03-01 to 2024-03-31" in cautions(ledger.filter(pl.col("date").dt.month() != 3))
    assert "'unit' has 2 currencies" in cautions(ledger.with_columns(unit=pl.Series(pick("EUR", "CHF"))))
    assert "50 rows repeat" in cautions(pl.concat([ledger, ledger.tail(50)]))
    assert "1 amount(s) are over" in cautions(ledger.with_columns(ledger["amount"].scatter(5, 1e6)))
