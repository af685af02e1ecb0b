"""What every method promises on a ledger, and what those that learn histories add."""

import shutil
import socket
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from polars.testing import assert_frame_equal

import counterfoil as cf
from counterfoil.generators.methods import METHODS

ROLES = {"account": "account", "time": "time", "amount": "amount", "balance": "balance"}
MORE_ROLES = {"party": "text", "kind": ["kind"], "label": "fraud"}
account, time, amount, balance = (pl.col(name) for name in ROLES.values())
kind, text = pl.col("kind"), pl.col("text")
SALARY, OUTLIER, LANDLORD = 7341.27, 987654.32, "ZEBEDEE QUARRINGTON"
ACCOUNTS, MONTHS = 60, 5
SHOPS = ["CORNER SHOP", "CITY BAKERY", "BOOK BARN", "GREEN GROCER"]
OF_LEDGERS = [name for name, method in METHODS.items() if method.shape == "ledger"]
OF_TOKENS = ["tabgpt", "gpt2"]
EPOCHS = {"tabgpt": 4, "gpt2": 6}  # enough for the planted patterns; the other networks only have to run


def planted_account(number, rng):
    """Pay and rent once a month, a fuel hold that is settled at once, shopping, and now and then a fraud."""
    pay, rent, rent_day = rng.integers(150_000, 250_000) / 100, int(rng.integers(50, 90)) * 10, int(rng.integers(1, 29))
    landlord, rows = LANDLORD if number == 0 else f"LETTINGS {'ABC'[number % 3] * 4}", []
    for month in range(1, MONTHS + 1):
        rows.append((datetime(2023, month, 25, 6), "pay", "WAGES", SALARY if number == 0 else pay, 0))
        rows.append((datetime(2023, month, rent_day, 7), "rent", f"RENT {landlord}", -rent, 0))
        start, *others = (datetime(2023, month, *map(int, rng.integers([1, 9, 0], [29, 21, 59]))) for _ in range(5))
        rows.append((start, "hold", "FUEL STOP", -1, 0))
        rows.append((start + timedelta(seconds=30), "settle", "FUEL STOP", -rng.uniform(40, 80), 0))
        for when in others[:3]:
            shop = "".join(rng.choice(list("ABCDEFGHIJKL"), 8)) + " LTD" if rng.random() < 0.1 else rng.choice(SHOPS)
            rows.append((when, "card", str(shop), -rng.uniform(3, 30), 0))
        if rng.random() < 0.3:
            rows.append((others[3], "card", "GADGET WORLD", -rng.uniform(200, 400), 1))
    if number == 0:
        rows.append((datetime(2023, 2, 2, 12), "pay", "WAGES", OUTLIER, 0))
    frame = pl.DataFrame(
        rows, {"time": pl.Datetime, "kind": str, "text": str, "amount": float, "fraud": int}, orient="row"
    )
    return frame.sort("time").with_columns(
        amount.round(2), account=40_000 + number, balance=(amount.round(2).cum_sum() + 2000).round(2)
    )


@pytest.fixture(scope="module")
def real():
    """Client 0 has a salary, a landlord and a payment like nobody else's."""
    rng = np.random.default_rng(0)
    frame = pl.concat(planted_account(number, rng) for number in range(ACCOUNTS))
    fee, lag = (pl.Series(rng.integers(*ends, len(frame))) for ends in ((1, 200), (1, 4)))
    return frame.with_columns(
        account.cast(pl.Int64),
        id=pl.format("TX{}", pl.int_range(pl.len()) + 3_000_000),
        fee=fee / 100,
        total=(amount + fee / 100).round(2),
        booked=time.dt.date() + pl.duration(days=lag),
        entry=pl.when(kind == "card").then(pl.Series(rng.choice(["chip", "tap"], len(frame)))),
        branch=pl.when(account % 2 == 0).then(pl.lit("north")).otherwise(pl.lit("south")),
    )


@pytest.fixture(scope="module")
def accounts_table(real):
    return real.group_by("account", maintain_order=True).agg(age=20 + account.first() % 50, tier=pl.lit("basic"))


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    """The folder of a language model that knows nothing, and whose tokenizer knows a few words."""
    import tokenizers
    import torch
    import transformers

    folder, tokenizer = tmp_path_factory.mktemp("pretrained"), tokenizers.ByteLevelBPETokenizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    cells = [*SHOPS, "FUEL STOP", "WAGES", "RENT LETTINGS ", "+pay", "-rent", "-hold", "-settle", "-card", "0", "tap"]
    known = [*(f"{cell};" for cell in cells), "## same", "## next", *(f" {number:02}" for number in range(100))]
    known += [f" {day};" for day in ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")]
    tokenizer.train_from_iterator(known, min_frequency=1, show_progress=False)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer._tokenizer).save_pretrained(folder)
    sizes = {"n_embd": 32, "n_layer": 1, "n_head": 2, "vocab_size": tokenizer.get_vocab_size()}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
        transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def training(request):
    def options(method, epochs=1):
        pretrained = {"pretrained": request.getfixturevalue("tiny_model")} if method == "gpt2" else {}
        return {"method": method, "seed": 0} | pretrained | ({"epochs": epochs} if METHODS[method].is_neural else {})

    return options


@pytest.fixture(scope="module")
def fitted(real, accounts_table, training):
    """A method's model, its twin and the twin's accounts table."""

    @cache
    def of(method):
        model = cf.fit(
            real, accounts_table=accounts_table, **ROLES, **MORE_ROLES, **training(method, EPOCHS.get(method, 1))
        )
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


def adds_up(twin):
    return twin.select(((balance * 100).round().diff().over(account) - (amount * 100).round()).abs().max()).item() == 0


def runs_forward(twin):
    return twin.select((time.diff().over(account).dt.total_seconds() >= 0).all()).item()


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


def test_seeds_and_the_saved_model(model, tmp_path):
    model.save(tmp_path / "bank.cfm")
    wishes = {"num_accounts": 5, "end": "2023-01-31"}
    with ThreadPoolExecutor(3) as pool:
        same, again, other = pool.map(lambda seed: model.sample(seed=seed, **wishes), (3, 3, 4))
    assert_frame_equal(cf.load(tmp_path / "bank.cfm").sample(seed=3, **wishes), same)
    assert_frame_equal(again, same)
    assert not other.equals(same)


def test_size_and_dates_are_as_asked(model):
    twin = model.sample(num_accounts=7, start="2030-03-15", end=date(2030, 5, 12), seed=0)
    assert twin["account"].n_unique() == 7
    assert date(2030, 3, 15) <= twin["time"].min().date() < twin["time"].max().date() <= date(2030, 5, 12)
    assert len(model.sample(num_rows=23, end="2023-01-31", seed=0)) == 23


def test_one_clients_values_are_in_neither_the_twin_nor_the_model(model, twin, tmp_path):
    model.save(tmp_path / "bank.cfm")
    with zipfile.ZipFile(tmp_path / "bank.cfm") as archive:
        words, arrays = archive.read("model.json").decode(), safetensors.numpy.load(archive.read("arrays.safetensors"))
    numbers = np.abs(np.concatenate([array.ravel().astype(float) for array in arrays.values()]))
    for word in (*LANDLORD.split(), "7341.27", "734127", "987654"):
        assert word not in words.upper()
        assert not twin["text"].str.contains(word, literal=True).any()
    for secret in (SALARY, OUTLIER):
        assert not np.isin(np.round(numbers, 2), [secret, round(100 * secret)]).any()
        assert secret not in twin["amount"].abs()
    assert twin["amount"].abs().max() < OUTLIER / 10
    assert twin["balance"].max() < OUTLIER / 2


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


def settled_holds(twin):
    return twin.select((kind.shift(-1).over(account) == "settle").filter(kind == "hold").mean()).item() or 0


@pytest.mark.parametrize(
    ("method", "pattern"),
    [("statistical", regular_rents), ("ledger", regular_rents), ("tabgpt", settled_holds), ("gpt2", settled_holds)],
)
def test_a_sequence_pattern_that_gan_misses_is_recovered(real, fitted, twin, pattern):
    assert pattern(real) > 0.99
    assert pattern(twin) > 0.7
    assert pattern(fitted("gan")[1]) < 0.35


def test_statistical_recombines_the_references_of_single_accounts(real, fitted):
    made_up = fitted("statistical")[1].filter(kind == "card", ~text.is_in([*SHOPS, "GADGET WORLD"]))["text"]
    assert len(made_up) / real.filter(kind == "card").height == pytest.approx(0.1, abs=0.04)
    assert made_up.str.contains("^[A-Z ]+$").all()
    assert made_up.str.starts_with("LTD ").sum() > 5  # the real ones end with it


@pytest.mark.parametrize("method", OF_TOKENS)
class TestFirst:
    def test_every_account_starts_with_it_and_goes_on_from_there(self, model):
        first = {"time": datetime(2031, 7, 4, 9, 30), "kind": "hold", "amount": -1.23, "balance": 50.5, "fee": 0.07}
        twin = model.sample(num_accounts=40, first=first, end="2031-07-31", seed=0)
        assert twin.filter(account.is_first_distinct()).select(*first).unique().rows() == [tuple(first.values())]
        assert (twin.group_by(account).agg(kind.get(1, null_on_oob=True))["kind"] == "settle").mean() > 0.6
        assert adds_up(twin)
        assert runs_forward(twin)

    def test_what_is_left_open_suits_what_is_given(self, model):
        twin = model.sample(num_accounts=20, first={"amount": "-311.11"}, end="2023-01-05", seed=0)
        assert (twin.filter(account.is_first_distinct())["fraud"] == 1).mean() > 0.8

    @pytest.mark.parametrize(
        ("wishes", "message"),
        [
            ({"first": {"amont": 5}}, "no column 'amont'"),
            ({"first": {"amount": "lots"}}, "needs a number"),
            ({"first": {"amount": 1.234}}, "at most 2 decimals"),
            ({"first": {"kind": "rent", "amount": 5}}, "knows no transaction"),
            ({"first": {"text": f"RENT {LANDLORD}"}}, "no such value"),
            ({"first": {"kind": ["rent", "pay"]}}, "one value"),
            ({"first": {"branch": "north"}}, "belongs to the account"),
            ({"first": {"id": "TX1"}}, "--first cannot set"),
            ({"first": {"time": "soon"}}, "--first needs a date"),
            ({"first": {"time": "2023-02-01"}, "start": "2023-03-01"}, "does not fit"),
        ],
    )
    def test_what_cannot_be_is_refused(self, model, wishes, message):
        with pytest.raises(cf.CounterfoilError, match=message):
            model.sample(**wishes)


def test_other_methods_refuse_a_first_transaction(fitted):
    with pytest.raises(cf.CounterfoilError, match="tabgpt or gpt2"):
        fitted("statistical")[0].sample(first={"kind": "rent"})


@pytest.fixture(scope="module")
def small(real):
    return real.filter(account < 40_020).select(*ROLES.values(), "text")


@pytest.mark.parametrize(("side", "value", "other"), [("debit", 12.5, "credit"), ("credit", 2000.0, "debit")])
def test_first_takes_debit_and_credit_columns(small, side, value, other):
    sides = small.with_columns(debit=pl.when(amount < 0).then(-amount), credit=pl.when(amount > 0).then(amount))
    roles = ROLES | {"amount": None, "debit": "debit", "credit": "credit"}
    model = cf.fit(sides.drop("amount"), method="tabgpt", epochs=1, seed=0, **roles)
    twin = model.sample(num_accounts=3, first={side: value, other: None}, end="2023-01-10", seed=0)
    assert set(twin.filter(account.is_first_distinct()).select(side, other).rows()) == {(value, None)}


def test_a_fit_repeats_and_a_checkpoint_carries_on(small, tmp_path, caplog):
    def twin(**options):
        return cf.fit(small, method="tabgpt", epochs=1, seed=0, **ROLES, **options).sample(num_accounts=3, seed=0)

    caplog.set_level("INFO")
    assert_frame_equal(twin(checkpoint=tmp_path / "run"), twin(checkpoint=tmp_path / "run"))
    assert "Carrying on after epoch 1" in caplog.text


def test_an_account_that_starts_empty_is_not_given_money_to_cover_its_payments(small):
    first = account.is_first_distinct()
    empty = small.with_columns(pl.when(first).then(1000.0).otherwise(amount).alias("amount"))
    empty = empty.with_columns(balance=amount.cum_sum().over(account).round(2))
    empty = empty.filter(balance.min().over(account) >= 0)
    twin = cf.fit(empty, method="chain", seed=0, **ROLES).sample(seed=0)
    assert twin["balance"].min() >= 0
    assert twin.filter(first, amount > 0).select((balance == amount).all()).item()


def test_gpt2s_model_file_needs_neither_its_source_nor_the_network(small, tiny_model, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny_model, tmp_path / "my-base-model")
    cf.fit(small, method="gpt2", pretrained=folder, epochs=1, **ROLES).save(tmp_path / "bank.cfm")
    shutil.rmtree(folder)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It opened a connection."))
    assert adds_up(cf.load(tmp_path / "bank.cfm").sample(num_accounts=2, end="2023-01-31"))
    with zipfile.ZipFile(tmp_path / "bank.cfm") as archive:
        assert b"my-base-model" not in archive.read("model.json")


def test_gpt2_takes_other_causal_models_and_refuses_the_rest(small, tiny_model, tmp_path):
    import transformers

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes["vocab_size"] = transformers.AutoConfig.from_pretrained(tiny_model).vocab_size
    llama, bert, short = (shutil.copytree(tiny_model, tmp_path / name) for name in ("llama", "bert", "short"))
    transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, num_key_value_heads=1)).save_pretrained(llama)
    transformers.BertForMaskedLM(transformers.BertConfig(**sizes, initializer_range=1.0)).save_pretrained(bert)
    transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, max_position_embeddings=9)).save_pretrained(short)
    options = {"method": "gpt2", "max_time": 0.001, "seed": 0, **ROLES}
    cf.fit(small, pretrained=llama, **options).save(tmp_path / "bank.cfm")
    assert adds_up(cf.load(tmp_path / "bank.cfm").sample(num_accounts=3, end="2023-01-31", seed=0))
    for folder, message in ((bert, "causal transformer"), (short, "reads 9")):
        with pytest.raises(cf.CounterfoilError, match=message):
            cf.fit(small, pretrained=folder, **options)


@pytest.mark.parametrize("key_heads", [4, 2])
def test_the_fast_attention_gives_what_pytorchs_does(key_heads):
    import torch

    from counterfoil.generators.sequence.attention import attend

    rng = np.random.default_rng(0)
    query = torch.tensor(rng.normal(size=(3, 4, 1, 16))).bfloat16()
    key, value = (torch.tensor(rng.normal(size=(3, key_heads, 20, 16))).bfloat16()[:, :, :13] for _ in range(2))
    expected = torch.nn.functional.scaled_dot_product_attention(
        query.float(), key.float(), value.float(), enable_gqa=True
    )
    torch.testing.assert_close(attend(None, query, key, value, None)[0].transpose(1, 2), expected.bfloat16())


def test_gpt2_refuses_pickled_weights_code_and_a_missing_folder(small, tiny_model, tmp_path):
    import torch
    from safetensors.torch import load_file

    pickled, coded = (shutil.copytree(tiny_model, tmp_path / name) for name in ("pickled", "coded"))
    torch.save(load_file(pickled / "model.safetensors"), pickled / "pytorch_model.bin")
    (pickled / "model.safetensors").unlink()
    (coded / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    (coded / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for folder, message in ((pickled, "safetensors"), (coded, "no code of its own"), (tmp_path / "none", "no folder")):
        with pytest.raises(cf.CounterfoilError, match=message):
            cf.fit(small, method="gpt2", pretrained=folder, **ROLES)
    assert not (tmp_path / "ran").exists()


def test_gpt2_fine_tunes_its_default_model(small):
    import huggingface_hub

    from counterfoil.generators.sequence.gpt2 import PRETRAINED

    try:
        huggingface_hub.hf_hub_download(PRETRAINED, "model.safetensors")
    except OSError:
        pytest.skip(f"{PRETRAINED} is not downloaded, and the hub cannot be reached")
    model = cf.fit(small, method="gpt2", party="text", max_time=0.001, seed=0, **ROLES)  # one step
    twin = model.sample(num_accounts=12, end="2023-01-31", seed=0)
    assert adds_up(twin)
    assert len(twin) > 40
    assert (twin.filter(text == "WAGES")["amount"] > 1000).all()
    assert twin["text"].is_in(small["text"].implode()).mean() > 0.8


def test_statistical_rebalances_a_ledger_with_frauds_that_look_like_frauds(real):
    rows = real.select(*ROLES.values(), "text", "kind", "fraud")
    made = cf.rebalance(rows, method="statistical", ratio=0.1, seed=0, **ROLES, **MORE_ROLES).filter("synthetic")
    assert len(made) == round(0.1 * (real["fraud"] == 0).sum()) - real["fraud"].sum()
    assert made.select(((text == "GADGET WORLD") & (amount < -150)).all()).item()


def test_frauds_at_ever_new_parties_stay_within_their_kinds(bank):
    real = bank.filter(pl.col("timestamp").dt.month() <= 2).select(
        "account_id", "timestamp", "amount", "reference", "channel", "is_fraud"
    )
    twin = cf.fit(real, method="tabgpt", kind=["channel"], max_time=0.001, seed=0).sample(seed=0).filter(is_fraud=1)
    assert len(twin) > 20
    assert set(twin["channel"]) <= set(real.filter(is_fraud=1)["channel"]) < set(real["channel"])
