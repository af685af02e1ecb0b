"""Scores of a twin, as plain data."""
