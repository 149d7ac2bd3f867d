"""Faces across rooms."""
