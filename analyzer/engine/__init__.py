"""Calls a framework for each era and each search, and settles on the leading era."""
