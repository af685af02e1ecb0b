import json


def test_ratios_favour_the_faster_side_and_need_equal_cores_and_a_full_sample(script, tmp_path):
    (tmp_path / "work/adult").mkdir(parents=True)
    ours = {"fit_seconds": 2, "rows_per_second": 9000, "peak_megabytes": 400, "capped": False, "sample_capped": False}
    ours |= {"cores": 2, "rows": 100, "sampled_rows": 100, "version": "1", "quality": {"detection": 0.51}}
    peer = ours | {"fit_seconds": 50, "rows_per_second": 3000, "peak_megabytes": 200, "capped": True, "quality": {}}
    others = {"argn": peer, "ctgan": peer | {"cores": 1}, "tvae": peer | {"sampled_rows": 20}}
    for name, result in {"counterfoil": ours, **others}.items():
        (tmp_path / f"work/adult/{name}.json").write_text(json.dumps(result))
    assert script("run.py", ".", "--work", "work", "--stage", "print").stdout.splitlines()[2:6] == [
        "| adult | Counterfoil | 0.510 | 2.0 | 9,000 | 400 |",
        "| adult | TabularARGN |  | 50.0† (25.0x) | 3,000 (3.0x) | 200 (0.5x) |",
        "| adult | CTGAN |  | 50.0† | 3,000 | 200 |",
        "| adult | TVAE |  | 50.0† (25.0x) | 3,000‡ at 20 rows | 200 (0.5x) |",
    ]


def test_a_failed_run_is_shown_and_results_for_other_data_are_not_mixed(script, tmp_path, bank):
    (tmp_path / "simulated").mkdir()
    for part in ("train", "holdout"):
        bank.head(50).write_parquet(tmp_path / f"simulated/{part}.parquet")
    options = ("--cases", "simulated", "--generators", "par", "--peers-python", "/bin/false")
    failed = script("run.py", ".", "--work", "work", *options)
    assert failed.returncode == 1
    assert "| PAR | failed: exit status 1, see par.log" in failed.stdout

    bank.head(60).write_parquet(tmp_path / "simulated/train.parquet")
    refused = script("run.py", ".", "--work", "work", *options)
    assert refused.returncode == 2
    assert "results for other data" in refused.stderr
