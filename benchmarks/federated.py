"""Measure federated training on public data, and its accountant and private step beside Opacus's.

docs/federated.md lists the files that DATA holds. The first two parts need `opacus`. Privacy noise has no seed, so
the other figures differ a little from run to run.
"""

import warnings
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer
from harness import Data, chosen, launch, names_of, show, show_header
from sklearn.metrics import average_precision_score, log_loss
from threadpoolctl import threadpool_limits
from timing import stopwatch

import counterfoil as cf
from counterfoil.api.detectors import wrap_detector
from counterfoil.api.federation import open_bank
from counterfoil.federated.agreement import form_of
from counterfoil.federated.coordinator import Coordinator
from counterfoil.federated.job import Job
from counterfoil.privacy import dpsgd
from counterfoil.privacy.accounting import Gaussian, epsilon_of

VARIANTS = {
    "fixed clipping": {},
    "adaptive clipping": {"clipping": "adaptive"},
    "adaptive clipping and importance": {"clipping": "adaptive", "importance": True},
    "trees": {"model": "trees"},
}


def federate(frames, schema, **terms):
    banks = {str(n): open_bank(own, schema, cf.PrivacyLedger.with_budget(None, 10)) for n, own in enumerate(frames)}
    coordinator = Coordinator(Job.of(**terms), schema, list(banks))
    result = coordinator.run(lambda request: {name: bank.step(request) for name, bank in banks.items()})
    return wrap_detector(result.detector, form_of(schema))


def split(frame, shares, seed):
    """Random parts of these sizes, and last the rest."""
    ends = (np.cumsum([0, *shares, 1 - sum(shares)]) * len(frame)).round().astype(int)
    order = np.random.default_rng(seed).permutation(len(frame))
    return [frame[np.sort(order[start:end])] for start, end in pairwise(ends)]


def accountant(data, splits):
    from opacus.accountants import PRVAccountant

    show_header("Releases", "Delta", "Ours", "Opacus PRV", "Difference")
    job = Job.of()
    cases = {
        "multiplier 1, rate 0.01, 1,000 steps": ([Gaussian(1, 0.01, 1000)], 1e-5),
        "multiplier 1, rate 0.05, 120 steps": ([Gaussian(1, 0.05, 120)], 1e-5),
        "the whole default job": ([job.release(stage) for stage in dict.fromkeys(job.stages[1:])], job.delta),
    }
    for name, (releases, delta) in cases.items():
        theirs = PRVAccountant()
        theirs.history = [tuple(release) for release in releases]
        ours, other = epsilon_of(releases, delta), float(theirs.get_epsilon(delta))
        show(name, f"{delta:g}", ours, other, f"{ours / other - 1:+.1%}")


def cpu_ms(steps, repeats=15, times=10):
    """The median CPU time of each step. They take turns, so that a busy machine slows all alike."""
    found = {name: [] for name in steps}
    for _ in range(repeats):
        for name, step in steps.items():
            step()
            spent = stopwatch()
            for _ in range(times):
                step()
            found[name].append(spent().cpu_seconds * 1000 / times)
    return {name: float(np.median(own)) for name, own in found.items()}


def opacus_step(widths, inputs, fraud, mode):
    import torch
    from opacus import PrivacyEngine

    torch.set_num_threads(1)
    layers = [part for size in pairwise(widths) for part in (torch.nn.Linear(*size), torch.nn.ReLU())]
    model, loss = torch.nn.Sequential(*layers[:-1]), torch.nn.BCEWithLogitsLoss()
    x, y = torch.from_numpy(inputs), torch.from_numpy(fraud).float()
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), len(x))
    model, optimizer, *others = PrivacyEngine().make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), 0.01),
        criterion=loss,
        data_loader=loader,
        noise_multiplier=1.0,
        max_grad_norm=1.0,
        grad_sample_mode=mode,
    )
    loss = others[0] if mode == "ghost" else loss

    def step():
        optimizer.zero_grad()
        loss(model(x)[:, 0], y).backward()  # with (rows, 1) losses, ghost mode would broadcast to (rows, rows)
        optimizer.step()

    return step


def our_step(widths, inputs, fraud):
    size = sum((before + 1) * after for before, after in pairwise(widths))
    weights, clipping = np.random.default_rng(0).normal(0, 0.1, size).astype("f"), dpsgd.Clipping(np.ones(1))

    def step():
        gradient = dpsgd.private_gradient(dpsgd.layers_of(weights, widths), [(inputs, fraud, None)], clipping, 1.0)[0]
        weights[:] -= 0.01 / len(inputs) * gradient

    return step


def step(data, splits):
    show_header("Layers", "Batch", "Ours, ms", "Opacus ghost", "Opacus hooks", "Opacus ew", "Ratio to the fastest")
    for widths, rows in (([29, 1], 10_000), ([100, 16, 1], 4096), ([64, 128, 64, 1], 1024)):
        rng = np.random.default_rng(0)
        batch = rng.normal(size=(rows, widths[0])).astype("f"), rng.random(rows) < 0.1
        with threadpool_limits(1):
            ms = cpu_ms({"ours": our_step(widths, *batch), "ghost": opacus_step(widths, *batch, "ghost")})
            ms |= cpu_ms({mode: opacus_step(widths, *batch, mode) for mode in ("hooks", "ew")}, 5, 3)
        show("-".join(map(str, widths)), rows, *ms.values(), f"{min(list(ms.values())[1:]) / ms['ours']:.1f}x")


def ulb(data, splits):
    frame, names = cf.read(data / "fraud/ulb_cards.parquet"), ("federated", "alone", "combined", "pooled")
    show_header("ulb_cards, 4 banks, epsilon 1", *names)
    runs = []
    for seed in range(3):
        found = cf.simulate_federation(frame, label="Class", quick=True, seed=seed).to_dict()
        runs.append([found[name]["average_precision"] for name in names])
        show(f"seed {seed}", *runs[-1])
    show("mean", *np.mean(runs, axis=0).tolist())
    schema, more = cf.draft_public_schema(frame, label="Class"), []
    for seed in range(3, 3 + splits):
        *banks, test = split(frame, [0.175] * 4, seed)
        more.append(average_precision_score(test["Class"], federate(banks, schema).predict_proba(test)[:, 1]))
    show(f"{splits} more splits: mean, deviation", float(np.mean(more)), float(np.std(more)))


def read_nsl(path):
    frame = pl.read_csv(path, has_header=False, infer_schema_length=None)
    kind = frame.to_series(41)
    return frame[:, :41].with_columns(attack=(kind != "normal").cast(pl.Int64)), kind


def nsl(data, splits):
    frame, unseen = (read_nsl(data / f"fraud/nsl_kdd_{part}.csv.gz")[0] for part in ("train", "test"))
    schema = cf.draft_public_schema(frame, label="attack", keep=frame.columns)
    show_header("NSL-KDD, 4 banks, epsilon 4, mean of 3", "Accuracy", "Log loss", "Accuracy on the test file")
    for name, terms in VARIANTS.items():
        runs = []
        for seed in range(3):
            *banks, test = split(frame, [0.2] * 4, seed)
            model = federate(banks, schema, epsilon=4, seed=seed, **terms)
            scores, fraud = model.predict_proba(test)[:, 1], test["attack"].to_numpy()
            runs.append(
                [((scores > 0.5) == fraud).mean(), log_loss(fraud, scores), model.score(unseen, unseen["attack"])]
            )
        show(name, *np.mean(runs, axis=0).tolist())


def gains(data, splits):
    def compare(case, model, own, test):
        found = cf.compare_federated(model, own, test).to_dict()
        figures = (found.get(name, {}).get("average_precision", "") for name in ("alone", "federated", "combined"))
        show(case, f"{len(own):,}", *figures, found["verdict"])

    show_header("Epsilon 1", "The bank's rows", "Alone", "Federated", "Combined", "Finding")
    tables = {"fraud/ulb_cards.parquet": "Class", "tables/card_default.csv.gz": "has_default"}
    tables |= {"tables/adult.csv.gz": "income", "fraud/insurance_claims.csv.gz": "FraudFound_P"}
    for name, label in tables.items():
        frame = cf.read(data / name)
        *banks, test = split(frame, [0.02, 0.12, 0.26, 0.3], 0)
        model = federate(banks, cf.draft_public_schema(frame, label=label))
        for own in (banks[0], banks[-1]):
            compare(Path(name).name.partition(".")[0], model, own, test)

    # Each bank has met only some kinds of attack, and is tested on all of them.
    frame, kind = read_nsl(data / "fraud/nsl_kdd_train.csv.gz")
    kinds = kind.filter(kind != "normal").value_counts(sort=True).to_series()
    place = kind.replace_strict(kinds, np.arange(len(kinds)) % 4, default=pl.Series(np.arange(len(kind)) % 4))
    train, test = split(frame.with_columns(bank=place), [0.7], 0)
    banks = [train.filter(bank=bank).drop("bank") for bank in range(4)]
    model = federate(banks, cf.draft_public_schema(frame, label="attack", keep=frame.columns))
    for own in (banks[0], banks[-1]):
        compare("NSL-KDD, unlike banks", model, own, test.drop("bank"))

    frame = cf.read(data / "fraud/handbook_simulated.parquet").head(400_000)
    found = cf.simulate_federation(frame, label="TX_FRAUD", quick=True).to_dict()
    figures = (found[name]["average_precision"] for name in ("alone", "federated", "combined"))
    show("handbook, by account", f"{found['rows'] // 4:,}", *figures, found["verdict"])


PARTS = {part.__name__: part for part in (accountant, step, ulb, nsl, gains)}


def main(
    data: Data,
    parts: Annotated[list[str] | None, names_of(PARTS, typer.Argument)] = None,
    splits: Annotated[int, typer.Option(min=1, help="Of ulb_cards, beyond the first three.")] = 10,
):
    warnings.simplefilter("ignore")
    for part in chosen(parts, PARTS):
        PARTS[part](data, splits)
        print()


if __name__ == "__main__":
    launch(main, about=__doc__)
