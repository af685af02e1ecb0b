"""Write what users store, from simulated data: `python -m tests.stored.make tests/stored/format-N`.

A file that is there already is left alone, since its age is the point. Run this when a format, a method or a detector
is added.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import polars as pl

import counterfoil as cf
from counterfoil.fraud.classifiers import DETECTORS
from counterfoil.generators.methods import METHODS

from ..generators.planted import save_tiny_language_model

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
scratch = tempfile.TemporaryDirectory()
category, amount = pl.col("category"), pl.col("amount")

ledger = cf.simulate(num_accounts=40, end="2024-02-29", seed=0)
wide = cf.simulate(num_accounts=600, end="2024-03-31", seed=0).drop("reference", "channel")
rows = wide.select("category", "amount", "is_fraud")
table = rows.filter(category.is_in(["groceries", "salary", "rent"])).sample(4_000, seed=0)  # narrow, so files are small


def missing(name):
    return None if (folder / name).exists() else folder / name


def methods():
    for name, method in METHODS.items():
        if path := missing(f"{name}.cfm"):
            options = {"epochs": 3} if method.is_neural else {}
            if method.extra == "llm":
                options["pretrained"] = save_tiny_language_model(Path(scratch.name, "tiny"))
            data = table if method.shape == "table" else ledger.drop("transaction_id", "reference")
            model = cf.fit(data, method=name, seed=0, **options)
            for weights in model.content.twin.model.weights.values() if method.extra == "neural" else ():
                weights.view("uint32")[...] &= 0xFFFF0000  # with three digits each, they pack into half the room
            model.save(path)
    if path := missing("copula-on-ledger.cfm"):
        cf.fit(ledger, method="copula", seed=0).save(path)


def with_accounts():
    """From files in a German layout, which the model keeps."""
    if path := missing("with-accounts.cfm"):
        bank, clients = Path(scratch.name, "bank.csv"), Path(scratch.name, "clients.csv")
        ledger.write_csv(
            bank, separator=";", decimal_comma=True, float_precision=2, datetime_format="%d.%m.%Y %H:%M:%S"
        )
        accounts = ledger.select("account_id").unique(maintain_order=True)
        accounts.with_columns(age=20 + pl.int_range(pl.len()), tier=pl.lit("basic")).write_csv(clients, separator=";")
        cf.fit(bank, accounts_table=clients, seed=0).save(path)


def reviewed():
    """Its reviewer rejected the dear groceries."""
    if path := missing("reviewed.cfm"):
        marks = Path(scratch.name, "reviewed.review")
        review = cf.Review(cf.fit(table, seed=0), marks, num_samples=200, seed=0)
        for sample in review.samples:
            if sample.rows.select((category == "groceries") & (amount < -60)).item():
                review.reject(sample.id, field="amount")
            else:
                review.accept(sample.id)
        cf.fit(table, review=marks, seed=0).save(path)
    if path := missing("copula.review"):
        review = cf.Review(folder / "copula.cfm", path, num_samples=10, seed=0)
        review.accept(review.samples[0].id)
        review.reject(review.samples[1].id, field="amount")


def private():
    if path := missing("private-table.cfm"):
        cf.PrivacyLedger.with_budget(folder / "bank.ledger", 20)
        cf.fit(table, epsilon=5, privacy_ledger=folder / "bank.ledger").save(path)
    if path := missing("private-ledger.cfm"):
        cf.fit(wide, epsilon=10).save(path)


def schemas():
    if path := missing("schema.json"):
        cf.inspect(ledger, ignore=["transaction_id"], keep=["category"]).to_json(path)
    if path := missing("public-schema.json"):
        cf.draft_public_schema(ledger, path)


def detectors():
    """Beside each are some rows with the scores that it gave them."""
    few = pl.concat([rows.filter(is_fraud=1).head(60), rows.filter(is_fraud=0).sample(540, seed=0)])
    DETECTORS["ensemble-best"] = replace(DETECTORS["ensemble-best"], keep=99)  # so that every classifier is stored
    banks = {"label": "is_fraud", "banks": 3, "epsilon": 5, "quick": True}
    makers = {
        "detector": lambda: cf.FraudDetector(label="is_fraud").fit(rows),
        "federated": lambda: cf.simulate_federation(rows, **banks).detector,
        "federated-trees": lambda: cf.simulate_federation(rows, model="trees", rounds=4, **banks).detector,
        "combined": lambda: cf.combine_federated(folder / "federated.cfm", few),
        "logistic": lambda: cf.FraudDetector("logistic", label="is_fraud", impute="median", flag_outliers=True).fit(
            few
        ),
        "ensemble": lambda: cf.FraudDetector("ensemble", label="is_fraud", encoder="integer").fit(few),
        "ensemble-best": lambda: cf.FraudDetector("ensemble-best", label="is_fraud").fit(few),
        "with-history": lambda: cf.FraudDetector(label="is_fraud", review_cost=5).fit(wide),
    }
    for name, make in makers.items():
        if path := missing(f"{name}.cfm"):
            make().save(path)
            probe = wide.head(60) if name == "with-history" else few.gather_every(30).drop("is_fraud")
            scores = cf.load(path).predict_proba(probe, history=probe if name == "with-history" else None)[:, 1]
            probe.with_columns(**{name: scores}).write_csv(folder / f"{name}.csv")


with scratch:
    for write in (methods, with_accounts, reviewed, private, schemas, detectors):
        write()
