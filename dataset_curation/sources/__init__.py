"""Listers that turn a raw folder layout into pairs of files."""
