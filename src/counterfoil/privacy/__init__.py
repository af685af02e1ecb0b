"""Differential privacy: noise, accounting, the ledger of what was spent, and audits."""
