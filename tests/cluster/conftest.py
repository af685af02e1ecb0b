"""Real Dask schedulers and workers, each a process of its own that listens on the loopback interface only."""

import json
import os
import subprocess
import sys
import time

import pytest

# Even without a dashboard, Dask's HTTP servers listen on every interface unless they are given an address.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
STARTING_SECONDS = 180


class Dask:
    """`workers` are processes with no nanny, so one that is killed stays dead."""

    def __init__(self, folder, env):
        self.folder, self.env, self.processes, self.workers = folder, os.environ | env, [], []

    def start(self, workers):
        notice = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", notice)
        self._wait_until(lambda: notice.exists() and notice.read_text().endswith("}"))
        self.address = json.loads(notice.read_text())["address"]
        self.add_worker(workers)

    def add_worker(self, count=1):
        """Returns once they have joined."""
        logs = [self._log(len(self.processes) + number) for number in range(count)]
        options = ["--no-nanny", "--nthreads", "1", "--memory-limit", "0", "--local-directory", self.folder]
        self.workers += [self._start("worker", self.address, *options) for _ in logs]
        self._wait_until(lambda: all("Registered to" in log.read_text() for log in logs))

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, *arguments):
        with self._log(len(self.processes)).open("w") as log:
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            self.processes.append(subprocess.Popen(command, cwd=self.folder, env=self.env, stdout=log, stderr=log))
        return self.processes[-1]

    def _log(self, number):
        return self.folder / f"{number}.log"

    def _wait_until(self, is_ready):
        deadline = time.monotonic() + STARTING_SECONDS
        while not is_ready():
            assert time.monotonic() < deadline, f"Dask did not start. Its logs are in {self.folder}."
            time.sleep(0.05)


@pytest.fixture(scope="session")
def start_cluster(tmp_path_factory):
    """Starts a cluster, with `env` added to its processes' environment. All are stopped when the tests end."""
    clusters = []

    def start(workers=2, env=None):
        clusters.append(Dask(tmp_path_factory.mktemp("dask"), env or {}))
        clusters[-1].start(workers)
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.stop()


@pytest.fixture(scope="session")
def cluster(start_cluster):
    """Shared between tests: add a worker for each one that you kill."""
    return start_cluster()


@pytest.fixture(scope="session")
def scheduler(cluster):
    return cluster.address
