"""Accuracy studies that are too long for the module of their suite."""
