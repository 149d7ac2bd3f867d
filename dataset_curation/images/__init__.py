"""Readers for RGB and thermal image files."""
