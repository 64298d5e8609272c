"""Strata, folds, residuals, permutation tests and false discovery rates."""
