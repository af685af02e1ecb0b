"""Spreading independent jobs over a Dask cluster. Dask is imported only when there is a scheduler."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from counterfoil.extras import needs
from counterfoil.parallel import Threads, Workers

if TYPE_CHECKING:
    from distributed import Client


def connected(address: str) -> "AbstractContextManager[Client]":
    """A client of the scheduler at `address`, which has workers that all run this version of Counterfoil."""
    with needs("cluster", "--scheduler"):
        from counterfoil.cluster.connection import checked_client
    return checked_client(address)


@contextmanager
def workers_at(scheduler: str | None) -> Iterator[Workers]:
    """The workers of the cluster that has this scheduler, or for None this machine's threads."""
    if scheduler is None:
        yield Threads()
        return
    with connected(scheduler) as client:
        from counterfoil.cluster.workers import Cluster

        yield Cluster(client)
