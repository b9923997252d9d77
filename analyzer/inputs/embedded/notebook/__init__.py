"""Jupyter notebooks: their code cells are the launch, and their saved outputs are its log."""
