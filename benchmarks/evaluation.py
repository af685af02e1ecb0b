"""Check `counterfoil evaluate` against its peers and against planted truths. docs/evaluation.md has the method.

DATA is the data folder of `run.py`, or a folder of ready-made halves: CASE/train.parquet and CASE/holdout.parquet.
"""

import json
import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer
from cases import CASES, halves
from harness import Data, launch
from scipy.stats import spearmanr
from timing import COUNTERFOIL, Finished, complete, script

import counterfoil as cf
from counterfoil.evaluation.columns import NUMBERS
from counterfoil.evaluation.metrics import FIDELITY, PRIVACY
from counterfoil.evaluation.policy import Policy
from counterfoil.evaluation.run import holdout_doubts, score
from counterfoil.evaluation.study import Sample, Study
from counterfoil.evaluation.verdict import judge
from counterfoil.files.source import Source, load
from counterfoil.stats.split import owners

TABLES = ["bank_marketing", "adult", "card_default"]
RISKS = ("singling_out", "linkage", "attribute_inference")
NOISE, PLANTED = 0.01, 0.02

Peer = Annotated[Path, typer.Option(help="The Python of the peer's environment.")]
Cases = Annotated[list[str], typer.Option("--case", help="Repeats.")]


def whole(case: str, data: Path) -> Source:
    return load(pl.concat(halves(case, data)), **CASES[case].roles)


def deal(source: Source, sizes: list[int], seed: int) -> list[pl.DataFrame]:
    """Disjoint random parts with these numbers of rows or accounts."""
    owner = owners(source.frame, source.schema)
    place, ends = np.random.default_rng([seed, *sizes]).permutation(owner.max() + 1)[owner], np.cumsum(sizes)
    return [source.frame.filter((place >= end - size) & (place < end)) for size, end in zip(sizes, ends, strict=True)]


def noised(frame: pl.DataFrame, schema: cf.Schema, spread: float, seed: int) -> pl.DataFrame:
    """Every number moved by a share of its column's standard deviation."""
    rng = np.random.default_rng(seed)
    names = [column.name for column in schema.columns if column.type in ("integer", "money", "float")]
    return frame.with_columns(frame[name] + rng.normal(0, spread * frame[name].std(), len(frame)) for name in names)


def planted(fresh: pl.DataFrame, real: pl.DataFrame, schema: cf.Schema, share: float) -> pl.DataFrame:
    """`fresh`, with this share of its rows or accounts replaced by real ones."""
    own, theirs = owners(fresh, schema), owners(real, schema)
    count = round(share * (own.max() + 1))
    return pl.concat([fresh.filter(own >= count), real.filter(theirs < count)])


def shuffled(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([column.shuffle(seed) for seed, column in enumerate(frame)])


def ours(real: pl.DataFrame, holdout: pl.DataFrame, twins: list[pl.DataFrame], schema: cf.Schema, keys: Any) -> list:
    study = Study(real, holdout, schema, seed=0)
    return [score(Sample(study, twin, "twin"), keys) for twin in twins]


def written(frames: list[pl.DataFrame], folder: str) -> list[str]:
    paths = [str(Path(folder, f"{place}.parquet")) for place in range(len(frames))]
    for frame, path in zip(frames, paths, strict=True):
        frame.cast({pl.Date: pl.Datetime}).write_parquet(path)
    return paths


def run_peer(python: Path, peer: str, files: list[str], folder: str, **request: Any) -> Finished:
    command = script("evaluation_peers.py", {"peer": peer, "files": files, **request}, python)
    return complete(command, Path(folder, "log"), folder=folder)


def theirs(python: Path, peer: str, frames: list[pl.DataFrame], **request: Any) -> list[dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        run_peer(python, peer, written(frames, folder), folder, **request)
        return json.loads(Path(folder, "answers.json").read_text())


def run_ours(files: list[str], schema: cf.Schema, folder: str) -> Finished:
    Path(folder, "schema.json").write_text(schema.model_dump_json())
    real, holdout, twin = files
    arguments = [real, twin, "--holdout", holdout, "--schema", "schema.json", "-o", "report.html"]
    return complete([*COUNTERFOIL, "evaluate", *arguments], Path(folder, "log"), folder=folder)


def agreement(data: Data, peer: Peer, cases: Cases = TABLES) -> None:
    """Column shapes and pair trends beside SDMetrics' quality report."""
    for case in cases:
        source = whole(case, data)
        real, holdout, fresh = deal(source, [len(source.frame) // 3] * 3, 0)
        twins = {"fresh": fresh, "shuffled": shuffled(fresh), "noised": noised(fresh, source.schema, 0.3, 0)}
        sdtypes = {c.name: "numerical" if c.type in NUMBERS else "categorical" for c in source.schema.columns}
        answers = theirs(peer, "sdmetrics", [real, holdout, *twins.values()], sdtypes=sdtypes)
        scores = ours(real, holdout, list(twins.values()), source.schema, answers[0])
        for name, own, other in zip(twins, scores, answers, strict=True):
            pairs = ((key, own[key].twin.value, value) for key, value in other.items())
            print(case, name, *(f"{key} {a:.4f} against {b:.4f} ({abs(a - b):.4f})" for key, a, b in pairs), sep="; ")


def ranking(data: Data, peer: Peer, cases: Cases = TABLES, rows: int = 3000) -> None:
    """The three risks beside Anonymeter's, for twins that leak more and more."""
    for case in cases:
        source = whole(case, data)
        real, holdout, fresh = deal(source, [rows] * 3, 0)
        twins = {"default generator": cf.fit(real, schema=source.schema, seed=0).sample(seed=0)}
        twins |= {f"{share:.0%} real": planted(fresh, real, source.schema, share) for share in (0.15, 0.4, 0.7, 1)}
        twins["noised copy"] = noised(real, source.schema, 0.3, 0)
        answers = theirs(peer, "anonymeter", [real, holdout, *twins.values()])
        scores = ours(real, holdout, list(twins.values()), source.schema, RISKS)
        print(f"{case}: {', '.join(twins)}")
        for key in RISKS:
            own, other = [found[key].gap for found in scores], [found[key] for found in answers]
            print(f"  {key}: Spearman {spearmanr(own, other)[0]:.2f}; {np.round(own, 3)} against {np.round(other, 3)}")


def verdicts(data: Data, case: str, real: int, holdout: int, seeds: int = 20) -> None:
    """Verdicts on fresh real samples, on shuffled ones and on leaks. Sizes are in rows or accounts."""
    source, policy, failed = whole(case, data), Policy(), Counter[str]()
    schema = source.schema
    for seed in range(seeds):
        train, held, fresh = deal(source, [real, holdout, real], seed)
        study = Study(train, held, schema, seed)
        scores = score(Sample(study, fresh, "twin"), policy.limits)
        for purpose in ("testing", "training", "sharing"):
            checks = [check.score for check in judge(purpose, scores, policy).checks if check.status == "fail"]
            failed[f"fresh, {purpose} fail"] += bool(checks)
            failed.update(f"({key})" for key in checks)
        failed["holdout doubted"] += bool(holdout_doubts(study, policy))
        spoiled = {"columns shuffled": shuffled(fresh)} if schema.shape == "table" else {}
        if label := schema.roles.label:
            spoiled["labels shuffled"] = fresh.with_columns(fresh[label].shuffle(seed))
        for name, twin in spoiled.items():
            status = judge(
                "training", score(Sample(study, twin, "twin"), [*FIDELITY, "utility", "label_signal"]), policy
            ).status
            failed[f"{name}, {status}"] += 1
        leaks = {"copy": train, "noised": noised(train, schema, NOISE, seed)}
        for name, twin in (leaks | {"planted": planted(fresh, train, schema, PLANTED)}).items():
            failed[f"{name}, fail"] += (
                judge("sharing", score(Sample(study, twin, "twin"), PRIVACY), policy).status == "fail"
            )
    print(f"{case} {real}/{holdout}, of {seeds}:", "; ".join(f"{name} {count}" for name, count in failed.items()))


def speed(data: Data, peer: Peer, cases: Cases = TABLES) -> None:
    """The whole report beside mostlyai-qa's, on the same three files. The twin is the default generator's."""
    for case in cases:
        train, holdout = halves(case, data)
        schema = load(train, **CASES[case].roles).schema
        with tempfile.TemporaryDirectory() as folder:
            ready = data / case / "twin.parquet"
            twin = pl.read_parquet(ready) if ready.exists() else cf.fit(train, schema=schema, seed=0).sample(seed=0)
            files = written([train, holdout, twin], folder)
            own = run_ours(files, schema, folder)
            other = run_peer(peer, "mostlyai-qa", files, folder, account=schema.roles.account)
        for name, cost in {"Counterfoil": own, "mostlyai-qa": other}.items():
            print(f"{case}, {name}: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} CPU s")
        print(f"{case}: {other.seconds / own.seconds:.1f} times as fast")


def million(data: Data, case: str = "simulated", rows: int = 1_000_000, holdout: int = 250_000) -> None:
    """Time and memory for a real file and a twin of `rows` each: simulated ledgers, or a table drawn with noise."""
    with tempfile.TemporaryDirectory() as folder:
        source = whole(case, data)
        schema, per_account = source.schema, len(source.frame) / (owners(source.frame, source.schema).max() + 1)

        def drawn(size: int, seed: int) -> pl.DataFrame:
            if case == "simulated":
                return cf.simulate(num_accounts=round(size / per_account), seed=seed).select(schema.names)
            return noised(source.frame.sample(size, with_replacement=True, seed=seed), schema, NOISE, seed)

        frames = [drawn(size, seed) for seed, size in enumerate([rows, holdout, rows], 1)]
        sizes, files = [frame.shape for frame in frames], written(frames, folder)
        del frames
        cost = run_ours(files, schema, folder)
    print(f"{case} {sizes}: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} CPU s, {cost.peak_megabytes / 1024:.2f} GB")


if __name__ == "__main__":
    launch(agreement, ranking, verdicts, speed, million, about=__doc__)
