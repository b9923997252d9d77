"""A log, streamed, to the few lines that matter."""
