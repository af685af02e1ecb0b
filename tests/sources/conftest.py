import os
import shutil
import socket
import subprocess
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

PASSWORD = "s3cr@t/w0rd#"  # typed into URLs as it is, as people do


@pytest.fixture
def ledger():
    """Twelve accounts whose balances add up, each with a salary, a rent and some shopping."""
    rng, rows = np.random.default_rng(0), []
    for account in range(12):
        cents = int(rng.integers(-20_000, 90_000))
        for day in range(0, 120, 5):
            shop = str(rng.choice(["Bäckerei Süd", "Tea & <Toast>", "Corner shop"]))
            party, amount = {0: ("Salary", 210_000), 5: ("Rent", -80_000)}.get(
                day % 30, (shop, -int(rng.integers(99, 9000)))
            )
            cents += amount
            rows.append(
                (f"00{4711 + 37 * account}", date(2023, 11, 1) + timedelta(day), amount / 100, cents / 100, party)
            )
    return pl.DataFrame(rows, ["account", "date", "amount", "balance", "payee"], orient="row")


def _postgres_programs():
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    return next(
        (program.parent for program in [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *on_path]), None
    )


@pytest.fixture(scope="session")
def postgres_server():
    """A server of the tests' own, on loopback, in a folder that is thrown away."""
    if (programs := _postgres_programs()) is None:
        (pytest.fail if os.environ.get("COUNTERFOIL_REQUIRE_POSTGRES") else pytest.skip)("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

        run(
            "initdb",
            "-U",
            "teller",
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        )
        probe.close()
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off -c timezone=UTC"
        run("pg_ctl", "-o", settings, "-l", "log", "-w", "start")
        try:
            yield port
        finally:
            run("pg_ctl", "-m", "immediate", "-w", "stop")


class Database:
    """A URL for the product, and the driver's own connection to see what the product did."""

    def __init__(self, url, connection):
        self.url, self.connection, self.password = url, connection, PASSWORD

    def __call__(self, sql):
        cursor = self.connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture
def postgres(postgres_server):
    import psycopg

    login = {"host": "127.0.0.1", "port": postgres_server, "user": "teller", "password": PASSWORD, "autocommit": True}
    with psycopg.connect(dbname="postgres", **login) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        yield Database(f"postgresql://teller:{PASSWORD}@127.0.0.1:{postgres_server}/postgres", connection)


@pytest.fixture
def sqlite(tmp_path):
    import sqlite3

    connection = sqlite3.connect(tmp_path / "bank.db", isolation_level=None)
    yield Database(f"sqlite:///{tmp_path}/bank.db", connection)
    connection.close()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)
