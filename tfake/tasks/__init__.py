"""What the training loop can train for faces."""
