"""Tables that trip generators up."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import counterfoil as cf

ROWS = 300
RNG = np.random.default_rng(0)
NORMAL, COUNTS = RNG.normal(size=ROWS), RNG.integers(0, 100, ROWS)
START = datetime(2024, 3, 30)

ODD_COLUMNS = {
    "blank": pl.Series([None] * ROWS, dtype=pl.Float64),
    "blank text": pl.Series([None] * ROWS, dtype=pl.String),
    "blank date": pl.Series([None] * ROWS, dtype=pl.Date),
    "null": pl.Series([None] * ROWS),
    "constant": pl.Series([7.25] * ROWS),
    "zero": pl.Series([0] * ROWS),
    "constant text": pl.Series(["EUR"] * ROWS),
    "constant date": pl.Series([date(2024, 1, 1)] * ROWS),
    "huge": pl.Series(NORMAL * 1e300),
    "tiny": pl.Series(NORMAL * 1e-250),
    "negative": pl.Series(-np.exp(NORMAL).round(2)),
    "infinite": pl.Series(np.where(COUNTS < 5, np.inf, NORMAL)),
    "one far outlier": pl.Series(np.append(NORMAL[1:], 1e300)),
    "longest integers": pl.Series(RNG.integers(-(2**63), 2**63, ROWS)),
    "sentinel": pl.Series(np.where(COUNTS < 10, -(2**63), COUNTS)),
    "placeholder": pl.Series(np.where(COUNTS < 10, 1e30, NORMAL)),
    "float32": pl.Series(NORMAL, dtype=pl.Float32),
    "uint8": pl.Series(COUNTS + 156, dtype=pl.UInt8),
    "decimal": pl.Series([Decimal(int(count)) / 4 for count in COUNTS], dtype=pl.Decimal(9, 2)),
    "truth": pl.Series([None if count < 20 else bool(count % 2) for count in COUNTS]),
    "far dates": pl.Series([date(9999, 12, 31) if n < 30 else date(2020, 1, 1) + timedelta(int(n)) for n in COUNTS]),
    "nanoseconds": pl.Series([START + timedelta(days=x) for x in NORMAL], dtype=pl.Datetime("ns")),
    "duration": pl.Series([timedelta(minutes=int(count)) for count in COUNTS]),
    "clock": pl.Series([time(int(count) % 24, int(count) % 60) for count in COUNTS]),
    "categorical": pl.Series([f"k{count % 4}" for count in COUNTS], dtype=pl.Categorical),
    "long text": pl.Series([f"note {row} " + "lorem ipsum " * 200 for row in range(ROWS)]),
    "signs": pl.Series([["?", "😀", "-", "a\0b", "\ue000"][row % 5] * (1 + row // 20) for row in range(ROWS)]),
}


def twin_of(data, rows=None, **options):
    data = pl.DataFrame(data) if isinstance(data, dict) else data
    return cf.fit(data, seed=0, **{"shape": "table"} | options).sample(num_rows=rows, seed=0)


def assert_alike(twin, real):
    assert twin.dtype == real.dtype
    if real.dtype.is_float():
        real = real.replace(np.inf, None)
    assert twin.is_null().mean() == pytest.approx(real.is_null().mean(), abs=0.05)
    if (real.dtype.is_numeric() or real.dtype.is_temporal()) and real.count():
        ordered, middle = real.drop_nulls().sort(), twin.drop_nulls().sort()[twin.count() // 2]
        assert ordered[int(0.35 * len(ordered))] <= middle <= ordered[int(0.65 * len(ordered))]
        assert twin.n_unique() > real.n_unique() / 2


@pytest.mark.parametrize("name", ODD_COLUMNS)
def test_an_odd_column_alone(name):
    assert_alike(twin_of({"x": ODD_COLUMNS[name]})["x"], ODD_COLUMNS[name])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("rows", [20, ROWS])
def test_odd_columns_together(rows, tmp_path):
    data = pl.DataFrame({f"x{place}": values for place, values in enumerate(ODD_COLUMNS.values())}).tail(rows)
    cf.fit(data, shape="table", seed=0).save(tmp_path / "odd.cfm")
    twin = cf.load(tmp_path / "odd.cfm").sample(seed=0)
    assert twin.schema == data.schema
    for real in data if rows == ROWS else ():
        assert_alike(twin[real.name], real)


def test_too_few_rows_are_refused_with_the_number_needed():
    with pytest.raises(cf.CounterfoilError, match="at least 20 rows"):
        twin_of({"x": NORMAL[:5]})


@pytest.mark.parametrize(
    "names", [[0, 1, 2], ["a", "a", "a b"], ["", "^a.*", "[red]"], ["value", "index", "text"], ["unit", "child", "p"]]
)
def test_odd_column_names_are_kept(names):
    data = pd.DataFrame({"a": COUNTS % 5, "b": [f"kind {count % 5}" for count in COUNTS], "c": NORMAL})
    assert twin_of(data.set_axis(names, axis="columns")).columns.tolist() == names


@pytest.mark.parametrize("name", ["*", "^a.*$"])
def test_a_name_that_reads_as_a_pattern_is_named_in_the_error(name):
    with pytest.raises(cf.CounterfoilError) as error:
        twin_of(pd.DataFrame({name: NORMAL, "ab": COUNTS}))
    assert name in str(error.value)


def test_all_categorical_columns_keep_their_relations():
    rng = np.random.default_rng(1)
    country = rng.choice(["DE", "FR", "JP"], 1_000)
    channel = np.where((country == "JP") ^ (rng.random(1_000) < 0.1), "web", "shop")
    twin = twin_of({"country": country, "channel": channel})
    assert ((twin["country"] == "JP") == (twin["channel"] == "web")).mean() == pytest.approx(0.9, abs=0.04)


def test_fifteen_thousand_merchants_are_invented_and_as_many():
    rng = np.random.default_rng(1)
    names = np.array(["".join(letters) for letters in rng.choice(list("abcdefghiklmnoprstu"), (15_000, 9))])
    merchants = rng.permutation(np.concatenate([names, names[rng.integers(50, size=5_000)]]))
    twin = twin_of({"merchant": merchants, "amount": rng.lognormal(3, 1, 20_000).round(2)})
    assert set(twin["merchant"]) & set(names) == set(names[:50])
    assert twin["merchant"].n_unique() == pytest.approx(15_000, rel=0.05)


def test_prices_round_amounts_zeros_and_tails_keep_their_rates():
    rng = np.random.default_rng(1)
    size, form = rng.lognormal(4, 1, 4_000), rng.random(4_000)
    price = np.select([form < 0.3, form < 0.5], [size.round() + 0.99, size.round(-1) + 10], size).round(2)
    real = pl.DataFrame(
        {"price": price, "fee": np.where(rng.random(4_000) < 0.8, 0, rng.pareto(2, 4_000) * 20).round(2)}
    )
    twin, cents = twin_of(real, 20_000), (pl.col("price") * 100).round()
    for measure in (cents % 100 == 99, cents % 1_000 == 0, pl.col("fee") == 0, pl.col("fee") > 50):
        assert twin.select(measure.mean()).item() == pytest.approx(real.select(measure.mean()).item(), rel=0.15)
    assert (twin["price"].round(2) == twin["price"]).all()
    assert twin["fee"].min() == 0
    assert (twin["fee"] == twin["fee"].max()).sum() < 5


def test_references_keep_their_pattern_with_new_numbers_and_the_rows_date():
    rng = np.random.default_rng(1)
    days = [date(2024, 1, 1) + timedelta(int(day)) for day in rng.integers(360, size=600)]
    numbers = rng.choice(10**6, 600, replace=False)
    texts = [f"INV-{n:06} rent" if n % 2 else f"CARD {day:%d/%m/%Y} shop" for n, day in zip(numbers, days, strict=True)]
    twin = twin_of({"date": days, "reference": texts})
    invoices, cards = (twin.filter(pl.col("reference").str.starts_with(start)) for start in ("INV", "CARD"))
    assert len(invoices) + len(cards) == 600
    assert invoices["reference"].str.contains(r"^INV-\d{6} rent$").all()
    assert invoices["reference"].n_unique() > 0.95 * len(invoices)
    assert len(set(invoices["reference"]) & set(texts)) <= 1  # by chance
    assert (cards["reference"] == cards["date"].dt.strftime("CARD %d/%m/%Y shop")).mean() > 0.95


def test_zone_and_order_survive_a_clock_change():
    sent = pl.Series([START + timedelta(seconds=int(s)) for s in np.random.default_rng(1).integers(172_800, size=ROWS)])
    sent = sent.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    real = pl.DataFrame({"sent": sent, "settled": sent + pl.Series([timedelta(minutes=int(n)) for n in COUNTS])})
    twin = twin_of(real, 5_000)
    assert twin.schema == real.schema
    assert twin.null_count().row(0) == (0, 0)
    assert (twin["sent"] <= twin["settled"]).all()


def test_a_date_in_where_means_any_time_on_that_day():
    model = cf.fit(pl.DataFrame({"sent": ODD_COLUMNS["nanoseconds"]}), seed=0)
    sent = model.sample(num_rows=200, where={"sent": "2024-03-30"}, seed=0)["sent"]
    assert sent.dt.date().unique().to_list() == [START.date()]
    assert sent.dt.hour().n_unique() > 20


def test_codes_stay_text_of_the_same_width(tmp_path):
    lines = [f"{['0742', '5411', '0780'][row % 3]},{row * 37 + 5:08}" for row in range(ROWS)]
    (tmp_path / "real.csv").write_text("\n".join(["mcc,account", *lines]))
    cf.fit(tmp_path / "real.csv", seed=0).write(tmp_path / "twin.csv", seed=0)
    twin = pl.read_csv(tmp_path / "twin.csv", infer_schema=False)
    assert set(twin["mcc"]) == {"0742", "5411", "0780"}
    assert twin["account"].str.contains(r"^\d{8}$").all()


@pytest.mark.parametrize(("common", "rare"), [("Аптека", "Щербаков"), ("東京", "鈴木太郎"), ("किराना", "सुनीता")])
def test_other_scripts_are_kept_when_common_and_invented_when_rare(common, rare):
    twin = twin_of({"payee": [common] * 40 + [f"{common} {rare}"] * 3}, 500)
    (invented,) = set(twin["payee"]) - {common}
    assert invented.startswith(f"{common} ")
    assert not set(invented.removeprefix(common)) & set(rare)


def test_a_placeholder_keeps_its_value_and_rate():
    real = ODD_COLUMNS["sentinel"]
    assert (twin_of({"x": real})["x"] == real.min()).mean() == pytest.approx((real == real.min()).mean(), abs=0.02)


def test_a_time_limit_too_short_for_all_rows_still_gives_a_valid_twin(caplog):
    low, high = np.sort(np.random.default_rng(1).integers(10**5, size=(2, 25_000)), axis=0)
    with caplog.at_level("INFO", "counterfoil"):
        twin = twin_of({"low": low, "high": high, "shop": [f"shop {n % 9_000}" for n in low]}, max_time=0.001)
    assert "learns from 20,000 of 25,000 rows" in caplog.text
    assert len(twin) == 25_000
    assert (twin["low"] <= twin["high"]).all()
