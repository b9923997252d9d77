"""Compares the plans of hand-written loops with real runs of them."""
