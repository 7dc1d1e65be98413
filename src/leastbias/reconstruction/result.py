"""The result of `reconstruct`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from leastbias.errors import InputError, NotConverged
from leastbias.notes import emit_notes
from leastbias.plots.spectrum import PlotAxes, plot_reconstruction
from leastbias.reconstruction.alpha_selection import ALPHA_RULES, AlphaRule, validate_alpha
from leastbias.reconstruction.arguments import as_finite_array
from leastbias.reconstruction.default_model import BaseReconstruction
from leastbias.reconstruction.error_bars import compute_standard_errors
from leastbias.reconstruction.kernels import NumericArray
from leastbias.reconstruction.pipeline import Pipeline, PipelineSolution
from leastbias.report import Report, ReportTable
from leastbias.types import FloatArray, PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BAND_WINDOW_DIVISOR = 20  # the band averages over this fraction of the cells
# The band is computed at so many cells and interpolated. An operator needs a linear solve for each.
_DENSE_BAND_KNOTS, _OPERATOR_BAND_KNOTS = 400, 40
# `sweep` has four fits in a decade, and ends this far below the smallest α of any rule.
_SWEEP_ALPHA_STEP, _SWEEP_ALPHA_MARGIN = 10**0.25, 30.0


class Window(NamedTuple):
    """An integral of the estimate, and its standard error."""

    value: float
    standard_error: float


class PathSummary(NamedTuple):
    """Unsmoothed fits relative to the prior, from large α to small, with one row for each.

    Attributes
    ----------
    alpha, chi_squared, entropy, good_measurements : ndarray of shape (fits,)
    log_evidence : ndarray of shape (fits,)
        For the noise as stated, and 0 at its maximum.
    estimates : ndarray of shape (fits, cells)
    """

    alpha: FloatArray
    chi_squared: FloatArray
    entropy: FloatArray
    good_measurements: FloatArray
    log_evidence: FloatArray
    estimates: FloatArray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reconstruction(BaseReconstruction):
    """A maximum-entropy estimate, with its error bars and diagnostics.

    Attributes
    ----------
    estimate : ndarray
        The weight in each cell; that of the last level.
    levels : tuple of Level
        The first is the maximum of αS − χ²/2 at `alpha`. The rule "auto" adds smoothed ones.
    alpha : float
    rule : str
        The rule that selected `alpha`, or "given".
    chi_squared : float
        That of `estimate`; for counts, the deviance.
    noise : float, ndarray or str
        The noise as stated, or its estimated standard deviation.
    notes : tuple of str
    """

    rule: str
    chi_squared: float
    noise: NumericArray | complex | str
    _pipeline: Pipeline
    _solution: PipelineSolution

    @classmethod
    def from_pipeline(cls, pipeline: Pipeline, rule: AlphaRule, **fields: Any) -> Self:
        """Solve and verify under `rule`, and emit the notes. `fields` are those of a subclass."""
        with pipeline.limit_threads():
            solution = pipeline.solve(rule)
            if rule == "auto":
                solution.final_pipeline.verify_estimate(solution.levels[-1].estimate)
        widths = pipeline.axis.widths
        levels = tuple(
            replace(
                level,
                background=_make_read_only(level.background / widths),
                estimate=_make_read_only(level.estimate / widths),
            )
            for level in solution.levels
        )
        noise = "poisson" if pipeline.whitening is None else pipeline.whitening.specified_noise
        result = cls(
            estimate=levels[-1].estimate,
            levels=levels,
            alpha=levels[0].alpha,
            rule=rule if isinstance(rule, str) else "given",
            chi_squared=levels[-1].chi_squared,
            noise=pipeline.noise_unit if noise is None else noise,
            _pipeline=pipeline,
            _solution=solution,
            **fields,
        )
        notes = result._list_notes()
        emit_notes(notes)
        return replace(result, notes=tuple(notes))

    def _list_notes(self) -> list[str]:
        return self._solution.notes

    def at(self, alpha: str | float) -> Self:
        """Return the result for another α or rule, from the same regularization path.

        Parameters
        ----------
        alpha : float or {"auto", "historic", "classic", "bryan", "kink"}
        """
        return self.from_pipeline(self._pipeline, validate_alpha(alpha))

    @property
    def weights(self) -> FloatArray:
        """The weight in each cell."""
        return self.estimate * self._pipeline.axis.widths

    @property
    def total(self) -> float:
        """The sum of the weights."""
        return float(self.weights.sum())

    @property
    def residuals(self) -> FloatArray:
        """Data − prediction, in units of the noise. Complex data have their real parts first."""
        return self._pipeline.compute_residuals(self.weights)

    @property
    def entropy(self) -> float:
        """Skilling's entropy S of the first level, relative to the prior."""
        return float(self._solution.choice.fit.weights.entropy)

    @property
    def good_measurements(self) -> float:
        """The effective degrees of freedom G of the first level."""
        return self._solution.choice.fit.effective_dof

    @property
    def noise_scale(self) -> float:
        """The scatter of the data about the reference fit, as a multiple of `noise`."""
        return float(np.sqrt(self._pipeline.noise.variance.overall))

    def integral(self, function: ArrayLike) -> Window:
        """Return Σ g·weights and its standard error.

        Parameters
        ----------
        function : array_like of shape (cells,)
            The value of g in each cell.

        Returns
        -------
        Window
        """
        values = as_finite_array("function", function)
        if values.shape != self.estimate.shape or np.iscomplexobj(values):
            message = f"`function` needs a real number for each of {self.estimate.size:,} cells."
            raise InputError(message, parameter="function")
        (standard_error,) = self._compute_standard_errors(values[None])
        return Window(float(values @ self.weights), float(standard_error))

    def window(self, low: float, high: float) -> Window:
        """Return the weight in an interval and its standard error.

        Parameters
        ----------
        low, high : float
            Values of ω or T for a spectrum, and otherwise cell indices, as in a slice.

        Returns
        -------
        Window
        """
        if not low < high:
            message = f"A window needs `low` below `high`; got {low} and {high}."
            raise InputError(message, parameter="low")
        limits = self._convert_to_axis(np.array([low, high], dtype=float))
        return self.integral(self._compute_overlaps(limits[:1], limits[1:])[0])

    def _convert_to_axis(self, positions: FloatArray) -> FloatArray:
        return positions

    def _compute_overlaps(self, lows: FloatArray, highs: FloatArray) -> FloatArray:
        """Return the fraction of each cell that lies in each window."""
        edges = self._pipeline.axis.edges
        lengths = np.minimum(edges[1:], highs[:, None]) - np.maximum(edges[:-1], lows[:, None])
        return np.maximum(lengths, 0.0) / np.diff(edges)

    def _compute_standard_errors(self, functions: FloatArray) -> FloatArray:
        with self._pipeline.limit_threads():
            return compute_standard_errors(self._pipeline, self._solution, functions)

    @cached_property
    def band(self) -> FloatArray:
        """The standard error of the estimate's mean over a twentieth of the cells around each.

        The error at a single point would grow without limit as the grid is refined.
        """
        edges, cell_count = self._pipeline.axis.edges, len(self.estimate)
        knot_count = _DENSE_BAND_KNOTS if self._pipeline.problem.is_dense else _OPERATOR_BAND_KNOTS
        knots = np.unique(np.linspace(0, cell_count - 1, knot_count).round().astype(int))
        half_width = cell_count // (2 * _BAND_WINDOW_DIVISOR)
        lows = edges[np.maximum(knots - half_width, 0)]
        highs = edges[np.minimum(knots + half_width + 1, cell_count)]
        errors = self._compute_standard_errors(self._compute_overlaps(lows, highs)) / (highs - lows)
        return _make_read_only(np.interp(np.arange(cell_count), knots, errors))

    @cached_property
    def choices(self) -> dict[str, float]:
        """The α of each rule that has a solution."""
        alphas = {}
        for rule in ALPHA_RULES:
            with self._pipeline.limit_threads(), suppress(NotConverged):
                choice = self._pipeline.select_alpha(rule)
                if not choice.is_fallback:
                    alphas[rule] = float(choice.fit.alpha)
        return alphas

    @cached_property
    def sweep(self) -> PathSummary:
        """The regularization path, from the prior to beyond the α of every rule."""
        pipeline = self._pipeline
        fits = [pipeline.path.fits[0]]
        reference_alpha = pipeline.noise.reference_fit.alpha
        min_alpha = min(self.alpha, reference_alpha, fits[0].alpha, *self.choices.values())
        with pipeline.limit_threads(), suppress(NotConverged):
            while fits[-1].alpha > min_alpha / _SWEEP_ALPHA_MARGIN:
                fits.append(pipeline.problem.solve(fits[-1].alpha / _SWEEP_ALPHA_STEP, fits[-1]))
        log_evidence = np.array([fit.log_evidence for fit in fits])
        return PathSummary(
            alpha=np.array([fit.alpha for fit in fits]),
            chi_squared=np.array([fit.chi_squared for fit in fits]),
            entropy=np.array([fit.weights.entropy for fit in fits]),
            good_measurements=np.array([fit.effective_dof for fit in fits]),
            log_evidence=log_evidence - log_evidence.max(),
            estimates=np.array([fit.weights.values for fit in fits]) / pipeline.axis.widths,
        )

    @property
    def axes(self) -> PlotAxes:
        """The coordinates and labels against which the estimate and the residuals are plotted."""
        cell_indices = np.arange(len(self.estimate), dtype=float)
        data_indices = np.arange(len(self._pipeline.data), dtype=float)
        return PlotAxes(cell_indices, "cell", "estimate", data_indices, "datum")

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Plot the estimate with its band, the residuals, and χ² and the evidence against α.

        Parameters
        ----------
        path : path, optional
            A .png, .svg or .pdf file to save the figure to.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot_reconstruction(self, self.axes, path)

    def as_dict(self) -> dict[str, Any]:
        """Return the result as ``--json`` prints it. Complex errors have their real parts first."""
        noise: Any = self.noise
        if np.iscomplexobj(noise):
            noise = np.append(noise.real, noise.imag)
        return {
            "rule": self.rule,
            "alpha": self.alpha,
            "noise": noise,
            "noise_scale": self.noise_scale,
            "chi_squared": self.chi_squared,
            "good_measurements": self.good_measurements,
            "entropy": self.entropy,
            "total": self.total,
            "estimate": self.estimate,
            "band": self.band,
            "residuals": self.residuals,
            "notes": list(self.notes),
        }

    def build_report(self) -> Report:
        cell_count, data_count = len(self.estimate), len(self._pipeline.data)
        title = f"Reconstruction of {cell_count:,} cells from {data_count:,} data"
        return [title, self._build_summary([]), *self.notes]

    def _build_summary(self, first_rows: list[tuple[str, str]]) -> ReportTable:
        pipeline = self._pipeline
        rows = [
            *first_rows,
            ("α", f"{self.alpha:.3g} ({self.rule})"),
            ("levels", f"{len(self.levels)}"),
            ("deviance" if pipeline.whitening is None else "χ²", f"{self.chi_squared:,.1f}"),
            ("good measurements", f"{self.good_measurements:.1f}"),
        ]
        if not pipeline.is_noise_specified:
            rows.append(("noise", f"{pipeline.noise_unit:.3g} (estimated)"))
        return ReportTable(("total", f"{self.total:.4g}"), rows, "ll")


def _make_read_only(array: FloatArray) -> FloatArray:
    array.flags.writeable = False
    return array
