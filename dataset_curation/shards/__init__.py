"""The stored form of a curated dataset: tar shards, their indexes and the manifest."""
