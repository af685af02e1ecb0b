"""The conditional tree model and its compiled evaluator."""
