"""Evaluates statements, builtins and calls."""
