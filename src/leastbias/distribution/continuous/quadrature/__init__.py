"""Adaptive composite Gauss quadrature on a product of intervals."""
