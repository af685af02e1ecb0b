"""A bank's long-running client."""

import itertools
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from counterfoil.errors import CounterfoilError
from counterfoil.federated.flare import workspace
from counterfoil.federated.flare.folders import BankFolder, Federation, Kit
from counterfoil.federated.flare.launcher import BEYOND_LOOPBACK
from counterfoil.federated.flare.network import is_certified, is_loopback
from counterfoil.federated.flare.process import Child, open_mailbox
from counterfoil.federated.wire import MOST_BYTES

logger = logging.getLogger(__name__)

REDIAL_SECONDS = 1

Answer = Callable[[bytes], bytes]


def join(folder: BankFolder, kit: Kit, answer: Answer) -> None:
    """Answer the coordinator's requests, one at a time, until interrupted."""
    federation = kit.federation
    with open_mailbox() as mailbox:
        _await_coordinator(federation)
        folder.keep(kit)
        root, arguments = workspace.write_bank(folder, kit)
        reach = [] if is_loopback(federation.host) else [BEYOND_LOOPBACK]
        with Child("bank", root, folder.log, *reach, *arguments, mailbox=mailbox.address) as client:
            while True:
                if caller := mailbox.accept():
                    _attend(caller, answer)
                for kind, text in client.events(0):
                    if kind == "started":
                        logger.info(f"Joined as {kit.bank}. Waiting for jobs; Ctrl-C stops.")
                    elif kind == "refused":
                        logger.warning(f"Refused a job: {text}.")
                client.check_running()


def _attend(caller: Connection, answer: Answer) -> None:
    """A job process may die at any moment. The coordinator then asks again."""
    with caller:
        try:
            request = caller.recv_bytes(MOST_BYTES)
        except (EOFError, OSError):
            return
        reply = answer(request)
        with suppress(OSError):
            caller.send_bytes(reply)


def _await_coordinator(federation: Federation) -> None:
    for attempt in itertools.count():
        try:
            if is_certified(federation.host, federation.port, federation.authority):
                return
        except OSError as error:
            if not attempt:
                logger.info(f"Waiting for the coordinator at {federation.address} ({error.strerror or error}).")
            time.sleep(REDIAL_SECONDS)
        else:
            raise CounterfoilError(
                f"The kit is from another federation than the coordinator at {federation.address}, "
                "so neither trusts the other. Send your request to this coordinator, and use the kit that it returns."
            )
