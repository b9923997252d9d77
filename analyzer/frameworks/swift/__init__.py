"""ms-swift: `swift sft|pt|rlhf`, which wraps Trainer, and `megatron sft|pt|rlhf`."""
