"""A cluster's threads, used like this machine's.

Work is sent as a worker plugin. The scheduler keeps those and gives them once to every worker, a restarted one too, so
a job needs nothing that could die with a worker and can always be run again.
"""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from importlib.metadata import version
from inspect import ismethod
from operator import getitem
from typing import Any

import cloudpickle
import dask
from distributed import Client, Future, Scheduler, SchedulerPlugin, WorkerPlugin, get_worker

from counterfoil.cluster.connection import await_workers, check_version, explained
from counterfoil.errors import CounterfoilError
from counterfoil.parallel import Job, Result, ahead

SECONDS_BETWEEN_CHECKS = 5
HOLD, FINISH, REPORT = range(3)  # priorities: what is held goes on its way before more is made


class Cluster:
    """`Workers` on a cluster. Each function, or the object of a bound method, is sent once however often it is used."""

    def __init__(self, client: Client) -> None:
        self.client, self.name = client, f"counterfoil-{uuid.uuid4().hex}"
        self.sent: dict[int, Any] = {}  # by `id`; holding on to the objects keeps those from being used again
        with explained():
            client.register_plugin(_Tidying(client.id, self.name))

    def in_order(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        return map(self.result, ahead(self._started(work, jobs, FINISH), self._threads))

    def holding(
        self, work: Callable[[Job], tuple[Result, Any]], jobs: Iterable[Job], alone: bool = False
    ) -> Iterator[tuple[Result, Any]]:
        halves = (
            [self._submit(REPORT, getitem, whole, half) for half in (0, 1)] for whole in self._started(work, jobs, HOLD)
        )
        return ((self.result(fetched), held) for fetched, held in ahead(halves, self._threads))

    def _started(self, work: Callable[[Job], Any], jobs: Iterable[Job], priority: int) -> Iterator[Future]:
        owner, method = (work.__self__, work.__name__) if ismethod(work) else (work, "__call__")
        name = f"{self.name}-{id(owner)}"
        if id(owner) not in self.sent:
            self.sent[id(owner)] = owner
            with explained():
                self.client.register_plugin(_Parcel(owner), name)
        return (self._submit(priority, _run, name, method, job) for job in jobs)

    def _submit(self, priority: int, function: Callable[..., Any], *arguments: Any) -> Future:
        # A job may carry its rows, and only a few are under way at once.
        with explained(), dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return self.client.submit(function, *arguments, pure=False, priority=priority)

    def _threads(self) -> int:
        with explained():
            return max(sum(self.client.nthreads().values()), 1)

    def result(self, future: Future) -> Any:
        """Wait for it, but only as long as there are workers."""
        with explained():
            while True:
                try:
                    return future.result(timeout=SECONDS_BETWEEN_CHECKS)
                except TimeoutError:  # left to itself, Dask waits for ever for a worker to turn up
                    await_workers(self.client)


class _Parcel(WorkerPlugin):
    """Opened by the first job, since the imports that this takes would hold up the worker's heartbeat."""

    def __init__(self, content: Any) -> None:
        self.packed, self.version = cloudpickle.dumps(content), version("counterfoil")

    @cached_property
    def content(self) -> Any:
        worker = get_worker().address
        check_version(worker, version("counterfoil"), self.version)  # it may have joined after the first check
        try:
            return pickle.loads(self.packed)
        except ModuleNotFoundError as error:
            raise CounterfoilError(f"The worker {worker} lacks {error.name}. Install the same extras there.") from error


class _Tidying(SchedulerPlugin):
    """Takes a client's parcels off the cluster when it leaves, even if it was killed."""

    def __init__(self, client: str, name: str) -> None:
        self.client, self.name = client, name

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.name)
            for parcel in [name for name in scheduler.worker_plugins if name.startswith(self.name)]:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, parcel)


def _run(parcel: str, method: str, job: Any) -> Any:
    plugin = get_worker().plugins[parcel]
    assert isinstance(plugin, _Parcel)
    return getattr(plugin.content, method)(job)
