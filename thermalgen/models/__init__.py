"""Networks and their files. They know nothing of the training loop."""
