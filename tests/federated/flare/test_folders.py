import json
import socket

import pytest

from counterfoil.api.deployment import init_bank, init_coordinator, serve_federation, train_federated
from counterfoil.errors import CounterfoilError
from counterfoil.federated.flare import workspace
from counterfoil.federated.flare.folders import BankFolder, CoordinatorFolder
from counterfoil.privacy.ledger import PrivacyLedger
from counterfoil.schema.model import Roles


@pytest.fixture(scope="module")
def founded(tmp_path_factory, schema):
    folder = tmp_path_factory.mktemp("founded")
    requests = [init_bank(folder / bank, bank, budget=2) for bank in ("north", "south")]
    init_coordinator(folder / "hub", schema=schema, admit=requests)
    return folder


def test_keys_are_private_and_a_banks_stays_at_the_bank(founded):
    holders = [path for path in founded.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]
    assert {path.stat().st_mode & 0o777 for path in holders} == {0o600}
    assert {(founded / name).stat().st_mode & 0o777 for name in ("north", "hub")} == {0o700}
    key = (founded / "north/bank.key").read_text().splitlines()[-3].encode()
    assert [path for path in holders if key in path.read_bytes()] == [founded / "north/bank.key"]


def test_a_key_that_others_can_read_is_not_used(founded):
    bank = BankFolder(founded / "south")
    bank.key.chmod(0o640)
    try:
        with pytest.raises(CounterfoilError, match="chmod 600"):
            bank.open_kit(founded / "hub/kits/south.kit")
    finally:
        bank.key.chmod(0o600)


def test_a_bank_takes_only_its_own_kit(founded, tmp_path):
    bank = BankFolder(founded / "north")
    kit = bank.open_kit(founded / "hub/kits/north.kit")
    kit.model_copy(update={"bank": "south"}).write(tmp_path / "renamed.kit")
    for path, message in {
        None: "give the kit",
        founded / "hub/kits/south.kit": "another's kit: it was issued to south",
        founded / "north/north.request": "is not a kit file",
        tmp_path / "renamed.kit": "not issued to this bank",
    }.items():
        with pytest.raises(CounterfoilError, match=message):
            bank.open_kit(path)


def test_init_never_replaces_a_key_or_a_ledger(founded, schema):
    key = (founded / "north/bank.key").read_bytes()
    with pytest.raises(CounterfoilError, match="already in use"):
        init_bank(founded / "north", "north", budget=100)
    with pytest.raises(CounterfoilError, match="already in use"):
        init_coordinator(founded / "north", schema=schema)
    assert (founded / "north/bank.key").read_bytes() == key
    assert PrivacyLedger(founded / "north/privacy.ledger").summary()["budget"]["epsilon"] == 2


def test_a_name_stays_with_its_first_key(founded, tmp_path):
    with pytest.raises(CounterfoilError, match="The name north is taken"):
        init_coordinator(founded / "hub", admit=[init_bank(tmp_path / "late", "north", budget=1)])
    assert init_coordinator(founded / "hub", admit=[founded / "north/north.request"]) == [
        founded / "hub/kits/north.kit"
    ]


def test_a_bank_can_share_the_ledger_that_it_has(tmp_path):
    PrivacyLedger.with_budget(tmp_path / "own.ledger", 3).spend("a twin", 1, 1e-6, "row")
    init_bank(tmp_path / "bank", "bank", privacy_ledger=tmp_path / "own.ledger")
    PrivacyLedger(BankFolder(tmp_path / "bank").ledger).spend("a job", 1, 1e-6, "row")
    assert PrivacyLedger(tmp_path / "own.ledger").summary()["left"]["epsilon"] == 1


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("../up", {"budget": 1}, "cannot name a bank"),
        ("coordinator", {"budget": 1}, "cannot name a bank"),
        ("bank", {}, "needs either a budget"),
        ("bank", {"budget": 0}, "above 0"),
        ("bank", {"privacy_ledger": "missing"}, "no privacy ledger"),
    ],
)
def test_a_bad_bank_leaves_no_folder(tmp_path, name, options, message):
    with pytest.raises(CounterfoilError, match=message):
        init_bank(tmp_path / "bank", name, **options)
    assert not list(tmp_path.iterdir())


def test_a_bad_federation_leaves_no_folder(founded, tmp_path, schema):
    for options, message in [
        ({"schema": None}, "needs --schema"),
        ({"schema": schema.model_copy(update={"roles": Roles()})}, "must name the label"),
        ({"address": "https://hub.invalid"}, "HOST:PORT"),
        ({"address": "hub.invalid:70000"}, "HOST:PORT"),
        ({"admit": [founded / "north/bank.key"]}, "not a request to join"),
    ]:
        with pytest.raises(CounterfoilError, match=message):
            init_coordinator(tmp_path / "hub", **{"schema": schema} | options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"banks": ["east"]}, "'east' is not admitted. The banks are north, south"),
        ({"wait": 0}, "above 0"),
        ({"min_banks": 3}, "at least as many"),
        ({"epsilon": -1}, "psilon"),
    ],
)
def test_train_checks_its_options_before_it_waits(founded, options, message):
    with pytest.raises(CounterfoilError, match=message):
        train_federated(founded / "hub", **options)


def test_the_model_cannot_replace_a_key(founded):
    with pytest.raises(CounterfoilError, match="Choose an output outside it"):
        train_federated(founded / "hub", founded / "hub/keys/authority.key")


def test_a_new_address_changes_every_kit_and_a_taken_port_is_named(founded):
    before = CoordinatorFolder(founded / "hub").federation.fingerprint
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        kits = init_coordinator(founded / "hub", address=f"localhost:{port}")
        with pytest.raises(CounterfoilError, match=f"Port {port} is taken"):
            serve_federation(founded / "hub")
    assert len(kits) == 2
    federation = BankFolder(founded / "north").open_kit(kits[0]).federation
    assert federation.address == f"127.0.0.1:{port}"
    assert federation.fingerprint == CoordinatorFolder(founded / "hub").federation.fingerprint != before


def test_a_loosened_policy_does_not_survive_a_start(founded):
    bank = BankFolder(founded / "north")
    kit = bank.open_kit(founded / "hub/kits/north.kit")
    root, _ = workspace.write_bank(bank, kit)
    (root / "local/authorization.json").unlink()
    (root / "local/more__resources.json").write_text("{}")
    workspace.write_bank(bank, kit)
    assert not (root / "local/more__resources.json").exists()
    rights = json.loads((root / "local/authorization.json").read_text())["permissions"]["project_admin"]
    assert rights["byoc"] == rights["shell_commands"] == rights["operate"] == "none"
