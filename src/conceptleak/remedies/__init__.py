"""What to do about a leak without training: refinement and the random-concept control."""
