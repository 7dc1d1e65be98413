"""Multiscale maximum entropy for sources on a dark or smooth background."""
