"""Optimality, rank, infeasibility and boundary analysis, written against the protocols."""
