"""What a leak goes with, and whether it hurts."""
