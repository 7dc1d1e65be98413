"""The data of one or more spectra at the same points, and their pipelines on a grid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from leastbias.errors import InputError
from leastbias.reconstruction.arguments import as_finite_array, stack_parts, validate_prior
from leastbias.reconstruction.constant_term import ConstantDetector
from leastbias.reconstruction.grids import create_axis, create_pilot_prior
from leastbias.reconstruction.kernels import Kernel, NumericArray, normalize_values, validate_points
from leastbias.reconstruction.operators import ResponseReducer, check_response_size
from leastbias.reconstruction.pipeline import Pipeline
from leastbias.reconstruction.whitening import Whitening, create_whitening
from leastbias.types import FloatArray

Prior = ArrayLike | Callable[[FloatArray], ArrayLike] | None


class DataSet(NamedTuple):
    """The data of one spectrum.

    Attributes
    ----------
    data : ndarray
        Real; for a complex kernel, the real parts and then the imaginary parts.
    whitening : Whitening
    area : float
        A rough size of the spectrum, for the default prior.
    imaginary_part : ndarray or None
        That of complex values whose real part alone is fitted.
    subtracted_constant : float
        A first estimate of the constant term, which `data` no longer contain.
    half_width : float
        Of the narrowest range on which a spectrum fits the data; infinite if not measured.
    """

    data: FloatArray
    whitening: Whitening
    area: float
    imaginary_part: FloatArray | None = None
    subtracted_constant: float = 0.0
    half_width: float = np.inf


@dataclass(frozen=True, eq=False)
class SpectralData:
    """Validated arguments of `spectrum`, before there is a grid. `beta` is NaN for a decay."""

    kernel: Kernel
    points: FloatArray
    beta: float
    data_sets: list[DataSet]
    total: float | None
    signed: bool

    def create_pipelines(self, grid: FloatArray, prior: Prior) -> list[Pipeline]:
        """Return a pipeline for each data set. By default the prior is a uniform density."""
        widths = create_axis(self.kernel, grid).widths
        if prior is None:
            return self._create_pipelines(grid, self._scale_to_areas(widths))
        density = validate_prior(prior(grid) if callable(prior) else prior, len(grid))
        return self._create_pipelines(grid, [widths * density] * len(self.data_sets))

    def create_pilot_pipelines(self, grid: FloatArray) -> list[Pipeline]:
        priors = self._scale_to_areas(create_pilot_prior(self.kernel, grid))
        return self._create_pipelines(grid, priors)

    def _scale_to_areas(self, weights: FloatArray) -> list[FloatArray]:
        if self.total is not None and not self.signed:
            return [weights * (self.total / weights.sum())] * len(self.data_sets)
        return [weights * (data_set.area / weights.sum()) for data_set in self.data_sets]

    def _create_pipelines(self, grid: FloatArray, priors: list[FloatArray]) -> list[Pipeline]:
        kernel, point_count = self.kernel, len(self.points)
        check_response_size(kernel.part_count * point_count * len(grid), "grid")
        matrix = kernel.evaluate(self.points[:, None], grid, self.beta)
        reducer = ResponseReducer(stack_parts(matrix) if kernel.is_complex else matrix)
        axis = create_axis(kernel, grid)
        sequences = self.points.argsort() + point_count * np.arange(kernel.part_count)[:, None]
        return [
            Pipeline(
                reducer,
                data_set.data,
                data_set.whitening,
                prior,
                axis,
                signed=self.signed,
                total=self.total,
                sequences=sequences,
            )
            for data_set, prior in zip(self.data_sets, priors, strict=True)
        ]


def create_spectral_data(
    kernel: Kernel,
    points: ArrayLike,
    values: NumericArray,
    *,
    beta: float | None,
    noise: Any,
    total: float | None,
    signed: bool,
) -> SpectralData:
    point_array = as_finite_array("points", points).copy()
    if kernel.domain == "frequency" and np.iscomplexobj(point_array) and not point_array.real.any():
        point_array = point_array.imag  # given as iωₙ
    if point_array.ndim != 1 or np.iscomplexobj(point_array):
        raise InputError(
            f"`points` must be a real vector; got {point_array.dtype} {point_array.shape}.",
            parameter="points",
        )
    if values.ndim > 2 or values.shape[-1:] != point_array.shape or not values.size:
        raise InputError(
            f"`values` has shape {values.shape}, but there are {len(point_array):,} points. Give a "
            "value for each point, and for many spectra a row for each spectrum.",
            parameter="values",
        )
    point_array, beta = validate_points(kernel, point_array, beta)
    whitenings = _create_whitenings(kernel, noise, values)
    data_sets = [
        _create_data_set(kernel, point_array, row, whitening, signed)
        for row, whitening in zip(np.atleast_2d(values), whitenings, strict=True)
    ]
    if kernel.is_complex:
        detector = ConstantDetector(kernel, point_array, beta, signed=signed)
        for index, row in enumerate(np.atleast_2d(values)):
            data_set = data_sets[index]
            constant, half_width = detector.detect_constant(data_set.data, data_set.whitening)
            if constant:
                whitening = replace(data_set.whitening, nuisance=detector.unit_constant)
                data_set = _create_data_set(kernel, point_array, row - constant, whitening, signed)
            data_sets[index] = data_set._replace(
                subtracted_constant=constant, half_width=half_width
            )
    return SpectralData(kernel, point_array, beta, data_sets, total, signed)


def _create_whitenings(kernel: Kernel, noise: Any, values: NumericArray) -> list[Whitening]:
    """Return one for each spectrum. They are one object if they can share a decomposition."""
    spectrum_count, point_count = np.atleast_2d(values).shape
    if isinstance(noise, str) and noise == "poisson":
        message = "For counts, pass the kernel's matrix to reconstruct."
        raise InputError(message, parameter="noise")
    if noise is not None and not isinstance(noise, str):
        noise = as_finite_array("noise", noise)
        if not kernel.is_complex:
            noise = noise.real
        if values.ndim == 2 and noise.shape == values.shape and not _is_covariance(noise):
            return [create_whitening(row, point_count, kernel.part_count) for row in noise]
    return [create_whitening(noise, point_count, kernel.part_count)] * spectrum_count


def _is_covariance(noise: NumericArray) -> bool:
    """With as many spectra as points, a covariance is symmetric, and has no constant column."""
    if noise.shape[0] != noise.shape[1] or not np.allclose(noise, noise.T, atol=0):
        return False
    return bool(np.ptp(np.abs(noise), axis=0).all())


def _create_data_set(
    kernel: Kernel, points: FloatArray, raw_values: NumericArray, whitening: Whitening, signed: bool
) -> DataSet:
    if not raw_values.any():
        raise InputError("The values are all zero, so there is no spectrum.", parameter="values")
    values = normalize_values(kernel, points, raw_values, signed=signed)
    area = float(kernel.estimate_area(points, values))
    if signed or area <= 0:
        area = float(np.abs(values * points if kernel.is_complex else values).max())
    if kernel.is_complex:
        return DataSet(stack_parts(values), whitening, area)
    return DataSet(
        values, whitening, area, raw_values.imag if np.iscomplexobj(raw_values) else None
    )
