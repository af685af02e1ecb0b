"""FLARE's workspaces, with our policy. Each is written anew at every start, so no site can run without the policy."""

import shutil
from pathlib import Path
from typing import Any

from counterfoil.federated.flare import job
from counterfoil.federated.flare.folders import BankFolder, CoordinatorFolder, Kit
from counterfoil.federated.flare.job import ADMIN, SERVER, write_json
from counterfoil.federated.flare.network import LOOPBACK

PROJECT = "counterfoil"
SCHEME = "http"  # WebSockets, over TLS. FLARE's gRPC driver opens its sockets where no audit hook sees them.
HEARTBEAT_SECONDS = 2

_SITE = "counterfoil.federated.flare.site"
_STORAGE = "nvflare.app_common.storages.filesystem_storage.FilesystemStorage"
_RIGHTS = {"submit_job": "any", "manage_job": "any", "view": "any"} | dict.fromkeys(
    ("operate", "shell_commands", "byoc"), "none"
)
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(process)d %(name)s %(levelname)s %(message)s"}},
    "handlers": {"output": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"level": "WARNING", "handlers": ["output"]},
    # These would write a line for every heartbeat that is missed while the coordinator is away.
    "loggers": {f"nvflare.fuel.f3.{name}": {"level": "CRITICAL"} for name in ("cellnet", "streaming")},
}


def write_server(folder: CoordinatorFolder, host: str) -> tuple[Path, list[str]]:
    """The workspace of a server that listens on `host`, and the arguments that start it."""
    root = _fresh(folder.path / "flare" / "server", "server", *folder.credentials(SERVER))
    server = {
        "name": PROJECT,
        "service": {"target": f"{host}:{folder.federation.port}", "scheme": SCHEME},
        "auth_identity": SERVER,
        "admin_storage": "transfer",
        "admin_timeout": 60,
        "heart_beat_timeout": 60,
        **_tls("server"),
    }
    write_json(
        root / "startup/fed_server.json", {"format_version": 2, "require_signed_jobs": True, "servers": [server]}
    )
    components = {
        # `train` submits again if a job cannot start, and a job that has lost a bank must not hold up the next.
        "job_scheduler": _part(
            "nvflare.app_common.job_schedulers.job_scheduler.DefaultJobScheduler", max_jobs=1000, max_schedule_count=1
        ),
        "job_manager": _part("nvflare.apis.impl.job_def_manager.SimpleJobDefManager", uri_root="jobs"),
        "job_store": _part(_STORAGE, root_dir=str(root)),
        "gate": _part(f"{_SITE}.Gate"),
    }
    snapshots = _part(
        "nvflare.app_common.state_persistors.storage_state_persistor.StorageStatePersistor",
        uri_root="/",
        storage=_part(_STORAGE, root_dir=str(root / "snapshots")),
    )
    _write_policy(root, components, at_bank=False, snapshot_persistor=snapshots)
    return root, _arguments(root, "fed_server.json")


def write_bank(folder: BankFolder, kit: Kit) -> tuple[Path, list[str]]:
    root = _fresh(folder.path / "flare", "client", folder.key, kit.certificate, kit.federation.authority)
    service = {"target": kit.federation.address, "scheme": SCHEME}
    startup = {
        "format_version": 2,
        "require_signed_jobs": True,
        "servers": [{"name": PROJECT, "service": service, "identity": SERVER}],
        "client": {"fqsn": kit.bank, "is_leaf": True, "client_register_interval": 0.5, **_tls("client")},
    }
    write_json(root / "startup/fed_client.json", startup)
    # Job processes go through their parent, so a bank has one connection to the outside.
    write_json(root / "local/comm_config.json", {"allow_adhoc_conns": False, "backbone_conn_gen": 1})
    resources = _part("nvflare.app_common.resource_managers.passthrough_resource_manager.PassthroughResourceManager")
    _write_policy(root, {"resource_manager": resources}, at_bank=True, allow_log_streaming=False)
    return root, [*_arguments(root, "fed_client.json"), f"uid={kit.bank}", f"heart_beat_interval={HEARTBEAT_SECONDS}"]


def write_admin(folder: CoordinatorFolder) -> Path:
    root = _fresh(folder.path / "flare" / "admin", "client", *folder.credentials(ADMIN))
    admin = {
        "project_name": PROJECT,
        "username": ADMIN,
        "server_identity": SERVER,
        "scheme": SCHEME,
        "host": LOOPBACK,
        "port": folder.federation.port,
        "connection_security": "mtls",
        "uid_source": "cert",
        "with_file_transfer": True,
        "upload_dir": "transfer",
        "download_dir": "transfer",
        "client_key": "client.key",
        "client_cert": "client.crt",
        "ca_cert": "rootCA.pem",
    }
    write_json(root / "startup/fed_admin.json", {"format_version": 1, "admin": admin})
    return root


def _fresh(root: Path, side: str, key: Path, certificate: str, authority: str) -> Path:
    if root.exists():
        shutil.rmtree(root)
    for name in ("startup", "local"):
        (root / name).mkdir(parents=True)
    (root / f"startup/{side}.key").symlink_to(key.resolve())
    (root / f"startup/{side}.crt").write_text(certificate)
    (root / "startup/rootCA.pem").write_text(authority)
    return root.resolve()


def _tls(side: str) -> dict[str, str]:
    return {
        "connection_security": "mtls",
        "ssl_private_key": f"{side}.key",
        "ssl_cert": f"{side}.crt",
        "ssl_root_cert": "rootCA.pem",
    }


def _part(path: str, **arguments: Any) -> dict[str, Any]:
    return {"path": path, "args": arguments}


def _write_policy(root: Path, components: dict[str, dict[str, Any]], *, at_bank: bool, **more: Any) -> None:
    ours = {"process_launcher": _part(f"{_SITE}.JobLauncher", at_bank=at_bank), "herald": _part(f"{_SITE}.Herald")}
    resources = {
        "format_version": 2,
        "class_list_enforcement_mode": "enforce",
        "class_allow_list": [job.EXECUTOR if at_bank else job.CONTROLLER],
        "app_validator": _part(f"{_SITE}.JobCheck", at_bank=at_bank),
        "components": [{"id": name, **part} for name, part in (components | ours).items()],
    }
    write_json(root / "local/resources.json", resources | more)
    write_json(root / "local/authorization.json", {"format_version": "1.0", "permissions": {"project_admin": _RIGHTS}})
    write_json(root / "local/log_config.json", _LOGGING)


def _arguments(root: Path, startup: str) -> list[str]:
    return ["-m", str(root), "-s", startup, "--set", "secure_train=true", f"org={PROJECT}", "config_folder=config"]
