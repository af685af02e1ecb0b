"""A bank written by rule."""
