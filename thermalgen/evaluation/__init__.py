"""Scoring predicted thermal images against real ones."""
