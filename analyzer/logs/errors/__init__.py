"""A log's errors and tracebacks."""
