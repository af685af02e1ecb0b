"""From a fitted twin and a request to batches of rows, on this machine or on a cluster."""
