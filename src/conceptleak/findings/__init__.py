"""Frozen, typed results, their one codec, and the versions of what is stored."""
