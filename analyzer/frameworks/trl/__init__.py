"""TRL's trainers, which are built on transformers.Trainer."""
