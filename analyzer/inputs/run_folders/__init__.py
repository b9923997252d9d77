"""The folders and structured files that runs leave behind, read into records."""
