"""Rebalancing, detectors and their validation."""
