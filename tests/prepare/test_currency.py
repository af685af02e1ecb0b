from datetime import date, timedelta

import polars as pl

import counterfoil as cf


def test_a_twin_of_one_statement_keeps_its_currency_but_not_its_other_words():
    days = [date(2024, 1, 1) + timedelta(day) for day in range(60)]
    amounts = [-5.25 - day for day in range(60)]
    frame = pl.DataFrame({"date": days, "amount": amounts, "currency": "EUR", "branch": "Lindau"})
    twin = cf.fit(frame, shape="ledger", seed=0).sample(seed=0)
    assert set(twin["currency"]) == {"EUR"}
    assert "Lindau" not in twin["branch"]
