"""What every method shares, in and out: rarity, identifiers, text and rules."""
