"""The whole chain on simulated faces."""
