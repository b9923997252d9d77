"""The objects that stand for Python's own, and the state of an evaluation."""
