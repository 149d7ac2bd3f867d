"""Turning a labelled RGB dataset into a thermal one."""
