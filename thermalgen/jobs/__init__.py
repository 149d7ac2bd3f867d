"""Putting a model to work on files: images, video, maps and labelled datasets."""
