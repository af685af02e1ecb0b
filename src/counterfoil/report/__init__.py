"""HTML and terminal views of scores."""
