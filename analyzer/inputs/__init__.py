"""The paths given, sorted into scripts, recipes and logs."""
