"""One fraud detector trained across banks, under differential privacy."""
