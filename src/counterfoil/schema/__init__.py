"""Column types and roles; a ledger's canonical form and the way back to the user's layout."""
