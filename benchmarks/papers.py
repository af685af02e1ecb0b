"""Rerun the experiments of the four papers behind the generators, on public data, and print Markdown tables.

    python benchmarks/papers.py DATA [PAPER ...]

docs/papers.md has the results and lists the files that DATA holds. Each finished step is kept in the work folder,
so a run resumes where it stopped. Delete the folder after changing Counterfoil or the data.
"""

import argparse
import sys
from dataclasses import fields
from pathlib import Path

from paper_experiments import client_transactions, constrained_gan, lstm_gan, vae_wgan
from paper_experiments.steps import Run

import counterfoil as cf

PAPERS = {
    "lstm-gan": lstm_gan,
    "constrained-gan": constrained_gan,
    "vae-wgan": vae_wgan,
    "client-transactions": client_transactions,
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("papers", nargs="*", help=f"{', '.join(PAPERS)}; all of them by default")
    for option in fields(Run)[1:]:
        parser.add_argument(
            f"--{option.name.replace('_', '-')}",
            type=option.type,
            default=option.default,
            help=f"{option.metadata['help']} (default: %(default)s)",
        )
    asked = parser.parse_intermixed_args()
    if unknown := set(asked.papers) - set(PAPERS):
        parser.error(f"no such paper: {', '.join(unknown)}")
    asked.papers = asked.papers or list(PAPERS)
    if missing := {PAPERS[name].FILE for name in asked.papers if not (asked.data / PAPERS[name].FILE).is_file()}:
        parser.error(f"{asked.data} lacks {', '.join(sorted(missing))}")
    if asked.seeds < 2:
        parser.error("an interval needs at least 2 seeds")
    return asked


def main() -> int:
    """An experiment that fails is reported in its place, and the others go on."""
    options, status = vars(arguments()), 0
    papers = options.pop("papers")
    run = Run(**options)
    for name in papers:
        print(f"## {name}\n")
        for title, experiment in PAPERS[name].EXPERIMENTS.items():
            try:
                found = experiment(run)
            except cf.CounterfoilError as error:
                found, status = f"Failed: {error}", 1
            print(f"### {title}\n\n{found}\n", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
