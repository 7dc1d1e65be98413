"""The integral kernels, and what each requires of its points and values."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from leastbias.errors import InputError
from leastbias.types import FloatArray
from leastbias.validation import check_choice, check_elements

NumericArray = NDArray[Any]  # of float64 or complex128

_MIN_POINT_COUNT = 3
_MIN_BOSON_ENERGY = 1e-100  # βω; at 0 the Bose factor is 0/0, and here it equals its limit
# Files round their points. Points this close are one: relative to their size, to their mean
# spacing, and to the largest.
_RELATIVE_ROUNDING, _SPACING_ROUNDING, _ABSOLUTE_ROUNDING = 1e-5, 1e-3, 1e-14
# How far a rounded Matsubara frequency may be from an integer index: absolute, and relative.
_INDEX_TOLERANCE, _RELATIVE_INDEX_TOLERANCE = 0.02, 1e-3
# An imaginary part above this fraction of the real one means a wrong kernel, column or phase.
_MAX_IMAGINARY_FRACTION = 0.5
# A decay starts negative beyond its noise if by this many median steps between its points.
_NEGATIVE_START_STEPS = 5.0
RECOVERY_HINT = "For an inversion or saturation recovery, subtract the values from their final one."


@dataclass(frozen=True)
class Kernel:
    """K in  values(point) = ∫ K(point, ω) A(ω) dω.

    Attributes
    ----------
    name : str
    domain : {"time", "frequency", "decay"}
        Whether the points are imaginary times, Matsubara frequencies or the times of a decay.
    is_bosonic : bool
        Whether the spectrum is even, and so is given for ω ≥ 0 only.
    evaluate : callable
        Maps points of shape (n, 1), a grid of shape (m,) and β to the matrix K.
    estimate_area : callable
        Maps points and values to a rough ∫ A dω, which sizes the default prior.
    point_label, grid_label, density_label : str
        The symbols used in reports and figures.
    """

    name: str
    domain: Literal["time", "frequency", "decay"]
    is_bosonic: bool
    evaluate: Callable[[FloatArray, FloatArray, float], NumericArray]
    estimate_area: Callable[[FloatArray, NumericArray], float]
    point_label: str
    grid_label: str
    density_label: str

    @property
    def is_imaginary_time(self) -> bool:
        return self.domain == "time"

    @property
    def is_decay(self) -> bool:
        """Whether the grid holds decay times T, and the spectrum is a density in ln T."""
        return self.domain == "decay"

    @property
    def is_complex(self) -> bool:
        return self.domain == "frequency" and not self.is_bosonic

    @property
    def part_count(self) -> int:
        """The number of real data for each point."""
        return 2 if self.is_complex else 1

    @property
    def matsubara_offset(self) -> int:
        return 0 if self.is_bosonic else 1

    @property
    def matsubara_formula(self) -> str:
        return "2n π/β" if self.is_bosonic else "(2n + 1) π/β"


def _evaluate_fermion_time(times: FloatArray, grid: FloatArray, beta: float) -> FloatArray:
    """exp(−τω) / (1 + exp(−βω))."""
    return np.exp(-times * grid - np.logaddexp(0.0, -beta * grid))


def _evaluate_fermion_frequency(
    frequencies: FloatArray, grid: FloatArray, _: float
) -> NumericArray:
    """1 / (iωₙ − ω)."""
    return 1 / (1j * frequencies - grid)


def _evaluate_boson_time(times: FloatArray, grid: FloatArray, beta: float) -> FloatArray:
    """ω (exp(−τω) + exp(−(β − τ)ω)) / (1 − exp(−βω))."""
    energy = np.maximum(beta * grid, _MIN_BOSON_ENERGY)
    thermal_factor = energy / -np.expm1(-energy) / beta
    return (np.exp(-times * grid) + np.exp((times - beta) * grid)) * thermal_factor


def _evaluate_boson_frequency(frequencies: FloatArray, grid: FloatArray, _: float) -> FloatArray:
    """2ω² / (ω² + νₙ²), which is 2 at ν = 0."""
    denominator = grid**2 + frequencies**2
    return 2 * np.divide(grid**2, denominator, out=np.ones_like(denominator), where=denominator > 0)


def _evaluate_laplace(times: FloatArray, grid: FloatArray, _: float) -> FloatArray:
    """exp(−t / T)."""
    return np.exp(-times / grid)


def _estimate_area_from_endpoints(times: FloatArray, values: FloatArray) -> float:
    return values[times.argmin()] + values[times.argmax()]


def _estimate_area_from_tail(frequencies: FloatArray, values: NumericArray) -> float:
    """−ωₙ Im G tends to the area. A weighted mean over the upper half reduces its noise."""
    is_upper = np.abs(frequencies) >= np.median(np.abs(frequencies))
    products = -(frequencies * values.imag)[is_upper]
    return np.average(products, weights=frequencies[is_upper] ** -2.0)


def _estimate_area_from_integral(times: FloatArray, values: FloatArray) -> float:
    order = times.argsort()
    return float(np.trapezoid(values[order], times[order])) / 2


_BOSON_DENSITY_LABEL = "Im χ(ω) / πω"
KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel(
            name="fermion-time",
            domain="time",
            is_bosonic=False,
            evaluate=_evaluate_fermion_time,
            estimate_area=_estimate_area_from_endpoints,
            point_label="τ",
            grid_label="ω",
            density_label="A(ω)",
        ),
        Kernel(
            name="fermion-frequency",
            domain="frequency",
            is_bosonic=False,
            evaluate=_evaluate_fermion_frequency,
            estimate_area=_estimate_area_from_tail,
            point_label="ωₙ",
            grid_label="ω",
            density_label="A(ω)",
        ),
        Kernel(
            name="boson-time",
            domain="time",
            is_bosonic=True,
            evaluate=_evaluate_boson_time,
            estimate_area=_estimate_area_from_integral,
            point_label="τ",
            grid_label="ω",
            density_label=_BOSON_DENSITY_LABEL,
        ),
        Kernel(
            name="boson-frequency",
            domain="frequency",
            is_bosonic=True,
            evaluate=_evaluate_boson_frequency,
            estimate_area=lambda _, values: values.max() / 2,
            point_label="νₙ",
            grid_label="ω",
            density_label=_BOSON_DENSITY_LABEL,
        ),
        Kernel(
            name="laplace",
            domain="decay",
            is_bosonic=False,
            evaluate=_evaluate_laplace,
            estimate_area=lambda _, values: values.max(),
            point_label="t",
            grid_label="T",
            density_label="weight per ln T",
        ),
    )
}


def get_kernel(name: str) -> Kernel:
    check_choice("kernel", name, KERNELS)
    return KERNELS[name]


def find_distinct_points(points: FloatArray) -> FloatArray:
    """Return the sorted points, without those that equal the previous one up to rounding."""
    points = np.sort(points)
    relative_tolerance = min(_RELATIVE_ROUNDING, _SPACING_ROUNDING / len(points))
    tolerance = relative_tolerance * np.abs(points) + _ABSOLUTE_ROUNDING * np.abs(points).max()
    return points[np.diff(points, prepend=-np.inf) > tolerance]


def validate_beta(beta: object) -> None:
    if not (isinstance(beta, Real) and 0 < float(beta) < np.inf):
        raise InputError(f"`beta` must be positive and finite; got {beta!r}.", parameter="beta")


def validate_points(
    kernel: Kernel, points: FloatArray, beta: float | None
) -> tuple[FloatArray, float]:
    """Return the points and β, which follows from the spacing of frequencies; NaN for a decay."""
    if beta is not None:
        validate_beta(beta)
    if len(find_distinct_points(np.abs(points))) < _MIN_POINT_COUNT:
        message = f"A spectrum needs data at {_MIN_POINT_COUNT} or more distinct points."
        raise InputError(message, parameter="points")
    if kernel.is_decay:
        if beta is not None:
            message = f"The {kernel.name} kernel has no temperature. Omit `beta`."
            raise InputError(message, parameter="beta")
        check_elements("points", points, points < 0, "the times of a decay cannot be negative")
        return points, np.nan
    if not kernel.is_imaginary_time:
        return points, _validate_frequencies(kernel, points, beta)
    if beta is None:
        raise InputError(
            f"The {kernel.name} kernel needs the inverse temperature, `beta`. If the times run "
            f"from 0 to β, it is {points.max():g}.",
            parameter="beta",
        )
    is_outside = np.abs(points - beta / 2) > beta * (0.5 + _RELATIVE_ROUNDING)
    check_elements("points", points, is_outside, f"times must lie in [0, β] = [0, {beta:g}]")
    return np.clip(points, 0.0, beta), beta


def _validate_frequencies(kernel: Kernel, points: FloatArray, beta: float | None) -> float:
    formula = kernel.matsubara_formula
    if not kernel.is_bosonic:
        check_elements("points", points, points == 0, f"frequencies {formula} are never 0")
    if beta is None:
        return 2 * np.pi / np.diff(find_distinct_points(np.append(points, -points))).min()
    indices = (points * beta / np.pi - kernel.matsubara_offset) / 2
    tolerance = _INDEX_TOLERANCE + _RELATIVE_INDEX_TOLERANCE * np.abs(indices)
    is_invalid = np.abs(indices - indices.round()) > tolerance
    check_elements(
        "points", points, is_invalid, f"frequencies must be {formula}, with β = {beta:g}"
    )
    return beta


def normalize_values(
    kernel: Kernel, points: FloatArray, values: NumericArray, *, signed: bool
) -> NumericArray:
    """Return the values with the sign that the kernel predicts, and real unless it is complex."""
    if kernel.is_complex:
        if not np.iscomplexobj(values):
            raise InputError(
                f"The {kernel.name} kernel needs complex values. For a symmetric spectrum, whose G "
                "has no real part, give 1j * imag.",
                parameter="values",
            )
        if not signed and values.imag @ (1 / points) >= 0:
            raise InputError(
                "Im G is positive at positive frequencies, which no positive spectrum gives. The "
                "convention is G = ∫ A(ω) / (iωₙ − ω) dω; check the sign and the columns.",
                parameter="values",
            )
        return values
    real_part = values.real
    if np.linalg.norm(values.imag) > _MAX_IMAGINARY_FRACTION * np.linalg.norm(real_part):
        raise InputError(
            f"The {kernel.name} kernel fits the real part, but the imaginary part is of the same "
            "size. Check the kernel and the columns, or correct the phase.",
            parameter="values",
        )
    if signed:
        return real_part
    is_positive = kernel.estimate_area(points, real_part) > kernel.estimate_area(points, -real_part)
    if not kernel.is_decay:
        return real_part if is_positive else -real_part
    decay = real_part[points.argsort()]
    if not is_positive or decay[0] < -_NEGATIVE_START_STEPS * np.median(np.abs(np.diff(decay))):
        raise InputError(
            "The decay starts negative or is mostly negative, which no positive spectrum gives. "
            f"Check its sign. {RECOVERY_HINT}",
            parameter="values",
        )
    return real_part
