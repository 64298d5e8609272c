"""Whether each score means its name."""
