"""Seeded input generators, and the errors of results on them."""
