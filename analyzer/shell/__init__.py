"""Bash text to the commands that it would run. The entry point is `script.evaluate`."""
