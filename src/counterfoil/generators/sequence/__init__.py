"""Ledger methods that write an account's transactions as a sequence of tokens, and what they are built from."""
