"""The whole job, on the simulated bank."""

import json
import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from counterfoil.api.detectors import FraudDetector
from counterfoil.api.reports import Report, evaluate, file_hash
from counterfoil.api.simulate import simulate
from counterfoil.api.twins import fit
from counterfoil.errors import CounterfoilError
from counterfoil.files.source import Options, load
from counterfoil.files.write import write
from counterfoil.generators.request import check_seed
from counterfoil.stats.split import hold_out

logger = logging.getLogger(__name__)

FOLDER = Path("counterfoil-demo")
RECEIPT = ".counterfoil-demo.json"
FILES = {
    "bank.csv": "the simulated accounts that stand in for real ones",
    "holdout.csv": "other accounts of that bank, which nothing was trained on",
    "twin.csv": "the synthetic twin of bank.csv",
    "twin.cfm": "its model, for `counterfoil sample`",
    "report.html": "how faithful and how private the twin is",
    "detector.cfm": "the detector trained on the twin, for `counterfoil fraud score`",
}
ACCOUNTS = 600
TWIN_ACCOUNTS = 1200  # a twin can be larger than its bank, and then gives a detector more frauds to learn from
LAST_DAY = "2024-04-30"
HELD_OUT_SHARE = 0.4
LABEL = "is_fraud"
ROLES = Options(
    label=LABEL,
    account="account_id",
    time="timestamp",
    amount="amount",
    balance="balance",
    party="reference",
    kind=["category", "channel"],
)


@dataclass(frozen=True)
class Demo:
    """What the demo made and found. `average_precision` is on the held-out accounts, by what was trained on."""

    files: dict[Path, str]
    report: Report
    average_precision: dict[str, float]
    held_out_rows: int
    held_out_frauds: int


def demo(folder: str | Path | None = None, *, seed: int | None = None) -> Demo:
    """Simulate a bank, learn and score a twin, and test a detector trained on the twin against one trained on the bank.

    The files go to `folder`, `counterfoil-demo` by default. Only unchanged files of an earlier demo are replaced.
    The seed is 0 unless given.
    """
    check_seed(seed)
    folder = FOLDER if folder is None else Path(folder).expanduser()
    _check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".counterfoil-") as scratch:
        report, precision, labels = _run(Path(scratch), seed or 0)
        Path(scratch, RECEIPT).write_text(json.dumps({name: file_hash(Path(scratch, name)) for name in FILES}))
        for name in (*FILES, RECEIPT):
            Path(scratch, name).replace(folder / name)
    files = {folder / name: meaning for name, meaning in FILES.items()}
    return Demo(files, report, precision, len(labels), int(labels.sum()))


def _run(folder: Path, seed: int) -> tuple[Report, dict[str, float], pl.Series]:
    logger.info("1. Simulating a bank, and holding out %.0f%% of its accounts", 100 * HELD_OUT_SHARE)
    source = load(simulate(num_accounts=ACCOUNTS, end=LAST_DAY, seed=seed), **ROLES)
    bank, holdout = hold_out(source.frame, source.schema, HELD_OUT_SHARE, seed)

    logger.info("2. Learning a twin of the others")
    model = fit(bank, schema=source.schema, seed=seed)
    twin = model.sample(num_accounts=TWIN_ACCOUNTS, seed=seed)
    model.save(folder / "twin.cfm")
    paths = [folder / name for name in ("bank.csv", "twin.csv", "holdout.csv")]
    for frame, path in zip((bank, twin, holdout), paths, strict=True):
        write(frame, path)

    logger.info("3. Scoring the twin")
    report = evaluate(paths[0], paths[1], holdout=paths[2], schema=source.schema, treatment=model.treatment, seed=seed)
    report.to_html(folder / "report.html")

    logger.info("4. Training one fraud detector on the twin and one on the bank")
    detectors = {
        name: FraudDetector(schema=source.schema, seed=seed).fit(frame)
        for name, frame in {"twin": twin, "bank": bank}.items()
    }
    detectors["twin"].save(folder / "detector.cfm")
    # Each held-out row is scored with its own past, and with only the labels that would have been known by then.
    precision = {
        name: detector.evaluate(holdout, history=holdout)["average_precision"] for name, detector in detectors.items()
    }
    return report, precision, holdout[LABEL]


def _check_folder(folder: Path) -> None:
    """Refuse to replace a file that an earlier demo did not write, or that has been changed since."""
    if folder.exists() and not folder.is_dir():
        raise CounterfoilError(f"{folder} is a file. Give a folder for the demo.")
    receipt = (folder / RECEIPT).read_text() if (folder / RECEIPT).is_file() else ""
    for path in (folder / name for name in FILES):
        if path.exists() and not (path.is_file() and file_hash(path) in receipt):
            raise CounterfoilError(f"The demo would replace {path}, which is not its own. Choose another folder.")
