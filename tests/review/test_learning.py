"""A flaw is planted in the data, a careless script reviews the twin, and the next twins lose the flaw."""

import json
import pickle
import zipfile

import numpy as np
import polars as pl
import pytest

import counterfoil as cf
from counterfoil.evaluation.run import score
from counterfoil.evaluation.study import Sample, Study

c = pl.col


def some(frame, share):
    return pl.Series(np.random.default_rng(1).random(len(frame)) < share)


def planted(frame, name, where, value):
    return frame.with_columns(pl.when(where).then(value).otherwise(name).alias(name))


def rate(frame, flaw):
    return frame.select(flaw.mean()).item()


def mark(review, flaw, field, rng, *, careless=True):
    for sample in review.samples:
        wrong = sample.rows.select(flaw).to_series().arg_true()
        if len(wrong) and not (careless and rng.random() < 0.1):
            review.reject(sample.id, field=field, row=wrong[0] + 1 if field else None)
        elif careless and rng.random() < 0.05:
            review.reject(sample.id, field=rng.choice(sample.rows.columns), row=1)
        else:
            review.accept(sample.id)


def reviewed(data, flaw, field, path, rounds, **options):
    models, rng = (
        [cf.fit(data, seed=0, **{k: v for k, v in options.items() if k != "holdout"})],
        np.random.default_rng(0),
    )
    for _ in range(rounds):
        mark(cf.Review(models[-1], path, seed=0), flaw, field, rng)
        models.append(cf.fit(data, review=path, seed=0, **options))
    return models[0], models[-1]


def likeness(twin, clean, schema):
    found = score(Sample(Study(clean, None, schema, 0), twin, "twin"), ["column_shapes", "three_way"])
    return np.array([each.twin.value for each in found.values()])


YOUNG_PENSIONER = (c("job") == "retired") & (c("age") < 60)
TABLE_FLAWS = {
    "a category that does not fit": ("job", pl.lit("retired"), YOUNG_PENSIONER, "job", 3),
    "cents as dollars": ("income", c("income") * 100, c("income") > 20_000, "income", 1),
    "no field is pointed at": ("town", pl.lit("TEST"), c("town") == "TEST", None, 1),
}


@pytest.mark.parametrize("case", TABLE_FLAWS)
def test_a_table_loses_its_flaw_and_keeps_its_fidelity(case, clients, tmp_path):
    name, value, flaw, field, rounds = TABLE_FLAWS[case]
    data = planted(real := clients(1500, 0), name, some(real, 0.15), value)
    first, last = reviewed(data, flaw, field, tmp_path / "r", rounds, holdout=clients(300, 2))
    last.save(tmp_path / "last.cfm")
    before, after = (model.sample(num_rows=5000, seed=0) for model in (first, cf.load(tmp_path / "last.cfm")))

    assert rate(before, flaw) > 0.08
    assert rate(after, flaw) < rate(before, flaw) / 4
    clean = clients(5000, 1)
    assert (likeness(after, clean, first.schema) > likeness(before, clean, first.schema)).all()
    assert len(last.sample()) == len(data)
    assert after.equals(last.sample(num_rows=5000, seed=0))
    assert [each.number for each in last.lessons.rounds] == list(range(1, rounds + 1))
    assert rounds == 1 or last.lessons.rounds[-1].acceptance > last.lessons.rounds[0].acceptance


ODD_CASH = (c("kind") == "cash") & (c("amount") % 10 != 0)
ON_SUNDAY = (c("kind") != "pay") & (c("day").dt.weekday() == 7)
PAID_TWICE = (c("kind") == "pay") & ~pl.struct("account", "day", "kind").is_first_distinct()
SUNDAY = c("day").dt.truncate("1w").dt.offset_by("6d")
LEDGER_FLAWS = {
    "odd cash": (lambda f: planted(f, "amount", (c("kind") == "cash") & some(f, 0.1), c("amount") - 1.37), ODD_CASH, 3),
    "sundays": (lambda f: planted(f, "day", (c("kind") != "pay") & some(f, 0.04), SUNDAY), ON_SUNDAY, 1),
    "paid twice": (lambda f: pl.concat([f, f.filter((c("kind") == "pay") & some(f, 0.15))]), PAID_TWICE, 1),
}


@pytest.mark.parametrize("case", LEDGER_FLAWS)
def test_a_ledger_loses_single_wrong_rows_and_keeps_its_busy_accounts(case, book, roles, tmp_path):
    change, flaw, rounds = LEDGER_FLAWS[case]
    data, field = book(120, 0, change), "amount" if case == "odd cash" else "day"
    first, last = reviewed(data, flaw, field, tmp_path / "r", rounds, holdout=book(30, 2), **roles)
    before, after = (model.sample(num_accounts=400, seed=0) for model in (first, last))

    assert rate(before, flaw) > 0.01
    assert rate(after, flaw) < rate(before, flaw) / 4
    # Drawing whole accounts again would lose about a fifth of the rows. With so few accounts, a plain
    # refit moves the two scores by up to 0.01 and 0.03.
    assert after["account"].n_unique() == 400
    assert len(after) > 0.9 * len(before)
    clean = book(400, 1)
    assert (likeness(after, clean, first.schema) > likeness(before, clean, first.schema) - [0.01, 0.03]).all()
    drift = (c("balance").diff() - c("amount")).over("account").abs().max()
    assert after.select(drift).item() < 0.005
    assert after.select((c("day").diff().over("account") >= 0).all()).item()
    assert last.sample()["account"].n_unique() == 120


def test_careless_marks_teach_nothing(clients, table_model, tmp_path, caplog):
    review, rng = cf.Review(table_model, tmp_path / "r", num_samples=200, seed=0), np.random.default_rng(0)
    for sample in review.samples:
        review.reject(sample.id, field="income") if rng.random() < 0.3 else review.accept(sample.id)
    lessons = cf.fit(clients(400, 0), review=review.path, seed=0).lessons
    assert lessons.flaws == []
    assert "point at the field" in caplog.text
    assert lessons.added == 100  # a quarter of the real rows


def test_accepted_rows_are_learned_from(clients, table_model, tmp_path):
    review = cf.Review(table_model, tmp_path / "r", num_samples=300, seed=0)
    for sample in review.samples:
        if sample.rows["town"][0] == "Elm":
            review.accept(sample.id)
    model = cf.fit(clients(400, 0), review=review.path, holdout=clients(100, 1), seed=0)
    shares = [rate(each.sample(num_rows=10_000, seed=0), c("town") == "Elm") for each in (table_model, model)]
    added = model.lessons.added
    assert added > 60
    assert shares[1] == pytest.approx((400 * shares[0] + added) / (400 + added), abs=0.03)


def test_the_scores_show_a_review_that_makes_things_worse(clients, table_model, tmp_path, caplog):
    review = cf.Review(table_model, tmp_path / "r", seed=0)
    mark(review, c("age") > 55, "age", None, careless=False)
    lessons = cf.fit(clients(1500, 0), review=review.path, seed=0).lessons
    assert lessons.scores["column_shapes"].worse
    assert lessons.scores["detection"].after > lessons.scores["detection"].before + 0.1
    assert "worse by more than chance" in caplog.text
    assert "of the real rows" in caplog.text


def test_conditions_are_still_met_or_refused(clients, tmp_path):
    data = planted(real := clients(1500, 0), "job", some(real, 0.15), pl.lit("retired"))
    _, model = reviewed(data, YOUNG_PENSIONER, "job", tmp_path / "r", 1, holdout=clients(100, 1))
    retired = model.sample(num_rows=300, where={"job": "retired"}, seed=0)
    assert (len(retired), retired["job"].unique().to_list()) == (300, ["retired"])
    assert rate(retired, YOUNG_PENSIONER) < 0.1
    assert len(model.sample(num_rows=1)) == 1
    sent = pickle.loads(pickle.dumps(model.content.drawing))  # as to a cluster's worker
    assert sent.sample(num_rows=300, where={"job": "retired"}, seed=0).equals(retired)
    with pytest.raises(cf.CounterfoilError, match="review rejected"):
        model.sample(where={"job": "retired", "age": 25})


def test_accepted_samples_make_no_private_value_public(tmp_path):
    """The reviewed model was told that the values are public, so its samples are full of them."""
    rng = np.random.default_rng(0)
    names, fees = rng.choice(["Ash", "Elm"], 400).astype(object), rng.integers(1, 8, 400) * 100
    wider = pl.DataFrame({"name": ["Zebedee"] * 100 + list(names[100:]), "fee": [333] * 100 + list(fees[100:])})
    real = pl.DataFrame({"name": ["Zebedee"] * 4 + list(names[4:]), "fee": [333] * 4 + list(fees[4:])})
    review = cf.Review(cf.fit(wider, seed=0), tmp_path / "r", seed=0)
    for sample in review.samples:
        review.accept(sample.id)
    assert sum(sample.rows["fee"][0] == 333 for sample in review.samples) > 10

    model = cf.fit(real, review=review.path, seed=0)
    model.save(tmp_path / "m.cfm")
    twin = model.sample(num_rows=5000, seed=0)
    assert model.lessons.added > 50
    assert "Zebedee" not in twin["name"]
    assert 333 not in twin["fee"]
    assert b"Zebedee" not in zipfile.ZipFile(tmp_path / "m.cfm").read("model.json")


def test_accepted_statements_make_no_private_amount_public(book, roles, tmp_path):
    def pay_of(accounts):
        return lambda f: planted(f, "amount", (c("kind") == "pay") & (c("account") < 7000 + accounts), 1987.0)

    review = cf.Review(cf.fit(book(60, 0, pay_of(40)), seed=0, **roles), tmp_path / "r", seed=0)
    for sample in review.samples:
        review.accept(sample.id)
    model = cf.fit(book(60, 0, pay_of(4)), review=review.path, holdout=book(10, 1), seed=0, **roles)
    paid = model.sample(num_accounts=400, seed=0).filter(c("amount") == 1987.0)
    assert model.lessons.added > 3
    assert paid["account"].n_unique() <= 4  # chance gives 0.4, and a bin of its own at least 25


def test_the_model_file_holds_no_sample(clients, tmp_path):
    data = planted(real := clients(1500, 0), "income", some(real, 0.15), c("income") * 100)
    _, model = reviewed(data, c("income") > 20_000, "income", tmp_path / "r", 1, holdout=clients(100, 1))
    model.save(tmp_path / "m.cfm")
    lessons = json.loads(zipfile.ZipFile(tmp_path / "m.cfm").read("model.json"))["lessons"]
    [[condition]] = [flaw["conditions"] for flaw in lessons["flaws"]]
    assert condition["values"][0] % 100 == 0
    assert len(json.dumps(lessons)) < 1500


def test_samples_do_not_pass_for_real_rows(clients, table_model, tmp_path):
    review, data = cf.Review(table_model, tmp_path / "r", seed=0), clients(400, 0)
    mark(review, pl.lit(False), None, None, careless=False)
    samples = pl.concat(sample.rows for sample in review.samples)
    with pytest.raises(cf.CounterfoilError, match="The data holds samples of the review"):
        cf.fit(pl.concat([data, samples]), review=review.path)
    with pytest.raises(cf.CounterfoilError, match="The holdout holds samples of the review"):
        cf.fit(data, review=review.path, holdout=pl.concat([clients(200, 1), samples]))
    with pytest.raises(cf.CounterfoilError, match="also in the real data"):
        cf.fit(data, review=review.path, holdout=data[:200])


def test_an_epsilon_is_never_silently_lost(clients, tmp_path):
    data = clients(3000, 0).drop("income")
    review = cf.Review(cf.fit(data, epsilon=5), tmp_path / "r", num_samples=5)
    review.accept(1)
    for options in ({}, {"epsilon": 5}):
        with pytest.raises(cf.CounterfoilError, match="epsilon"):
            cf.fit(data, review=review.path, **options)


def test_accounts_tables_and_single_statements(book, roles, tmp_path):
    data = book(60, 0)
    towns = pl.DataFrame({"account": range(7000, 7060), "town": ["Ash", "Elm", "TEST"] * 20})
    review = cf.Review(cf.fit(data, accounts_table=towns, seed=0, **roles), tmp_path / "r", seed=0)
    mark(review, c("town (account)") == "TEST", "town (account)", None, careless=False)
    model = cf.fit(data, accounts_table=towns, review=review.path, holdout=book(10, 1), seed=0, **roles)
    ledger, accounts = model.sample_with_accounts(seed=0)
    assert (len(accounts), set(accounts["town"])) == (60, {"Ash", "Elm"})
    assert set(accounts["account"]) == set(ledger["account"])

    own, roles = data.filter(c("account") == 7001).drop("account"), roles | {"account": None}
    review = cf.Review(cf.fit(own, seed=0, **roles), tmp_path / "own", num_samples=4, seed=0)
    assert [sample.rows.columns for sample in review.samples] == [own.columns] * 4
    mark(review, pl.lit(False), None, None, careless=False)
    assert cf.fit(own, review=review.path, seed=0, **roles).sample(seed=0).columns == own.columns


@pytest.mark.parametrize(("method", "shape"), [("tvae", "table"), ("tabgpt", "ledger")])
def test_a_network_is_trained_further(method, shape, clients, book, roles, tmp_path, caplog):
    pytest.importorskip("torch")
    data, held, roles = (
        (clients(400, 0), clients(100, 1), {}) if shape == "table" else (book(30, 0), book(10, 1), roles)
    )
    first = cf.fit(data, method=method, epochs=1, seed=0, **roles)
    review = cf.Review(first, tmp_path / "r", num_samples=10, seed=0)
    mark(review, pl.lit(False), None, None, careless=False)
    with caplog.at_level("INFO"):
        further = cf.fit(data, review=review.path, holdout=held, epochs=1, seed=1, **roles)
    assert "further" in caplog.text
    old, new = first.content.twin, further.content.twin
    assert new.method == method
    assert {name: each.entries for name, each in new.preparation.vocabularies.items()} == {
        name: each.entries for name, each in old.preparation.vocabularies.items()
    }
    assert further.lessons.added > 0
    assert not further.sample(seed=0).equals(first.sample(seed=0))
