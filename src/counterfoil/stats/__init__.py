"""Distances and intervals."""
