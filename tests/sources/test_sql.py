import logging
import pickle
import traceback
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import counterfoil as cf
from counterfoil.files.place import Place
from counterfoil.files.write import Rows, write, write_together


def test_a_ledger_comes_back_as_it_was_written(database, ledger):
    cf.write(ledger, f"{database.url}?table=ledger")
    assert database("SELECT count(*), min(account) FROM ledger") == [(len(ledger), "004711")]
    assert_frame_equal(cf.read(f"{database.url}?table=ledger"), ledger)
    assert_frame_equal(cf.read(database.url), ledger)  # the only table


def test_every_type_and_blanks_survive(database):
    frame = pl.DataFrame(
        {
            "flag": [True, None, False],
            "count": [2**62, None, -1],
            "share": [1 / 3, None, 1e-300],
            "day": [date(1899, 1, 2), None, date(2024, 2, 29)],
            "stamp": [datetime(2024, 1, 2, 3, 4, 5, 6), None, datetime(2024, 1, 2)],
            "note": ['a "b",\nc \\N', None, "\\."],
        }
    )
    cf.write(frame, database.url, table="t")
    assert_frame_equal(cf.read(database.url, table="t"), frame)


def test_a_query_is_run_as_it_is_typed(database, ledger):
    cf.write(ledger, f"{database.url}?table=ledger")
    query = "SELECT date, amount + 1 AS amount FROM ledger WHERE payee LIKE 'Tea & %' AND payee <> ':x@y?table=z';"
    expected = ledger.filter(pl.col("payee").str.starts_with("Tea"))["amount"] + 1
    for found in (cf.read(f"{database.url}?query={query}"), cf.read(database.url, query=query)):
        assert found["amount"].to_list() == pytest.approx(expected.to_list())


def test_a_query_cannot_change_the_database(database, ledger):
    cf.write(ledger, f"{database.url}?table=ledger")
    for query in ("DELETE FROM ledger", "DELETE FROM ledger RETURNING *", "SELECT 1; COMMIT; DROP TABLE ledger"):
        with pytest.raises(cf.CounterfoilError):
            cf.read(database.url, query=query)
    assert database("SELECT count(*) FROM ledger") == [(len(ledger),)]


def test_names_stay_text(database):
    database("CREATE TABLE kept (a INTEGER)")
    table = 'x"; DROP TABLE kept; -- 5%s :a'
    frame = pl.DataFrame({'a"); DROP TABLE kept; --': [1, 2], "100% (:b) %(c)s ?": [3, 4], "Select": [5, 6]})
    cf.write(frame, database.url, table=table)
    cf.write(frame, f"{database.url}?if_exists=replace", table=table)
    assert_frame_equal(cf.read(database.url, table=table), frame)
    assert database("SELECT count(*) FROM kept") == [(0,)]


def test_a_table_is_replaced_or_extended_only_on_request(database, ledger):
    url = f"{database.url}?table=ledger"
    cf.write(ledger, url)
    with pytest.raises(cf.CounterfoilError, match="if_exists=replace"):
        cf.write(ledger.head(3), url)
    cf.write(ledger.head(3), f"{url}&if_exists=append")
    assert database("SELECT count(*) FROM ledger") == [(len(ledger) + 3,)]
    cf.write(ledger.head(2), f"{url}&if_exists=replace")
    assert database("SELECT count(*) FROM ledger") == [(2,)]


def failing(frame):
    yield frame
    raise KeyboardInterrupt


@pytest.mark.parametrize("target", ["new", "ledger&if_exists=replace", "ledger&if_exists=append"])
def test_an_interrupted_write_leaves_no_trace(database, ledger, target):
    cf.write(ledger, f"{database.url}?table=ledger")
    with pytest.raises(KeyboardInterrupt):
        write(failing(ledger.head(5)), f"{database.url}?table={target}")
    assert_frame_equal(cf.read(database.url), ledger)


def test_two_tables_are_one_transaction(database, ledger):
    first, second = (f"{database.url}?table={name}" for name in "ab")
    with pytest.raises(KeyboardInterrupt):
        write_together(Rows(ledger, first), Rows(failing(ledger), second))
    write_together(Rows(ledger, first), Rows(ledger.head(2), second))
    assert database("SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b)") == [(len(ledger), 2)]


def test_a_new_sqlite_file_appears_only_whole(tmp_path, ledger):
    with pytest.raises(KeyboardInterrupt):
        write(failing(ledger), tmp_path / "new.db?table=t")
    with pytest.raises(cf.CounterfoilError, match="no file"):
        cf.read(tmp_path / "new.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("source", ["table=ledger", "table=recent", "query=SELECT a.* FROM recent a -- note"])
@pytest.mark.parametrize("mode", ["replace", "append"])
def test_a_table_that_is_read_is_never_written(database, ledger, source, mode):
    for name in ("ledger", "twin"):
        cf.write(ledger, f"{database.url}?table={name}")
    database("CREATE VIEW recent AS SELECT * FROM ledger WHERE amount < 0")
    # The same database under another spelling.
    other = database.url.replace("postgresql:", "postgres:").replace("/bank.db", "/./bank.db") + "?"
    other += "application_name=x&" * other.startswith("postgres")
    with pytest.raises(cf.CounterfoilError, match="is an input"):
        cf.convert(f"{database.url}?{source}", f"{other}table=ledger&if_exists={mode}")
    cf.convert(f"{database.url}?{source}", f"{other}table=twin&if_exists={mode}")
    assert database("SELECT count(*) FROM ledger") == [(len(ledger),)]


def test_a_table_of_the_same_name_in_another_database_is_no_input(postgres, ledger):
    postgres("CREATE DATABASE staging")
    staging = postgres.url.removesuffix("postgres") + "staging?table=ledger"
    cf.write(ledger, f"{postgres.url}?table=ledger")
    cf.write(ledger.head(1), staging)
    cf.convert(f"{postgres.url}?table=ledger", f"{staging}&if_exists=replace")
    assert_frame_equal(cf.read(staging), ledger)


def test_a_wrong_table_is_named(database, ledger):
    for name in ("ledger", "accounts"):
        cf.write(ledger, f"{database.url}?table={name}")
    with pytest.raises(cf.CounterfoilError, match="Did you mean 'ledger'"):
        cf.read(database.url, table="leger")
    with pytest.raises(cf.CounterfoilError, match="'accounts', 'ledger'"):
        cf.read(database.url)
    with pytest.raises(cf.CounterfoilError, match="Name the table"):
        cf.write(ledger, database.url)


def test_a_refused_row_is_not_quoted(database):
    database("CREATE TABLE t (a INTEGER CHECK (a < 5), b TEXT)")
    for value in (31337, "Ada Lovelace"):
        with pytest.raises(cf.CounterfoilError) as caught:
            cf.write(pl.DataFrame({"a": [value], "b": ["Ada"]}), f"{database.url}?table=t&if_exists=append")
        shown = "".join(traceback.format_exception(caught.value, limit=0))
        assert "Ada" not in shown
        assert "31337" not in shown


def test_sqlite_columns_of_mixed_types(sqlite):
    sqlite("CREATE TABLE t (amount NUMERIC, ref, done BOOLEAN)")
    sqlite("INSERT INTO t VALUES (1, 5, 1), (2.5, 'x', 0), (NULL, NULL, NULL)")
    assert cf.read(sqlite.url).rows() == [(1.0, "5", True), (2.5, "x", False), (None, None, None)]


def test_postgres_types_and_schemas(postgres, tmp_path):
    postgres('CREATE SCHEMA "Core"')
    postgres('CREATE TABLE "Core".t (id int PRIMARY KEY, key uuid, fee numeric(12, 2), at timestamptz, more jsonb)')
    key = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    postgres(f"""INSERT INTO "Core".t VALUES (2, '{key}', 0.1, '2024-03-31 03:00+02', '{{"a": 1}}')""")
    postgres('INSERT INTO "Core".t (id, fee) VALUES (1, 25)')
    found = cf.read(postgres.url, table="Core.t")
    assert found.rows() == [
        (1, None, 25.0, None, None),
        (2, key, 0.1, datetime(2024, 3, 31, 1, tzinfo=UTC), '{"a": 1}'),
    ]
    cf.convert(f"{postgres.url}?table=Core.t", f"{postgres.url}?table=Core.copy")
    assert postgres('SELECT fee, at FROM "Core".copy WHERE id = 2') == [(Decimal("0.10"), found["at"][1])]


def test_money_from_text_is_exact_in_postgres(postgres, ledger, tmp_path):
    ledger.write_csv(tmp_path / "ledger.csv")
    cf.convert(tmp_path / "ledger.csv", f"{postgres.url}?table=t")
    assert postgres("SELECT sum(amount) FROM t") == [(sum(Decimal(str(amount)) for amount in ledger["amount"]),)]


def test_a_name_that_postgres_would_cut_is_refused(postgres):
    with pytest.raises(cf.CounterfoilError, match="63 bytes"):
        cf.write(pl.DataFrame({"é" * 32: [1]}), f"{postgres.url}?table=t")


def test_the_password_is_shown_nowhere(postgres, ledger, caplog):
    caplog.set_level(logging.DEBUG)
    cf.write(ledger, f"{postgres.url}?table=ledger")
    cf.read(postgres.url)
    in_settings = postgres.url.replace(f":{postgres.password}", "") + "?password=s3cr-wrong"
    shown = [caplog.text, repr(Place.of(postgres.url)), str(pickle.dumps(Place.of(postgres.url)))]
    for url in (
        postgres.url.replace("w0rd", "w0rd-wrong"),
        in_settings,
        f"{postgres.url}_missing",
        f"{postgres.url}?table=missing",
        f"{postgres.url}?query=SELECT missing",
        f"{postgres.url}?sslmode=nonsense",
        postgres.url.replace("postgresql", "nosuch"),
        postgres.url.replace("127.0.0.1:", "127.0.0.1:x"),
    ):
        with pytest.raises(cf.CounterfoilError) as caught:
            cf.read(url)
        shown += traceback.format_exception(caught.value, limit=0)
    assert "password authentication failed" in "".join(shown)
    assert not [text for text in shown if "s3cr" in text or "w0rd" in text]
