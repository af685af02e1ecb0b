"""One module for each paper. Its `EXPERIMENTS` give Markdown, and `FILE` is the data that they read."""
