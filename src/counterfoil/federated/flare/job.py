"""The one FLARE job that Counterfoil submits, and the check that a site makes of any job that it is sent."""

import json
from pathlib import Path
from typing import Any

SERVER, ADMIN = "coordinator", "coordinator-admin"  # the names in their certificates
COMPONENTS = "counterfoil.federated.flare.relay"
CONTROLLER, EXECUTOR = f"{COMPONENTS}.CoordinatorRelay", f"{COMPONENTS}.BankRelay"

BANK_FILE, SERVER_FILE = "config/config_fed_client.json", "config/config_fed_server.json"
BANK_CONFIG = {
    "format_version": 2,
    "components": [],
    "executors": [{"tasks": ["none"], "executor": {"path": EXECUTOR, "args": {}}}],
}
ONLY_INSTALLED_CODE = "only installed code runs here, and the job carries code or settings of its own"
_SIGNATURES = {".__nvfl_sig.json", ".__nvfl_submitter.crt"}


def write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2))


def write_job(folder: Path, banks: list[str], mailbox: str) -> None:
    meta = {
        "name": folder.name,
        "deploy_map": {"coordinator": ["server"], "bank": banks},
        "min_clients": len(banks),
        "resource_spec": {},
    }
    workflow = {"id": "relay", "path": CONTROLLER, "args": {"banks": banks, "mailbox": mailbox}}
    write_json(folder / "meta.json", meta)
    write_json(folder / "coordinator" / SERVER_FILE, {"format_version": 2, "components": [], "workflows": [workflow]})
    write_json(folder / "bank" / BANK_FILE, BANK_CONFIG)


def is_plain(app: Path, *, at_bank: bool) -> bool:
    """Whether a site's part of a job is one configuration file. At a bank it must be our own, to the letter."""
    files = {path.relative_to(app).as_posix() for path in app.rglob("*") if path.name not in _SIGNATURES}
    if files != {"config", BANK_FILE if at_bank else SERVER_FILE}:
        return False
    return not at_bank or (app / BANK_FILE).read_bytes() == json.dumps(BANK_CONFIG, indent=2).encode()
