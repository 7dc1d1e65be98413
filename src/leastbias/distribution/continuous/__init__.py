"""Supports with continuous or unbounded variables, integrated by adaptive quadrature."""
