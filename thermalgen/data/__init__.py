"""Turning curated pairs into the tensors of a training step."""
