"""The result of `spectrum`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from leastbias.plots.spectrum import PlotAxes
from leastbias.reconstruction.alpha_selection import validate_alpha
from leastbias.reconstruction.kernels import KERNELS, Kernel
from leastbias.reconstruction.problem import TINY
from leastbias.reconstruction.residual_checks import find_truncated_ends
from leastbias.reconstruction.result import Reconstruction
from leastbias.reconstruction.spectral_data import DataSet
from leastbias.report import Report, ReportTable
from leastbias.types import FloatArray, IndexArray

_MIN_PEAK_FRACTION = 0.01  # of the total weight
# A minimum above this fraction of a neighboring maximum makes a shoulder, not a second peak.
_MAX_VALLEY_HEIGHT = 0.95
# An imaginary part within this multiple of the real part's noise is taken to be noise.
_MAX_IMAGINARY_NOISE = 2.0
# Decay times outside these multiples of the first and last time are extrapolated. The default grid
# lies just within them.
_EARLY_TIME_FACTOR, _LATE_TIME_FACTOR = 0.9, 3.1
_MAX_EXTRAPOLATED_FRACTION = 0.05


class Peak(NamedTuple):
    """A local maximum of a spectrum.

    Attributes
    ----------
    position, height : float
    low, high : float
        The positions of the minima on its two sides, or of the ends of the grid.
    weight, standard_error : float
        The integral from `low` to `high`, and its error.
    """

    position: float
    height: float
    low: float
    high: float
    weight: float
    standard_error: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Spectrum(Reconstruction):
    """A `Reconstruction` whose `estimate` is a density on `grid`; for a decay, per ln T.

    Attributes
    ----------
    kernel : str
    points : ndarray
        The times or frequencies of the data.
    grid : ndarray
        The values of ω or T.
    """

    kernel: str
    points: FloatArray
    grid: FloatArray
    _data_set: DataSet

    def at(self, alpha: str | float) -> Self:
        """Return the spectrum for another α or rule, from the same regularization path.

        Parameters
        ----------
        alpha : float or {"auto", "historic", "classic", "bryan", "kink"}
        """
        return self.from_pipeline(
            self._pipeline,
            validate_alpha(alpha),
            kernel=self.kernel,
            points=self.points,
            grid=self.grid,
            _data_set=self._data_set,
        )

    @property
    def _definition(self) -> Kernel:
        return KERNELS[self.kernel]

    @property
    def constant(self) -> float:
        """The real constant in fermion-frequency data, or 0 where the data show none."""
        pipeline = self._solution.final_pipeline
        assert pipeline.whitening is not None
        correction = pipeline.whitening.fit_nuisance(pipeline.subtract_prediction(self.weights))
        return float(self._data_set.subtracted_constant + correction)

    @property
    def mean(self) -> float:
        """The mean of ω; for a decay, the logarithmic mean exp⟨ln T⟩."""
        if not self.weights.any():
            return np.nan
        mean = np.average(self._pipeline.axis.positions, weights=np.abs(self.weights))
        return float(np.exp(mean) if self._definition.is_decay else mean)

    @cached_property
    def peaks(self) -> tuple[Peak, ...]:
        """The maxima of the magnitude that hold at least a hundredth of the weight."""
        magnitudes, weights = np.abs(self.estimate), np.abs(self.weights)
        inner, last_index = magnitudes[1:-1], len(self.grid) - 1
        minima = 1 + np.flatnonzero((inner < magnitudes[:-2]) & (inner <= magnitudes[2:]))
        minima = _remove_shallow_minima(magnitudes, minima)
        peaks = []
        for start, end in zip([0, *minima], [*minima, last_index], strict=True):
            if weights[start : end + 1].sum() < _MIN_PEAK_FRACTION * weights.sum():
                continue
            index = start + magnitudes[start : end + 1].argmax()
            position, low, high = self.grid[[index, start, end]].tolist()
            # The outermost peaks include the whole of the end cells.
            window = self.window(low if start else -np.inf, high if end < last_index else np.inf)
            peaks.append(Peak(position, float(self.estimate[index]), low, high, *window))
        return tuple(peaks)

    def _convert_to_axis(self, positions: FloatArray) -> FloatArray:
        return np.log(np.maximum(positions, TINY)) if self._definition.is_decay else positions

    def _list_notes(self) -> list[str]:
        # Other rules can select an α so small that there are spikes at the ends of any grid.
        weights = self.weights
        if self.rule not in ("auto", "kink"):
            weights = self._pipeline.select_alpha("auto").fit.weights.values
        notes = [*super()._list_notes(), *self._list_data_notes(), *self._list_grid_notes(weights)]
        if self._definition.is_decay:
            notes += self._list_extrapolation_notes(weights)
        return notes

    def _list_data_notes(self) -> list[str]:
        notes = []
        if constant := self.constant:
            notes.append(
                f"The values contain a real constant of {constant:.6g}, which was fitted and is "
                "not part of the spectrum."
            )
        if (imaginary_part := self._data_set.imaginary_part) is not None:
            residuals = self._data_set.whitening.apply(imaginary_part) / self._pipeline.noise_unit
            ratio = np.sqrt(np.mean(residuals**2)) / self.noise_scale
            if ratio > _MAX_IMAGINARY_NOISE:
                notes.append(
                    f"Only the real part of the values was fitted, but their imaginary part is "
                    f"{ratio:,.1f} times the noise. Correct the phase, or fit the imaginary part "
                    "separately as a signed spectrum."
                )
        return notes

    def _list_grid_notes(self, weights: FloatArray) -> list[str]:
        kernel, notes = self._definition, []
        cause = "The grid's range is probably too narrow"
        if kernel.is_decay:
            cause += ", or the decay has an offset or a faulty start"
        for end in find_truncated_ends(weights / self._pipeline.axis.widths, self._pipeline.noise):
            if kernel.is_bosonic and self.grid[end] == 0:  # the center of an even spectrum
                continue
            notes.append(
                f"Weight accumulates at the {'upper' if end else 'lower'} end of the grid, "
                f"{kernel.grid_label} = {self.grid[end]:.3g}. {cause}."
            )
        return notes

    def _list_extrapolation_notes(self, weights: FloatArray) -> list[str]:
        fractions = np.abs(weights) / (np.abs(weights).sum() or 1.0)
        early = fractions[self.grid < _EARLY_TIME_FACTOR * self.points.min()].sum()
        late = fractions[self.grid > _LATE_TIME_FACTOR * self.points.max()].sum()
        # A small offset is enough to make a false peak at long times, and to move the mean.
        if early + late <= _MAX_EXTRAPOLATED_FRACTION and late <= _MIN_PEAK_FRACTION:
            return []
        return [
            f"{early + late:.0%} of the weight lies before the first time or long after the last, "
            "and is extrapolated. An offset in the data looks like a long T."
        ]

    @property
    def axes(self) -> PlotAxes:
        """The coordinates and labels against which the estimate and the residuals are plotted."""
        kernel = self._definition
        return PlotAxes(
            grid=self.grid,
            grid_label=kernel.grid_label,
            density_label=kernel.density_label,
            points=self.points,
            point_label=kernel.point_label,
            is_logarithmic=kernel.is_decay,
        )

    def as_dict(self) -> dict[str, Any]:
        """Return the result as ``--json`` prints it. Complex errors have their real parts first."""
        peaks = [
            {
                "position": peak.position,
                "height": peak.height,
                "low": peak.low,
                "high": peak.high,
                "weight": peak.weight,
                "standard_error": peak.standard_error,
            }
            for peak in self.peaks
        ]
        return {
            "kernel": self.kernel,
            "mean": self.mean,
            "constant": self.constant,
            "grid": self.grid,
            **super().as_dict(),
            "peaks": peaks,
        }

    def build_report(self) -> Report:
        kernel = self._definition
        title = (
            f"Spectrum on {len(self.grid):,} points from {kernel.grid_label} = {self.grid[0]:.3g} "
            f"to {self.grid[-1]:.3g}, from {len(self._pipeline.data):,} data ({self.kernel})"
        )
        summary_rows = [("logarithmic mean" if kernel.is_decay else "mean", f"{self.mean:.3g}")]
        if constant := self.constant:
            summary_rows.append(("constant", f"{constant:.6g}"))
        peak_rows = [
            [f"{value:.3g}" for value in (peak.position, peak.height, peak.low, peak.high)]
            + [f"{peak.weight:.3g} ± {peak.standard_error:.2g}"]
            for peak in self.peaks
        ]
        peak_table = ReportTable(("peak at", "height", "from", "to", "weight"), peak_rows, "rrrrr")
        return [title, self._build_summary(summary_rows), peak_table, *self.notes]


def _remove_shallow_minima(values: FloatArray, minima: IndexArray) -> IndexArray:
    """Remove the shallowest first, so that a ripple in a deep valley leaves one of its minima."""
    while len(minima):
        heights = np.maximum.reduceat(values, [0, *minima])
        relative_heights = values[minima] / np.maximum(np.minimum(heights[:-1], heights[1:]), TINY)
        if relative_heights.max() < _MAX_VALLEY_HEIGHT:
            break
        minima = np.delete(minima, relative_heights.argmax())
    return minima
