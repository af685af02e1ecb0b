import numpy as np
import polars as pl
import pytest

import counterfoil as cf

ROLES = {"account": "account", "time": "day", "amount": "amount", "balance": "balance", "kind": ["kind"]}


def make_clients(count, seed):
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 80, count)
    job = np.where(age > 64, "retired", rng.choice(["clerk", "nurse", "cook"], count))
    income = (np.where(job == "nurse", 3000, 2000) * rng.lognormal(0, 0.2, count)).round(2)
    return pl.DataFrame({"age": age, "job": job, "income": income, "town": rng.choice(["Ash", "Elm", "Oak"], count)})


def make_book(accounts, seed):
    """Half a year of pay on the 1st, and of cash in tens and card payments on working days."""
    rng, lines = np.random.default_rng(seed), []
    days = np.arange("2024-01-01", "2024-07-01", dtype="datetime64[D]")
    for account in range(accounts):
        pay = float(rng.integers(1500, 2500))
        lines += [(account, day, "pay", pay) for day in days if str(day).endswith("-01")]
        for day in rng.choice(days[np.is_busday(days)], rng.integers(5, 50)):
            cash, card = ("cash", -10.0 * rng.integers(2, 12)), ("card", -round(rng.uniform(3, 60), 2))
            lines.append((account, day, *(cash if rng.random() < 0.4 else card)))
    lines = [(7000 + account, day.item(), *rest) for account, day, *rest in lines]
    return pl.DataFrame(lines, ["account", "day", "kind", "amount"], orient="row")


def with_balances(book):
    book = book.sort("account", "day", maintain_order=True)
    return book.with_columns(balance=(500 + pl.col("amount").cum_sum().over("account")).round(2))


@pytest.fixture(scope="session")
def clients():
    return make_clients


@pytest.fixture(scope="session")
def book():
    """A ledger, with any change that is to be made before its balances are worked out."""
    return lambda accounts, seed, change=lambda frame: frame: with_balances(change(make_book(accounts, seed)))


@pytest.fixture(scope="session")
def roles():
    return ROLES


@pytest.fixture(scope="session")
def table_model():
    return cf.fit(make_clients(400, 0), seed=0)


@pytest.fixture(scope="session")
def ledger_model():
    return cf.fit(with_balances(make_book(30, 0)), seed=0, **ROLES)
