"""Changes to the user's files: where a value is written, the edited texts, and the patch."""
