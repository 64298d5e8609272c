"""From raw data to a trained concept bottleneck model, and on to its predictions."""
