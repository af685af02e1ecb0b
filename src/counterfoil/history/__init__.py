"""Features from an account's past."""
