"""A run's prediction to its findings and its verdict."""
