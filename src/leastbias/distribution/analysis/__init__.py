"""Analyses of a solved `Model`."""
