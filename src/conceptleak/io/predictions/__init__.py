"""Finds the role of each field in files of predictions, and assembles `ConceptData`."""
