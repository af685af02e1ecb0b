"""People mark samples as authentic or not, and the next model learns from the marks."""
