"""The data sets of the papers, and worlds with known leakage."""
