"""Spreading independent jobs over the cores, with results that do not depend on how many there are."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from joblib import cpu_count

Job = TypeVar("Job")
Result = TypeVar("Result")

JOBS_A_THREAD = 2  # that are started ahead of the one whose result is awaited


def in_order(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """Yield each job's result in order. Only a few jobs run ahead, so `jobs` may be endless."""
    threads = cpu_count()
    pool = ThreadPoolExecutor(threads)
    try:
        for future in ahead((pool.submit(work, job) for job in jobs), lambda: threads):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def ahead(started: Iterable[Job], threads: Callable[[], int]) -> Iterator[Job]:
    """The same jobs, each once enough later ones have been started to keep the threads busy."""
    running: deque[Job] = deque()
    for job in started:
        running.append(job)
        if len(running) > JOBS_A_THREAD * threads():
            yield running.popleft()
    while running:
        yield running.popleft()


class Workers(Protocol):
    """This machine's threads, or a cluster's."""

    def in_order(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]: ...

    def holding(
        self, work: Callable[[Job], tuple[Result, Any]], jobs: Iterable[Job], alone: bool = False
    ) -> Iterator[tuple[Result, Any]]:
        """As `in_order`, but the second half of each result stays where it was made.

        What is yielded in its place is good only as a member of a later job, which must be a tuple.
        With `alone`, one job fills a machine's cores by itself.
        """


class Threads:
    def in_order(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        return in_order(work, jobs)

    def holding(
        self, work: Callable[[Job], tuple[Result, Any]], jobs: Iterable[Job], alone: bool = False
    ) -> Iterator[tuple[Result, Any]]:
        return map(work, jobs) if alone else in_order(work, jobs)
