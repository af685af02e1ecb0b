"""Differential privacy: noise, accounting, DP-SGD and the ledger of what was spent."""
