"""Mistakes in the shell that change or stop a launch."""
