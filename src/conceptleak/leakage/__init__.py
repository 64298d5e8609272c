"""Whether scores leak, how much and where."""
