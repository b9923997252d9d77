"""Row counts of local data."""
