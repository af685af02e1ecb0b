"""The pretrained models that `gpt2` takes and refuses, and its own attention."""

import shutil
import socket
import zipfile

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import counterfoil as cf
from counterfoil.generators.sequence.attention import attend
from counterfoil.generators.sequence.gpt2 import PRETRAINED

from .planted import ROLES, adds_up, small_ledger, text


@pytest.fixture(scope="module")
def small():
    return small_ledger()


def test_gpt2s_model_file_needs_neither_its_source_nor_the_network(small, tiny_model, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny_model, tmp_path / "my-base-model")
    cf.fit(small, method="gpt2", pretrained=folder, max_time=0.001, **ROLES).save(tmp_path / "bank.cfm")
    shutil.rmtree(folder)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It opened a connection."))
    assert adds_up(cf.load(tmp_path / "bank.cfm").sample(num_accounts=2, end="2023-01-31"))
    with zipfile.ZipFile(tmp_path / "bank.cfm") as archive:
        assert b"my-base-model" not in archive.read("model.json")


def test_gpt2_takes_other_causal_models_and_refuses_the_rest(small, tiny_model, tmp_path):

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

    rng = np.random.default_rng(0)
    query = torch.tensor(rng.normal(size=(3, 4, 1, 16))).bfloat16()
    key, value = (torch.tensor(rng.normal(size=(3, key_heads, 20, 16))).bfloat16()[:, :, :13] for _ in range(2))
    expected = torch.nn.functional.scaled_dot_product_attention(
        query.float(), key.float(), value.float(), enable_gqa=True
    )
    torch.testing.assert_close(attend(None, query, key, value, None)[0].transpose(1, 2), expected.bfloat16())


def test_gpt2_refuses_pickled_weights_code_and_a_missing_folder(small, tiny_model, tmp_path):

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
