"""Earlier names."""

from analyzer.python.program import Call, FromFlag, OwnClass, OwnFlag, Program

__all__ = ["Call", "EntryScript", "FromFlag", "OwnClass", "OwnFlag"]
EntryScript = Program
