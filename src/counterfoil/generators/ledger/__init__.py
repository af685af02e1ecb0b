"""The default for ledgers: accounts simulated from event to event."""
