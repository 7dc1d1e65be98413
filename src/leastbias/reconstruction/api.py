"""`reconstruct` and `spectrum`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastbias.core import Response
from leastbias.errors import InputError
from leastbias.parallel import limit_blas_threads
from leastbias.reconstruction.alpha_selection import validate_alpha
from leastbias.reconstruction.arguments import (
    as_finite_array,
    as_nonnegative_vector,
    stack_parts,
    validate_prior,
    validate_total,
)
from leastbias.reconstruction.grid_selection import select_grid
from leastbias.reconstruction.grids import Axis, validate_grid
from leastbias.reconstruction.kernels import get_kernel
from leastbias.reconstruction.operators import ResponseReducer, validate_response
from leastbias.reconstruction.pipeline import Pipeline
from leastbias.reconstruction.progress import track_fit_progress
from leastbias.reconstruction.residual_checks import create_model_error
from leastbias.reconstruction.result import Reconstruction
from leastbias.reconstruction.spectral_data import Prior, create_spectral_data
from leastbias.reconstruction.spectrum_result import Spectrum
from leastbias.reconstruction.whitening import create_whitening
from leastbias.types import FloatArray, ProgressCallback
from leastbias.validation import check_elements

_RESPONSE_ROUNDOFF = 1e-12  # a negative element this small, relative to the largest, counts as 0
# The default prior gives data of at least this fraction of the measured norm, and this norm if the
# counts equal their baseline.
_MIN_PRIOR_FRACTION, _MIN_DATA_NORM = 0.05, 1e-6


@limit_blas_threads()
def spectrum(
    points: ArrayLike,
    values: ArrayLike,
    *,
    kernel: str,
    grid: ArrayLike | None = None,
    beta: float | None = None,
    noise: ArrayLike | None = None,
    prior: Prior = None,
    alpha: str | float = "auto",
    total: float | None = None,
    signed: bool = False,
    progress: ProgressCallback | None = None,
) -> Spectrum | list[Spectrum]:
    """Continue a Green's function to real frequencies, or invert a decay.

    The result is the density A of greatest entropy with  values ≈ ∫ kernel(points, ω) A(ω) dω.

    Parameters
    ----------
    points : array_like of shape (n,)
        Imaginary times, Matsubara frequencies, or the times of a decay.
    values : array_like of shape (n,) or (spectra, n)
        Complex for "fermion-frequency", where they may include a real constant. The other Green's
        functions may have either sign. Several rows are solved on one grid.
    kernel : {"fermion-time", "fermion-frequency", "boson-time", "boson-frequency", "laplace"}
    grid : array_like, optional
        Increasing values of ω or T. By default it covers the range where the weight is found.
    beta : float, optional
        The inverse temperature, which the kernels in imaginary time need.
    noise : array_like, optional
        One error, one for each point or each value, or a covariance. By default it is estimated.
    prior : array_like or callable, optional
        The default model: a density on `grid`, or a function of the grid. By default it is
        uniform, with the area that the data show.
    alpha : float or {"auto", "historic", "classic", "bryan", "kink"}
        The weight of the entropy in αS − χ²/2, or the rule that selects it.
    total : float, optional
        The area, which is then exact.
    signed : bool
        Whether the spectrum may be negative. The sign of `values` is then taken as given.
    progress : callable, optional
        Called before each fit with the number done and an estimate of their total.

    Returns
    -------
    Spectrum or list of Spectrum
        A list if `values` has two dimensions.

    Raises
    ------
    InputError
        If an argument is invalid, or no spectrum on the grid describes the data.
    NotConverged
        If the estimate fails its check against the data.

    Examples
    --------
    >>> tau = np.linspace(0, 10, 101)
    >>> green = np.exp(-tau) / (1 + np.exp(-10)) + np.random.default_rng(0).normal(0, 1e-4, 101)
    >>> result = spectrum(tau, green, kernel="fermion-time", beta=10, noise=1e-4)
    >>> round(result.total, 2), round(result.mean, 2)
    (1.0, 1.0)
    """
    definition, rule = get_kernel(kernel), validate_alpha(alpha)
    total = validate_total(total, signed=signed)
    value_array = as_finite_array("values", values).copy()
    if grid is None and prior is not None and not callable(prior) and np.ndim(prior):
        raise InputError("A prior given as numbers needs its `grid`.", parameter="grid")
    data = create_spectral_data(
        definition, points, value_array, beta=beta, noise=noise, total=total, signed=signed
    )
    results = []
    fits_per_spectrum = 2 if grid is None else 1  # the default grid needs a pilot
    with track_fit_progress(progress, len(data.data_sets) * fits_per_spectrum):
        if grid is None:
            grid, pipelines = select_grid(data, prior)
        else:
            grid = validate_grid(definition, grid)
            pipelines = data.create_pipelines(grid, prior)
        for pipeline, data_set in zip(pipelines, data.data_sets, strict=True):
            if pipeline.is_model_rejected:
                raise create_model_error(pipeline.noise, is_decay=definition.is_decay)
            result = Spectrum.from_pipeline(
                pipeline, rule, kernel=kernel, points=data.points, grid=grid, _data_set=data_set
            )
            results.append(result)
    return results if value_array.ndim == 2 else results[0]


def reconstruct(
    data: ArrayLike,
    response: Any,
    *,
    noise: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    alpha: str | float = "auto",
    total: float | None = None,
    signed: bool = False,
    baseline: ArrayLike | None = None,
    smooth: bool = True,
    progress: ProgressCallback | None = None,
) -> Reconstruction:
    """Recover a positive vector f from noisy linear measurements,  data ≈ response @ f.

    It maximizes αS − χ²/2, where S = Σ f − m − f ln(f/m) is Skilling's entropy.

    Parameters
    ----------
    data : array_like of shape (n,)
        Real or complex.
    response : array_like, sparse array or LinearOperator, of shape (n, cells)
    noise : array_like or "poisson", optional
        One error, one for each datum, a covariance, or "poisson" for counts. By default it is
        estimated.
    prior : array_like, optional
        The default model m: one weight, or one for each cell. By default it is uniform, and of the
        size that the data suggest.
    alpha : float or {"auto", "historic", "classic", "bryan", "kink"}
        α, or the rule that selects it.
    total : float, optional
        Σ f, which is then exact.
    signed : bool
        Whether f may be negative.
    baseline : array_like, optional
        For counts, their mean from other sources.
    smooth : bool
        Whether "auto" smooths between neighboring cells. Pass False if their order is arbitrary.
    progress : callable, optional
        Called before each fit with the number done and an estimate of their total.

    Returns
    -------
    Reconstruction

    Raises
    ------
    InputError
        If an argument is invalid.
    NotConverged
        If the estimate fails its check against the data.

    Examples
    --------
    >>> response = np.array([[1.0, 1.0, 0.0], [0.0, 1.0, 1.0]])
    >>> reconstruct([2, 2], response, noise=0.01, prior=1, alpha=1).estimate.round(2)
    array([1., 1., 1.])
    """
    rule, total = validate_alpha(alpha), validate_total(total, signed=signed)
    values = as_finite_array("data", data).copy()
    if values.ndim != 1 or not values.size:
        raise InputError(
            f"`data` has shape {values.shape}, but must be a vector.", parameter="data"
        )
    point_count, is_complex = len(values), np.iscomplexobj(values)
    response = validate_response(response, point_count, is_data_complex=is_complex)
    cell_count = response.shape[1]
    if is_complex:
        values = stack_parts(values)
    if not values.any():
        message = "The data are all zero, so there is nothing to reconstruct."
        raise InputError(message, parameter="data")

    whitening, offsets = None, None
    if isinstance(noise, str) and noise == "poisson":
        if signed or is_complex:
            raise InputError("Counts need real data and a positive estimate.", parameter="noise")
        offsets = _validate_counts(values, response, baseline)
    elif baseline is not None:
        message = '`baseline` needs noise="poisson". Subtract it from other data.'
        raise InputError(message, parameter="baseline")
    else:
        whitening = create_whitening(noise, point_count, 2 if is_complex else 1)

    signal = values if offsets is None else values - offsets
    uniform_weight = _estimate_uniform_weight(signal, response, signed)
    if prior is None:
        prior = uniform_weight if total is None or signed else total / cell_count
    default_model = validate_prior(prior, cell_count)
    if offsets is not None:
        is_impossible = (values > 0) & (response @ default_model + offsets <= 0)
        reason = "neither the response nor a baseline can put a count there"
        check_elements("data", values, is_impossible, reason)
    pipeline = Pipeline(
        ResponseReducer(response),
        values,
        whitening,
        default_model,
        Axis(np.arange(cell_count) + 0.5, np.arange(cell_count + 1.0)),
        signed=signed,
        total=total,
        baseline=offsets,
        smooth=smooth,
    )
    with track_fit_progress(progress):
        return Reconstruction.from_pipeline(pipeline, rule)


def _estimate_uniform_weight(data: FloatArray, response: Response, signed: bool) -> float:
    """Return the least-squares uniform weight, or else one that gives data of the same norm."""
    cell_count = response.shape[1]
    uniform_data = response @ np.ones(cell_count)
    # A response such as a derivative cancels a uniform vector, but not a random one.
    random_data = response @ np.random.default_rng(0).uniform(-2, 2, cell_count)
    gain = float(max(np.linalg.norm(uniform_data), np.linalg.norm(random_data)))
    if not gain:
        message = "`response` is zero, so the data say nothing about the estimate."
        raise InputError(message, parameter="response")
    norm_weight = (float(np.linalg.norm(data)) or _MIN_DATA_NORM) / gain
    if signed or np.linalg.norm(uniform_data) < gain / 2:
        return norm_weight
    least_squares_weight = float(uniform_data @ data / (uniform_data @ uniform_data))
    return max(least_squares_weight, _MIN_PRIOR_FRACTION * norm_weight)


def _validate_counts(
    counts: FloatArray, response: Response, baseline: ArrayLike | None
) -> FloatArray:
    """Return the baseline of each count."""
    check_elements("data", counts, counts < 0, "counts cannot be negative")
    if isinstance(response, np.ndarray):
        is_negative = response < -_RESPONSE_ROUNDOFF * response.max()
        check_elements("response", response, is_negative, "cannot be negative for counts")
    baseline = 0.0 if baseline is None else baseline
    return as_nonnegative_vector("baseline", baseline, len(counts), "counts")
