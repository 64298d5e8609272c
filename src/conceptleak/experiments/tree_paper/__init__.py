"""The experiments of "Controlling Information Leakage in Concept Bottleneck Models with Trees"."""
