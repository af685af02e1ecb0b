"""Methods that fit distributions directly."""
