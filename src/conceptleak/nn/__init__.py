"""PyTorch encoders, heads and training."""
