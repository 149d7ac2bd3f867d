"""Turning curated faces into the tensors of a training step."""
