"""Regenerates the tables of settings from upstream's releases, whose source is parsed and never run."""
