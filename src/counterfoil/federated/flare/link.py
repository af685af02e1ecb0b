"""The `train` command's line to the banks. It outlasts the FLARE jobs that carry it."""

import logging
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from counterfoil.errors import CounterfoilError
from counterfoil.federated.flare import workspace
from counterfoil.federated.flare.folders import CoordinatorFolder
from counterfoil.federated.flare.job import write_job
from counterfoil.federated.flare.network import LOOPBACK, is_certified
from counterfoil.federated.flare.process import POLL_SECONDS, Child, Event, open_mailbox
from counterfoil.federated.wire import MOST_BYTES, printable

logger = logging.getLogger(__name__)

WORK_SECONDS = 600  # for a job to start and a round to be answered, on top of any wait
MANY_ATTEMPTS = 10
_SERVER = "`federate serve`"


class _Overdue(Exception):
    pass


class Link:
    """Asks all banks at once. If a bank or the server is lost, it waits up to `wait` seconds and asks again.

    After that it goes on without the lost banks if `min_banks` are left, and otherwise gives up.
    """

    def __init__(self, folder: CoordinatorFolder, banks: list[str], wait: float, min_banks: int | None = None) -> None:
        self._folder, self._banks, self._wait = folder, banks, wait
        self._min_banks = min_banks or len(banks)
        self._relay: Connection | None = None
        self._asked_at = self._lost_at = 0.0
        self._lost: list[str] = []

    def ask(self, request: bytes) -> dict[str, bytes]:
        self._be_patient()
        attempts = 0
        while True:
            attempts += 1
            if attempts == MANY_ATTEMPTS:
                logger.warning(f"FLARE's job keeps ending early. Trying again; see {self._folder.log} for the cause.")
            try:
                self._relay = self._relay or self._start_job()
                if self._relay and (replies := self._exchange(self._relay, request)):
                    return replies
                self._check_deadline()
            except _Overdue:
                self._go_on_without_the_lost()
            self.close()  # a bank that comes back cannot enter a running job

    def close(self) -> None:
        if self._relay:
            self._relay.close()
        self._relay = None

    def _exchange(self, relay: Connection, request: bytes) -> dict[str, bytes] | None:
        """All the banks' replies, or None."""
        replies = {}
        self._miss([])
        with suppress(EOFError, OSError):
            relay.send_bytes(request)
            for bank in self._banks:
                while not relay.poll(POLL_SECONDS):
                    self._check_deadline(at_work=bank)
                replies[bank] = relay.recv_bytes(MOST_BYTES)
            if all(replies.values()):
                return replies
            self._miss([bank for bank, reply in replies.items() if not reply])
        return None

    def _start_job(self) -> Connection | None:
        while not self._server_is_up():
            self._miss([_SERVER])
            self._check_deadline()
            time.sleep(POLL_SECONDS)
        if self._lost == [_SERVER]:
            self._miss([])
        with open_mailbox() as mailbox:
            root = workspace.write_admin(self._folder)
            write_job(root / "job", self._banks, mailbox.address)
            with Child("admin", root, self._folder.log, str(root / "job")) as admin:
                while not (relay := mailbox.accept()):
                    if not all(map(self._goes_on, admin.events(0))) or not self._server_is_up():
                        break
                    admin.check_running()
                    self._check_deadline()
        return relay

    def _goes_on(self, event: Event) -> bool:
        kind, text = event
        if kind == "refused":
            raise CounterfoilError(f"The job was refused by {printable(text)}.")
        if kind == "absent":
            self._miss(text.split())
        return kind != "ended"

    def _server_is_up(self) -> bool:
        federation = self._folder.federation
        try:
            if is_certified(LOOPBACK, federation.port, federation.authority):
                return True
        except OSError:
            return False
        raise CounterfoilError(f"The server on port {federation.port} belongs to another federation.")

    def _miss(self, lost: list[str]) -> None:
        if lost and lost != self._lost:
            logger.info(f"Waiting for {', '.join(lost)}.")
            self._lost_at = time.monotonic()
        self._lost = lost

    def _be_patient(self) -> None:
        self._asked_at, self._lost = time.monotonic(), []

    def _check_deadline(self, at_work: str | None = None) -> None:
        since = time.monotonic() - self._wait
        if self._asked_at + WORK_SECONDS < since or (self._lost and self._lost_at < since):
            self._lost = [at_work] if at_work else self._lost
            raise _Overdue

    def _go_on_without_the_lost(self) -> None:
        left = [bank for bank in self._banks if bank not in self._lost]
        awaited = ", ".join(self._lost) or f"the job to start (see {self._folder.log})"
        if not self._min_banks <= len(left) < len(self._banks):
            raise CounterfoilError(f"Gave up waiting for {awaited}. The same command goes on from here.") from None
        logger.warning(f"Going on without {awaited}.")
        self._banks = left
        self._be_patient()
