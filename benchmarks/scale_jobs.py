"""Every command beside its Python call. `scale.py` starts this file to time one call, in a process of its own."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from timing import Cost, timed

import counterfoil as cf

TABLES = ("data", "holdout", "twin")


class Job(NamedTuple):
    """Both forms are given the same things by name: the command in braces, and the call as attributes.

    They are `accounts`, `roles`, the files `model`, `detector`, `out` and `out_folder`, and `data`, `holdout`
    and `twin`, which for a call are pandas frames. `data_file` and `twin_file` are always files.
    """

    command: str
    call: Callable[[Any], Any] | None
    after: str | None = None  # the job whose output this one reads
    sized: bool = True
    shaped: bool = True
    until: str | None = None  # how a server's line begins when it is ready


def _review(given: Any) -> None:
    review = cf.Review(given.model, given.out_folder / "marks.review", seed=0)
    with review.serving():
        assert review.samples


JOBS = {
    "help": Job("--help", None, sized=False, shaped=False),
    "demo": Job("demo -o {out_folder}", lambda g: cf.demo(g.out_folder), sized=False, shaped=False),
    "simulate": Job(
        "simulate --num-accounts {accounts} --seed 0 -o {out}",
        lambda g: cf.simulate(num_accounts=g.accounts, seed=0),
        shaped=False,
    ),
    "inspect": Job("inspect {data} {roles}", lambda g: cf.inspect(g.data, **g.roles)),
    "convert": Job("convert {data} {roles} -o {out}", lambda g: cf.convert(g.data_file, g.out, **g.roles)),
    "fit": Job("fit {data} {roles} --seed 0 -o {model}", lambda g: cf.fit(g.data, seed=0, **g.roles).save(g.model)),
    "fit-epsilon": Job(
        "fit {data} {roles} --epsilon 1 -o {out_folder}/private.cfm", lambda g: cf.fit(g.data, epsilon=1, **g.roles)
    ),
    "sample": Job("sample {model} --seed 0 -o {twin}", lambda g: cf.load(g.model).write(g.twin_file, seed=0), "fit"),
    "synth": Job("synth {data} {roles} --seed 0 -o {out}", lambda g: cf.fit(g.data, seed=0, **g.roles).sample(seed=0)),
    "evaluate": Job(
        "evaluate {data} {twin} --holdout {holdout} {roles} --seed 0 -o {out_folder}/report.html",
        lambda g: cf.evaluate(g.data, g.twin, holdout=g.holdout, seed=0, **g.roles).to_html(g.out_folder / "a.html"),
        "sample",
    ),
    "review": Job("review {model} --file {out_folder}/marks.review --seed 0", _review, "fit", until="http://"),
    "rebalance": Job("rebalance {data} {roles} -o {out}", lambda g: cf.rebalance(g.data, **g.roles)),
    "fraud-train": Job(
        "fraud train {data} {roles} -o {detector}", lambda g: cf.FraudDetector(**g.roles).fit(g.data).save(g.detector)
    ),
    "fraud-score": Job(
        "fraud score {detector} {data} --history {data} -o {out}",
        lambda g: cf.load(g.detector).score_rows(g.data, history=g.data),
        "fraud-train",
    ),
    "fraud-compare": Job("fraud compare {data} {roles}", lambda g: cf.compare_rebalancers(g.data, **g.roles)),
    "federate-simulate": Job("federate simulate {data} {roles}", lambda g: cf.simulate_federation(g.data, **g.roles)),
}


def flags(roles: dict[str, Any]) -> list[str]:
    lists = {name: value if isinstance(value, list) else [value] for name, value in roles.items()}
    return [word for name, values in lists.items() for value in values for word in (f"--{name}", value)]


def arguments(command: str, given: dict[str, Any]) -> list[str]:
    """Names are filled in word by word, so a path may hold spaces."""
    words = (flags(given["roles"]) if word == "{roles}" else [word.format(**given)] for word in command.split())
    return [word for some in words for word in some]


def call(name: str, given: dict[str, Any]) -> Cost:
    import pandas as pd

    job, files = JOBS[name], {f"{table}_file": given.get(table) for table in TABLES}
    read = [table for table in TABLES if f"{{{table}}}" in job.command.partition(" -o ")[0]]
    frames = {table: pd.read_parquet(given[table]) for table in read}
    return timed(job.call, SimpleNamespace(**given | files | frames | {"out_folder": Path(given["out_folder"])}))[1]


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    Path(request["answer"]).write_text(json.dumps(call(request["job"], request["given"])._asdict()))
