"""Checks of a launch's words against each other and against the repository, whatever the framework."""
