"""A pasted text, such as a bug report, split into its script, recipe and log."""
