"""The results of `run.py` as Markdown."""

from harness import Result, table
from run_generators import GENERATORS, OURS

SHOWN = {
    "column_shapes": "Shapes",
    "detection": "Detection AUC",
    "account_detection": "Account AUC",
    "reconciliation": "Unreconciled",
    "utility": "Skill kept",
    "nearest_share": "Nearer to train",
    "near_copies": "Near copies",
}
COSTS = ("Fit, s", "Rows a second", "Peak memory, MB")
CAPPED = "† Cut short by the cap. A capped fit understates both the peer's time and, perhaps, its quality."
SHORT = "‡ Under half of the rows that were asked for came, so the rate is not compared."


def markdown(results: dict[str, dict[str, Result]], clock: str = "wall") -> str:
    """One row for each case and generator. A score that does not apply to a case is left blank."""
    if clock == "cpu":
        results = {case: {name: _by_cpu(result) for name, result in found.items()} for case, found in results.items()}
    flat = [(case, name, result) for case, found in results.items() for name, result in found.items()]
    if not flat:
        return "No results yet."
    scores = [score for score in SHOWN if any(score in result.get("quality", {}) for *_, result in flat)]
    header = ["Case", "Generator", *(SHOWN[score] for score in scores), *COSTS]
    rows = [
        [case, GENERATORS[name].title, *_cells(result, _rival(name, results[case]), scores)]
        for case, name, result in flat
    ]
    cores = " or ".join(sorted({str(result["cores"]) for *_, result in flat}))
    versions = sorted(
        {f"{GENERATORS[name].package} {result['version']}" for _, name, result in flat if "version" in result}
    )
    notes = [f"In brackets: how many times better Counterfoil is. Cores: {cores}. Versions: {', '.join(versions)}."]
    if any(result.get("capped") or result.get("sample_capped") for *_, result in flat):
        notes.append(CAPPED)
    if any(_fell_short(result) for *_, result in flat):
        notes.append(SHORT)
    parts = [table(header, rows), *notes]
    if cold := [
        [case, _start_to_twin(result["cold"]), _start_to_twin(result)]
        for case, _, result in flat
        if {"cold", "fit_seconds"} <= set(result)
    ]:
        parts.append(table(["Counterfoil, from import to twin", "First run, compiling, s", "Later runs, s"], cold))
    return "\n\n".join(parts)


def _by_cpu(result: Result) -> Result:
    names = {"fit_seconds": "fit_cpu_seconds", "rows_per_second": "rows_per_cpu_second"}
    return result | {name: result[cpu] for name, cpu in names.items() if cpu in result}


def _rival(name: str, found: dict[str, Result]) -> Result | None:
    """What a peer is compared with: our method of the same name if that was run, and otherwise our default."""
    return None if GENERATORS[name].package == OURS else found.get(f"cf-{name}", found.get(OURS))


def _cells(result: Result, ours: Result | None, scores: list[str]) -> list[str | float]:
    if "failed" in result:
        return [*[""] * len(scores), f"failed: {result['failed']}", "", ""]
    quality = [result.get("quality", {}).get(score, "") for score in scores]
    fit = f"{result['fit_seconds']:,.1f}" + "†" * result["capped"]
    mark = "†" * result["sample_capped"] + "‡" * _fell_short(result)
    rate = f"{result['rows_per_second']:,.0f}" + f"{mark} at {result['sampled_rows']:,} rows" * bool(mark)
    memory = f"{result['peak_megabytes']:,.0f}"
    if ours and "failed" not in ours and all(ours[key] == result[key] for key in ("cores", "rows")):
        fit += f" ({result['fit_seconds'] / ours['fit_seconds']:,.1f}x)"
        if not (_fell_short(result) or _fell_short(ours)):
            rate += f" ({ours['rows_per_second'] / result['rows_per_second']:,.1f}x)"
        memory += f" ({result['peak_megabytes'] / ours['peak_megabytes']:,.1f}x)"
    return [*quality, fit, rate, memory]


def _fell_short(result: Result) -> bool:
    return "failed" not in result and not result["sample_capped"] and result["sampled_rows"] < result["rows"] / 2


def _start_to_twin(result: Result) -> str:
    return f"{result['import_seconds'] + result['fit_seconds'] + result['twin_seconds']:,.1f}"
