"""What the user's own head does with the scores."""
