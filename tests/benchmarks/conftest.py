import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"

collect_ignore_glob = [] if sys.platform == "linux" else ["*"]  # the benchmarks need Linux


@pytest.fixture
def module(monkeypatch):
    """Imports a file of the benchmarks by its name."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module


@pytest.fixture
def script(tmp_path):
    """Runs one as a process, in the test's folder."""

    def script(name, *arguments):
        command = [sys.executable, BENCHMARKS / name, *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    return script
