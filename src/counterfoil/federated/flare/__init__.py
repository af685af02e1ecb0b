"""Deployment on NVIDIA FLARE. FLARE carries bytes between `train` and each `join`, and never holds a bank's data."""
