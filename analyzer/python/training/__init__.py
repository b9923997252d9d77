"""A project's own training loop: `models/` record what it does, and `reading` turns that into a `Training`."""
