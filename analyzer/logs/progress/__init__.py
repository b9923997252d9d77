"""A log's progress bars."""
