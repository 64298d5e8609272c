"""The one reader of cells, truth, labels and ids in a user's table."""
