"""Megatron-LM, and the model that ms-swift's `megatron` commands reuse."""
