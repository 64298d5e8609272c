"""The mixed tree: hard rules, and the leaky splits that its owner admits."""
