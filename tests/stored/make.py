"""Write what users store into the folder given, from simulated data. Run it once for each new format version."""

import sys
from pathlib import Path

import counterfoil as cf

folder = Path(sys.argv[1])
folder.mkdir()
ledger = cf.simulate(num_accounts=40, end="2024-02-29", seed=0).drop("reference")
wide = cf.simulate(num_accounts=600, end="2024-03-31", seed=0).drop("reference", "channel")
table = wide.select("category", "amount", "is_fraud").sample(4_000, seed=0)

for method in ("chain", "copula", "ctgan", "vae", "lstm-gan"):
    epochs = 3 if method not in ("chain", "copula") else None
    cf.fit(table, method=method, epochs=epochs, seed=0).save(folder / f"{method}.cfm")
for method in ("ledger", "statistical"):
    cf.fit(ledger, method=method, seed=0).save(folder / f"{method}.cfm")

cf.PrivacyLedger.with_budget(folder / "bank.ledger", 20)
cf.fit(table, epsilon=5, privacy_ledger=folder / "bank.ledger").save(folder / "private-table.cfm")
cf.fit(wide, epsilon=10).save(folder / "private-ledger.cfm")

rows = wide.select("category", "amount", "is_fraud")
cf.FraudDetector(label="is_fraud").fit(rows).save(folder / "detector.cfm")
cf.simulate_federation(rows, label="is_fraud", banks=3, epsilon=5, quick=True).detector.save(folder / "federated.cfm")

review = cf.Review(folder / "copula.cfm", folder / "copula.review", num_samples=10, seed=0)
review.accept(review.samples[0].id)
review.reject(review.samples[1].id, field="amount")

probe = table.head(20).drop("is_fraud")
scores = {name: cf.load(folder / f"{name}.cfm").predict_proba(probe)[:, 1] for name in ("detector", "federated")}
probe.with_columns(**scores).write_csv(folder / "scores.csv")
