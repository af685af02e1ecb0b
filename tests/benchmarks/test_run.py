import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The benchmarks need Linux.")

RUN = Path(__file__).parents[2] / "benchmarks/run.py"


def run(folder, *options):
    command = [sys.executable, RUN, folder, "--work", folder / "work", *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_ratios_favour_the_faster_side_and_need_equal_cores(tmp_path):
    (tmp_path / "work/adult").mkdir(parents=True)
    ours = {"fit_seconds": 2, "rows_per_second": 9000, "peak_megabytes": 400, "capped": False, "sample_capped": False}
    ours |= {"cores": 2, "rows": 100, "sampled_rows": 100, "version": "1", "quality": {"detection": 0.51}}
    peer = ours | {"fit_seconds": 50, "rows_per_second": 3000, "peak_megabytes": 200, "capped": True, "quality": {}}
    for name, result in {"counterfoil": ours, "argn": peer, "ctgan": peer | {"cores": 1}}.items():
        (tmp_path / f"work/adult/{name}.json").write_text(json.dumps(result))
    assert run(tmp_path, "--stage", "print").stdout.splitlines()[2:5] == [
        "| adult | Counterfoil | 0.510 | 2.0 | 9,000 | 400 |",
        "| adult | TabularARGN |  | 50.0† (25.0x) | 3,000 (3.0x) | 200 (0.5x) |",
        "| adult | CTGAN |  | 50.0† | 3,000 | 200 |",
    ]


def test_a_failed_run_is_shown_and_results_for_other_data_are_not_mixed(tmp_path, bank):
    (tmp_path / "simulated").mkdir()
    for part in ("train", "holdout"):
        bank.head(50).write_parquet(tmp_path / f"simulated/{part}.parquet")
    options = ("--cases", "simulated", "--generators", "par", "--peers-python", "/bin/false")
    failed = run(tmp_path, *options)
    assert failed.returncode == 1
    assert "| PAR | failed: exit status 1, see par.log" in failed.stdout

    bank.head(60).write_parquet(tmp_path / "simulated/train.parquet")
    refused = run(tmp_path, *options)
    assert refused.returncode == 2
    assert "results for other data" in refused.stderr
