"""A ledger with planted patterns and secrets, and the checks that several test files make of its twins."""

import zipfile
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import safetensors.numpy

ROLES = {"account": "account", "time": "time", "amount": "amount", "balance": "balance"}
MORE_ROLES = {"party": "text", "kind": ["kind"], "label": "fraud"}
account, time, amount, balance = (pl.col(name) for name in ROLES.values())
kind, text = pl.col("kind"), pl.col("text")
SALARY, OUTLIER, LANDLORD = 7341.27, 987654.32, "ZEBEDEE QUARRINGTON"
ACCOUNTS, MONTHS = 60, 5
SHOPS = ["CORNER SHOP", "CITY BAKERY", "BOOK BARN", "GREEN GROCER"]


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


@cache
def planted_ledger():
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


def small_ledger():
    return planted_ledger().filter(account < 40_020).select(*ROLES.values(), "text")


def adds_up(twin):
    return twin.select(((balance * 100).round().diff().over(account) - (amount * 100).round()).abs().max()).item() == 0


def runs_forward(twin):
    return twin.select((time.diff().over(account).dt.total_seconds() >= 0).all()).item()


def settled_holds(twin):
    return twin.select((kind.shift(-1).over(account) == "settle").filter(kind == "hold").mean()).item() or 0


def secrets_in_rows(frame, party):
    """Those of the planted client's values that the rows show, exactly or by their size."""
    words = [word for word in LANDLORD.split() if frame[party].str.contains(word, literal=True).any()]
    huge = frame["amount"].abs().max() > OUTLIER / 10 or frame["balance"].max() > OUTLIER / 2
    return words + [SALARY] * (SALARY in frame["amount"].abs()) + [OUTLIER] * huge


def secrets_in_file(path):
    """The same for a model file."""
    with zipfile.ZipFile(path) as archive:
        words, arrays = archive.read("model.json").decode(), safetensors.numpy.load(archive.read("arrays.safetensors"))
    numbers = np.abs(np.concatenate([array.ravel().astype(float) for array in arrays.values()])).round(2)
    written = [word for word in (*LANDLORD.split(), "7341.27", "734127", "987654") if word in words.upper()]
    return written + [secret for secret in (SALARY, OUTLIER) if np.isin([secret, round(100 * secret)], numbers).any()]


def save_tiny_language_model(folder):
    """It knows nothing, and its tokenizer knows a few words."""
    import tokenizers
    import torch
    import transformers

    tokenizer = tokenizers.ByteLevelBPETokenizer()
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
