"""The result of an analysis, as plain data for reports, comparisons and edits."""
