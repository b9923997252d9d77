"""Checks flags, recipe keys and overrides against a Schema."""
