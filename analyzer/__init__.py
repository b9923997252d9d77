"""A static analyzer for ML training launch scripts and their logs.

The public surface is the command line and its JSON. Every module here is private.
"""

__version__ = "0.1.0"
