import re
import uuid

import numpy as np
import polars as pl
import pytest
from faker import Faker

from counterfoil.prepare.identifiers import Identifiers

RNG = np.random.default_rng(0)


def faked(kind, count, locale="en_GB", **options):
    faker = Faker(locale)
    faker.seed_instance(0)
    return [getattr(faker, kind)(**options) for _ in range(count)]


def new_like(real, count):
    made = Identifiers.fit(pl.Series(real)).spell(np.arange(count), salt=12_345).to_list()
    assert len(set(made)) == count
    assert not set(made) & set(real)
    return made


def is_card(number):
    digits = [int(digit) for digit in reversed(re.sub(r"\D", "", str(number)))]
    return sum(int(d) for place, digit in enumerate(digits) for d in str(digit * (1 + place % 2))) % 10 == 0


def is_iban(text):
    text = text.replace(" ", "")
    return int("".join(str(int(letter, 36)) for letter in text[4:] + text[:4])) % 97 == 1


@pytest.mark.parametrize(
    ("real", "pattern"),
    [
        ((10**7 + RNG.choice(9 * 10**7, 100_000, replace=False)).tolist(), r"[1-9]\d{7}"),
        ([f"{number:08}" for number in RNG.choice(50_000, 500, replace=False)], r"\d{8}"),
        ([f"CUS-{number:05}" for number in range(500)], r"CUS-\d{5}"),
        (RNG.integers(10**18, 2**63, 500).tolist(), r"\d{19}"),
        (["20-41-77"], r"\d\d-\d\d-\d\d"),
    ],
    ids=["crowded", "leading zeros", "prefix", "64 bits", "one sort code"],
)
def test_new_identifiers_have_the_same_shape(real, pattern):
    assert all(re.fullmatch(pattern, str(made)) for made in new_like(real, len(real)))


def test_uuids_keep_their_version():
    assert {uuid.UUID(made).version for made in new_like(faked("uuid4", 300), 1_000)} == {4}


CARDS = faked("credit_card_number", 200, card_type="visa16")


@pytest.mark.parametrize(
    "real",
    [CARDS, CARDS[:1], [int(card) for card in CARDS], [*CARDS, "4000000000000001"], ["4111 1111 1111 1111"]],
    ids=["text", "constant", "numbers", "one mistyped", "spaced"],
)
def test_card_numbers_pass_luhn(real):
    assert all(is_card(made) and len(str(made)) == len(str(real[0])) for made in new_like(real, 500))


@pytest.mark.parametrize(
    "real", [faked("iban", 100) + faked("iban", 50, "de_DE"), ["DE89 3704 0044 0532 0130 00"]], ids=["many", "constant"]
)
def test_ibans_are_valid_and_of_the_same_countries(real):
    made = new_like(real, 500)
    assert all(map(is_iban, made))
    assert {(iban[:2], len(iban)) for iban in made} == {(iban[:2], len(iban)) for iban in real}


def test_one_clients_shape_is_not_copied():
    assert {iban[:2] for iban in new_like(faked("iban", 50) + faked("iban", 1, "de_DE"), 2_000)} == {"GB"}


@pytest.mark.parametrize("rows", [99, 2_000])
def test_row_numbers_stay_ascending_past_their_range(rows):
    made = new_like(list(range(1, rows + 1)), 30_000)
    assert made[:rows] == sorted(made[:rows])


@pytest.mark.parametrize("real", [[f"C{n}" for n in RNG.permutation(1_500)], RNG.permutation(1_000).tolist()])
def test_more_rows_than_the_range_has(real):
    assert len(new_like(real, 50_000)) == 50_000


def test_short_identifiers_do_not_grow_into_longer_ones():
    assert len(new_like([f"T{number}" for number in RNG.choice(99_999, 2_000, replace=False)], 600_000)) == 600_000


def test_identifiers_in_further_batches_are_avoided_too():
    real = pl.Series(RNG.permutation(200_000) + 900_000)
    made = Identifiers.fit(real.filter(real < 10**6)[:50], [real[:70_000], real[70_000:]])
    assert not made.spell(np.arange(300_000), salt=1).is_in(real.implode()).any()


def test_the_unused_ranges_do_not_point_at_real_identifiers():
    real = 10**7 + RNG.choice(9 * 10**7, 5_000, replace=False)
    (shape,) = Identifiers.fit(pl.Series(real)).shapes
    assert len(shape.gaps) < 50
    assert all(first % 1_000 == size % 1_000 == 0 for first, size in shape.gaps)
