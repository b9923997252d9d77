"""The parts of the text report: its headline, findings, tables and pictures."""
