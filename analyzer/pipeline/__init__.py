"""The whole analysis, from inputs to a result."""
