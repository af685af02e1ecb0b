"""The coordinator's long-running server."""

import logging

from counterfoil.errors import CounterfoilError
from counterfoil.federated.flare import workspace
from counterfoil.federated.flare.folders import CoordinatorFolder
from counterfoil.federated.flare.launcher import BEYOND_LOOPBACK
from counterfoil.federated.flare.network import EVERYWHERE, LOOPBACK, is_free, is_loopback
from counterfoil.federated.flare.process import Child
from counterfoil.federated.wire import printable

logger = logging.getLogger(__name__)


def serve(folder: CoordinatorFolder, *, public: bool) -> None:
    """Run until interrupted."""
    federation, host = folder.federation, EVERYWHERE if public else LOOPBACK
    if not public and not is_loopback(federation.host):
        logger.warning(f"The banks dial {federation.address}. Unless a tunnel brings them here, add --public.")
    with folder.alone("serve"):
        if not is_free(federation.port, host):
            raise CounterfoilError(
                f"Port {federation.port} is taken or closed to you. Choose another with `federate init --address`."
            )
        root, arguments = workspace.write_server(folder, host)
        with Child("server", root, folder.log, *[BEYOND_LOOPBACK] * public, *arguments) as server:
            while True:
                for kind, text in server.events():
                    if kind == "started":
                        logger.info(f"Listening on {host}:{federation.port}. Ctrl-C stops.")
                    elif kind == "connected":
                        logger.info(f"{printable(text)} is connected.")
                    elif kind == "refused":
                        logger.warning(f"Refused a job: {text}.")
                server.check_running()
