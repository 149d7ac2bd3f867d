"""The work behind the commands that run a model over files or shards."""
