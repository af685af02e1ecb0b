"""Neural methods, and the training loop that they share. They need PyTorch."""
