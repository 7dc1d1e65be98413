"""The result of `density_matrix`."""

import math
from dataclasses import dataclass
from typing import Any

from scipy.special import xlogy

from leastbias.quantum.observables import Matrix
from leastbias.report import Report, Reportable, ReportTable, format_list
from leastbias.solution import convert_entropy, tabulate_multipliers
from leastbias.types import FloatArray

_MAX_REPORTED_EIGENVALUES = 8


@dataclass(frozen=True, eq=False, repr=False)
class State(Reportable):
    """The quantum state ρ = exp(ln ρ₀ − Σ λ·A) / Z.

    Attributes
    ----------
    matrix : ndarray of shape (dimension, dimension)
        ρ. It is real if the observables and the prior are.
    eigenvalues : ndarray of shape (dimension,)
        In descending order.
    multipliers : ndarray of shape (observables,)
        Of minimum norm; infinite for targets on the boundary of the attainable set.
    expectations : ndarray of shape (observables,)
        Tr(ρ·A).
    residual : float
        The largest residual, in standard deviations of the completely mixed state.
    divergence : float
        Tr ρ (ln ρ − ln ρ₀), in nats.
    notes : tuple of str
        Statements that qualify the result.
    """

    matrix: Matrix
    eigenvalues: FloatArray
    multipliers: FloatArray
    expectations: FloatArray
    residual: float
    divergence: float
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for array in (self.matrix, self.eigenvalues, self.multipliers, self.expectations):
            array.flags.writeable = False

    def entropy(self, base: float | None = None) -> float:
        """Return −Tr ρ log ρ, in nats unless a `base` is given."""
        return convert_entropy(float(0.0 - xlogy(self.eigenvalues, self.eigenvalues).sum()), base)

    @property
    def purity(self) -> float:
        """Tr ρ², which is 1 for a pure state."""
        return float(self.eigenvalues @ self.eigenvalues)

    def build_report(self) -> Report:
        dimension = len(self.matrix)
        eigenvalues = [f"{value:.4g}" for value in self.eigenvalues]
        parts: list[str | ReportTable] = [
            f"A state of dimension {dimension}. Entropy: {self.entropy(2):.4f} bits, of at most "
            f"{math.log2(dimension):.4f}. Purity: {self.purity:.4f}.\n"
            f"Eigenvalues: {format_list(eigenvalues, _MAX_REPORTED_EIGENVALUES)}."
        ]
        parts += tabulate_multipliers("observable", self.expectations, self.multipliers)
        return [*parts, *self.notes]

    def as_dict(self) -> dict[str, Any]:
        """Return the result for JSON, with `matrix` as its real and imaginary parts."""
        return {
            "matrix_real": self.matrix.real,
            "matrix_imaginary": self.matrix.imag,
            "eigenvalues": self.eigenvalues,
            "multipliers": self.multipliers,
            "expectations": self.expectations,
            "residual": self.residual,
            "entropy": self.entropy(),
            "divergence": self.divergence,
            "purity": self.purity,
            "notes": list(self.notes),
        }
