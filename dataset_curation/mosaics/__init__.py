"""Cutting pairs of large maps into tiles."""
