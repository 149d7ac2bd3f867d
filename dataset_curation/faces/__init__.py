"""Curating single images, such as faces with their masks and points."""
