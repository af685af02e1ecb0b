"""Rerun the experiments of the four papers behind the generators, on public data, and print Markdown tables.

docs/papers.md has the results and lists the files that DATA holds. Each finished step is kept in the work folder,
so a run resumes where it stopped. Delete the folder after changing Counterfoil or the data.
"""

from pathlib import Path
from typing import Annotated

import typer
from harness import Data, chosen, launch, names_of
from paper_experiments import client_transactions, constrained_gan, lstm_gan, vae_wgan
from paper_experiments.steps import Run

import counterfoil as cf

PAPERS = {
    "lstm-gan": lstm_gan,
    "constrained-gan": constrained_gan,
    "vae-wgan": vae_wgan,
    "client-transactions": client_transactions,
}


def main(
    data: Data,
    papers: Annotated[list[str] | None, names_of(PAPERS, typer.Argument)] = None,
    work: Annotated[Path, typer.Option(help="Where finished steps are kept.")] = Run.work,
    seeds: Annotated[int, typer.Option(min=2, help="Runs of each experiment on a table.")] = Run.seeds,
    ratio: Annotated[float, typer.Option(help="Frauds over genuine rows after rebalancing ulb_cards.")] = Run.ratio,
    accounts: Annotated[int, typer.Option(help="Ledger accounts to learn from; as many are held out.")] = Run.accounts,
    gpt2_epochs: Annotated[int, typer.Option(help="Of fine-tuning for gpt2; 0 leaves it out.")] = Run.gpt2_epochs,
) -> None:
    """An experiment that fails is reported in its place, and the others go on."""
    picked, run, status = chosen(papers, PAPERS), Run(data, work, seeds, ratio, accounts, gpt2_epochs), 0
    if missing := {PAPERS[name].FILE for name in picked if not (data / PAPERS[name].FILE).is_file()}:
        raise cf.CounterfoilError(f"{data} lacks {', '.join(sorted(missing))}.")
    for name in picked:
        print(f"## {name}\n")
        for title, experiment in PAPERS[name].EXPERIMENTS.items():
            try:
                found = experiment(run)
            except cf.CounterfoilError as error:
                found, status = f"Failed: {error}", 1
            print(f"### {title}\n\n{found}\n", flush=True)
    raise typer.Exit(status)


if __name__ == "__main__":
    launch(main, about=__doc__)
