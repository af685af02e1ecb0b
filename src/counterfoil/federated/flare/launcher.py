"""The entry point of every FLARE process: `python -m counterfoil.federated.flare.launcher ROLE ARGUMENTS`."""

import runpy
import sys
from types import SimpleNamespace

from counterfoil.federated.flare import network
from counterfoil.federated.flare.process import exit_with_the_command

MODULES = {
    "server": "nvflare.private.fed.app.server.server_train",
    "server-job": "nvflare.private.fed.app.server.runner_process",
    "bank": "nvflare.private.fed.app.client.client_train",
    "bank-job": "nvflare.private.fed.app.client.worker_process",
    "admin": "counterfoil.federated.flare.admin",
}
BEYOND_LOOPBACK = "--beyond-loopback"

# What it takes to run a job. Left out: shell commands, system and environment reports, logs and their settings.
BANK_REQUESTS = {
    "CheckResourceProcessor",
    "CancelResourceProcessor",
    "DeployProcessor",
    "StartJobProcessor",
    "NotifyJobStatusProcessor",
    "AbortAppProcessor",
    "DeleteRunNumberProcessor",
}
BANK_JOB_COMMANDS = {"CheckStatusCommand", "AbortCommand", "ByeCommand"}


def disarm_bank() -> None:
    """Remove the handlers themselves, since the server's own message tells FLARE whether to apply a bank's policy."""
    from nvflare.fuel.f3.cellnet.core_cell import CoreCell
    from nvflare.private.fed.client import fed_client_base
    from nvflare.private.fed.client.admin_commands import AdminCommands
    from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors

    for handlers, allowed in (
        (ClientRequestProcessors.request_processors, BANK_REQUESTS),
        (AdminCommands.commands, BANK_JOB_COMMANDS),
    ):
        handlers[:] = [handler for handler in handlers if type(handler).__name__ in allowed]
    # These would describe the process to the server, and dial any other address that a message gives.
    network.replace(CoreCell, "_add_adhoc_connector", lambda *_: None)
    network.replace(fed_client_base, "NetAgent", lambda cell: SimpleNamespace(close=lambda: None))


def main() -> None:
    exit_with_the_command()
    role, *arguments = sys.argv[1:]
    beyond_loopback = arguments[:1] == [BEYOND_LOOPBACK]
    network.restrain(to_loopback=not beyond_loopback)
    if role.startswith("bank"):
        disarm_bank()
    sys.argv[1:] = arguments[1:] if beyond_loopback else arguments
    runpy.run_module(MODULES[role], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
