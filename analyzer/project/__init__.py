"""The files given, their pairing and the project's settings, to a whole analysis."""
