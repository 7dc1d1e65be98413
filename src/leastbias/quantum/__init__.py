"""Quantum states of maximum von Neumann entropy."""

from leastbias.quantum.api import density_matrix
from leastbias.quantum.result import State

__all__ = ["State", "density_matrix"]
