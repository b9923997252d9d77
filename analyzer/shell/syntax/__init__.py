"""Bash text to statements and words."""
