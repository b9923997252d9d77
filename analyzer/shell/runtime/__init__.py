"""The state of the shell that is being evaluated."""
