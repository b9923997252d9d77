"""Checks of a run's settings and config files against the project around it, whatever the framework."""
