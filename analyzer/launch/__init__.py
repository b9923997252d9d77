"""Launchers and schedulers: how many processes, which program, which arguments."""
