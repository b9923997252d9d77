"""A DeepSpeed config's batch sizes."""
