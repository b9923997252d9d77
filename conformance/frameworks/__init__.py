"""Compares what `analyze` predicts with real runs of LLaMA-Factory, ms-swift, LightningCLI and TRL's other trainers."""
