"""HTML and terminal views of a simulated federation, of one bank's comparison, and of a privacy ledger."""

from rich import box
from rich.console import Console
from rich.table import Table

from counterfoil.report.fraud import Results, View, span

MODELS = {"alone": "Alone", "federated": "Federated", "combined": "Combined", "pooled": "Pooled"}


def _table(*headings: str) -> Table:
    return Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)


def _print_simulation(it: Results, console: Console) -> None:
    table = _table("Bank", "Frauds", *MODELS.values(), "Finding")
    banks: list[Results] = [*it["banks"], it | {"name": "all"}]
    for bank in banks:
        own = (f"{bank[name]['average_precision']:.3f}" if name in bank else "" for name in MODELS)
        table.add_row(bank["name"], f"{bank['frauds']:,}", *own, bank["verdict"])
    console.print(f"Epsilon {it['epsilon']:g}, delta {it['delta']:g}, for each {it['unit']}. Average precision:")
    console.print(table)
    console.print("Only the federated model is private. Combined is a vote of it and the bank's own.")


def _print_comparison(it: Results, console: Console) -> None:
    table = _table("Model", "Average precision", "Gain on alone (95%)")
    for name in filter(it.__contains__, MODELS):
        gain = span(it[name]["gain"], "+") if "gain" in it[name] else ""
        table.add_row(MODELS[name], f"{it[name]['average_precision']:.3f}", gain)
    console.print(f"Tested on {it['test_rows']:,} rows with {it['test_frauds']:,} frauds.")
    console.print(table)
    console.print(
        f"Finding: {it['verdict']}." + " The bank has too few frauds to train alone." * (not it["trains_alone"])
    )


def _print_ledger(it: Results, console: Console) -> None:
    for name in ("epsilon", "delta"):
        budget, spent, left = (f"{it[part][name]:.6g}" for part in ("budget", "spent", "left"))
        console.print(f"{name.capitalize()}: {spent} spent of {budget}, and {left} left.")
    if it["jobs"]:
        table = _table("Date", "Purpose", "Epsilon", "Delta", "Rounds", "Job")
        for job in it["jobs"]:
            costs = f"{job['epsilon']:g}", f"{job['delta']:g}", str(job["releases"] or "")
            table.add_row(job["date"][:16].replace("T", " "), job["purpose"], *costs, job["job"][:8])
        console.print(f"It protects each {it['unit']}. Dates are UTC.")
        console.print(table)


SIMULATION = View("What does my bank gain?", "federation.html", _print_simulation)
COMPARISON = View("The federated model at this bank", "federation_comparison.html", _print_comparison)
LEDGER = View("Privacy ledger", "", _print_ledger)
