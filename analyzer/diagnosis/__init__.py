"""A studied run to findings."""
