"""Compares what `analyze` predicts with real Trainer and TRL runs. See docs/conformance.md."""
