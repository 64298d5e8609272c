"""Decides which columns and matrices are the scores and the true concepts."""
