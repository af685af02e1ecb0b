"""Reaching a Dask scheduler, and saying plainly what is wrong with it."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version

from distributed import Client, KilledWorker
from distributed.client import ClosedClientError

from counterfoil.errors import CounterfoilError

NO_ADDRESS = "--scheduler must be an address, such as tcp://10.0.0.5:8786."
CONNECT_SECONDS = 10
WORKER_SECONDS = 30  # a worker that dies is started again well within this


@contextmanager
def checked_client(address: str) -> Iterator[Client]:
    # Given no address, Dask would start a cluster of its own, with a dashboard that is open to the network.
    if not isinstance(address, str) or not (address := address.strip()):
        raise CounterfoilError(NO_ADDRESS)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise CounterfoilError(NO_ADDRESS) from error
    except (OSError, TypeError) as error:  # the second is Dask's for tls:// without certificates
        hint = "Are Dask's TLS certificates set?" if address.startswith("tls:") else "Is it running?"
        raise CounterfoilError(f"No Dask scheduler answers at {address}. {hint}") from error
    try:
        with explained():
            await_workers(client)
            versions = client.run(version, "counterfoil", on_error="return")
        for worker, found in versions.items():
            if not isinstance(found, OSError):  # one that has just died
                check_version(worker, found if isinstance(found, str) else None, version("counterfoil"))
        yield client
    finally:
        _close(client)


def _close(client: Client) -> None:
    """A client that has lost its scheduler logs a traceback when it stops trying to reach it again."""
    log = logging.getLogger("distributed.client")
    was_disabled, log.disabled = log.disabled, True
    try:
        client.close()
    finally:
        log.disabled = was_disabled


def await_workers(client: Client) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise CounterfoilError(
            f"The cluster has had no workers for {WORKER_SECONDS} seconds. Start some with: dask worker ADDRESS"
        ) from None


def check_version(worker: str, its_own: str | None, needed: str) -> None:
    if its_own != needed:
        has = f"Counterfoil {its_own}" if its_own else "no Counterfoil"
        raise CounterfoilError(f"The worker {worker} has {has}. Install version {needed} there, as on this machine.")


@contextmanager
def explained() -> Iterator[None]:
    """Turn the ways in which a cluster breaks down into messages."""
    try:
        yield
    except KilledWorker as error:
        raise CounterfoilError("Several workers in turn died on one job. They may be short of memory.") from error
    except (CancelledError, ClosedClientError, OSError) as error:
        raise CounterfoilError("The connection to the cluster was lost. See the scheduler's log.") from error
