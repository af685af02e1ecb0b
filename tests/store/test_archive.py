import json
import zipfile

import numpy as np
import pytest
import safetensors.numpy

from counterfoil.errors import CounterfoilError
from counterfoil.store import archive
from counterfoil.store.record import Record, Stored


class Sample(Record):
    limit: float
    values: Stored


@pytest.fixture
def path(tmp_path):
    archive.save(tmp_path / "model.cfm", "sample", Sample(limit=np.inf, values=np.arange(12.0).reshape(3, 4).T))
    return tmp_path / "model.cfm"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as file:
        members = {member: file.read(member) for member in file.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as file:
        for member, data in members.items():
            if data is not None:
                file.writestr(member, data)


class Pair(Record):
    first: Sample
    second: Sample


def test_an_array_that_comes_up_twice_is_kept_once(tmp_path):
    sample = Sample(limit=1, values=np.arange(3))
    archive.save(tmp_path / "model.cfm", "pair", Pair(first=sample, second=sample))
    with zipfile.ZipFile(tmp_path / "model.cfm") as file:
        assert list(safetensors.numpy.load(file.read("arrays.safetensors"))) == ["0"]
    assert archive.load(tmp_path / "model.cfm", "pair", Pair).second.values.tolist() == [0, 1, 2]


def test_a_record_comes_back_as_it_was(path):
    loaded = archive.load(path, "sample", Sample)
    assert loaded.limit == np.inf
    assert np.array_equal(loaded.values, np.arange(12.0).reshape(3, 4).T)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("manifest.json", lambda _: None),
        ("manifest.json", lambda _: b'{"format": "other"}'),
        ("model.json", lambda data: data[:-3]),
        ("arrays.safetensors", lambda _: None),
        ("arrays.safetensors", lambda _: safetensors.numpy.save({"0": np.zeros(2)})),
    ],
    ids=["no manifest", "foreign", "cut JSON", "no arrays", "other arrays"],
)
def test_a_sound_zip_with_wrong_members_is_refused(path, name, change):
    rewrite(path, name, change)
    with pytest.raises(CounterfoilError, match="damaged"):
        archive.load(path, "sample", Sample)


def test_a_changed_byte_is_refused_or_harmless(path):
    sound, refused = path.read_bytes(), 0
    for place in range(len(sound)):
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 0xFF]) + sound[place + 1 :])
        try:
            assert archive.load(path, "sample", Sample).values.sum() == 66
        except CounterfoilError:
            refused += 1
    assert refused > len(sound) / 2


def test_a_newer_format_asks_for_an_upgrade(path):
    rewrite(path, "manifest.json", lambda data: json.dumps(json.loads(data) | {"format_version": 99}))
    with pytest.raises(CounterfoilError, match="Upgrade"):
        archive.load(path, "sample", Sample)


def test_another_kind_of_model_is_named(path):
    with pytest.raises(CounterfoilError, match="holds a sample model"):
        archive.load(path, "twin", Sample)
