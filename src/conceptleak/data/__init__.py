"""What every layer shares: the concept schema, checked arrays, scales and errors."""
