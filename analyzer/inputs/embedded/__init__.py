"""Launches that stand inside other files: documents, notebooks, job files and Makefiles."""
