"""Lark grammars, installed as `analyzer.grammars`."""
