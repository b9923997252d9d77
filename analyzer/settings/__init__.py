"""Flags, Hydra overrides, YAML, JSON and literal Python arguments, as settings that know their lines."""
