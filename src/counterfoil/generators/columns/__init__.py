"""Models of one column given others, shared by the default generators."""
