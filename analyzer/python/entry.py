"""Earlier names."""

from analyzer.python.program import Call, OwnClass, OwnFlag, Program

__all__ = ["Call", "EntryScript", "OwnClass", "OwnFlag"]
EntryScript = Program
