"""Evaluates Python's statements and expressions on values that may be unknown. Nothing is run or imported."""
