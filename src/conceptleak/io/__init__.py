"""Readers for files of concept predictions, and safe writes."""
