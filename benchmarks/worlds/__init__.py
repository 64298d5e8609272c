"""Worlds of known leakage that only the validation and the tests use."""
