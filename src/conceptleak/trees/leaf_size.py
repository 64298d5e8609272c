"""How many rows a leaf must hold, where the user does not say. No test's validity rests on it."""

from __future__ import annotations


def default_leaf_size(n_rows: int, n_classes: int) -> int:
    """For a tree that predicts: a fortieth of the rows, and at most the tree paper's 150.

    With many classes it is a quarter of a class's rows, so that two classes can be told apart.
    """
    return max(1, min(n_rows // max(40, 4 * n_classes), 150))


def coarse_leaf_size(n_rows: int, n_classes: int) -> int:
    """For paths to read and to test: a twentieth of the rows or one class's, and at least 30."""
    return max(30, n_rows // max(20, n_classes))
