"""transformers.Trainer, and the model that the frameworks built on it reuse."""
