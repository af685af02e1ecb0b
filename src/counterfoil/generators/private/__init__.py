"""Twins under differential privacy. Nothing here learns from the data except through `budget.Budget`."""
