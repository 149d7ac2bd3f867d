"""The whole job on simulated scenes."""
