"""`deblur`: fit the measurement model, maximise the entropy, and verify the result."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastbias.notes import collect_notes, emit_note
from leastbias.parallel import limit_blas_threads
from leastbias.reconstruction.imaging import arguments
from leastbias.reconstruction.imaging.convolution import convert_to_image, convert_to_planes
from leastbias.reconstruction.imaging.denoising.parameters import FITTED_PARAMETERS
from leastbias.reconstruction.imaging.estimation.measurement import (
    Measurement,
    Metadata,
    fit_measurement,
)
from leastbias.reconstruction.imaging.problem import ImageProblem
from leastbias.reconstruction.imaging.psf import load_psf
from leastbias.reconstruction.imaging.result import Deblurred
from leastbias.reconstruction.imaging.verification import (
    Discrepancy,
    find_discrepancies,
    find_understated_noise,
)
from leastbias.types import PathLike, ProgressCallback

RETAINED_HEAP_BYTES = 30_000_000  # just below glibc's greatest dynamic mmap threshold


def deblur(
    image: ArrayLike,
    psf: ArrayLike | PathLike,
    *,
    noise: ArrayLike | None = None,
    alpha: float | str = "auto",
    origin: tuple[int, int] | None = None,
    encoding: str = "auto",
    mask: ArrayLike | None = None,
    saturation: float | None = None,
    quantization: ArrayLike | None = None,
    progress: ProgressCallback | None = None,
) -> Deblurred:
    """Deconvolve an image whose point-spread function is known.

    Stars and other sources get a positive, flux-conserving, multiscale maximum-entropy fit. In a
    photograph, a denoiser makes the default model against which the entropy is maximised.

    Parameters
    ----------
    image : array_like
        Of shape (rows, columns) or (rows, columns, channels). NaN and masked pixels are filled in.
    psf : array_like, str or os.PathLike
        The image of a point: an array, a file, "gaussian:2", "disk:3" or "motion:9,30".
    noise : float, array_like or "poisson", optional
        One standard deviation, a map of them, or "poisson" for counts. Estimated by default.
    alpha : "auto", "classic" or float
        With "classic" or a number there is one fit, against a flat default model.
    origin : (int, int), optional
        The row and column of the point in `psf`. The default is its rounded centroid.
    encoding : "auto", "srgb" or "linear"
        "srgb" if the values are codes for the light that was blurred, as a camera's are.
    mask : array_like of bool, optional
        True where a pixel is invalid.
    saturation : float, optional
        The level at which the sensor clips. By default, a maximum that many pixels share.
    quantization : array_like, optional
        The 64 steps of a JPEG's luminance table, in row-major order.
    progress : callable, optional
        Called with the number of completed steps and their total.

    Returns
    -------
    Deblurred

    Raises
    ------
    InputError
        If an argument is invalid. Also if, under ``alpha="auto"``, the estimate convolved with the
        PSF does not reproduce the data; its `parameter` is then "psf", "noise" or "image".
    NotConverged

    Examples
    --------
    >>> rows, columns = np.mgrid[-16:17, -16:17]
    >>> star = 1e4 / (8 * np.pi) * np.exp(-(rows**2 + columns**2) / 8)
    >>> result = deblur(np.random.default_rng(0).poisson(star + 1), "gaussian:2")
    >>> bool(result.estimate[15:18, 15:18].sum() > 9000)
    True
    """
    alpha, image = arguments.validate_alpha(alpha), arguments.validate_image(image)
    specified_noise = arguments.validate_noise(noise, image)
    planes = arguments.apply_mask(image, mask, specified_noise)
    metadata = Metadata(
        image.dtype,
        convert_to_planes(specified_noise) if np.ndim(specified_noise) else specified_noise,
        arguments.validate_encoding(encoding),
        arguments.validate_saturation(saturation),
        arguments.validate_quantization(quantization),
    )
    # Freeing one large block makes glibc keep smaller ones, whose page faults cost 20% of the time.
    np.empty(RETAINED_HEAP_BYTES, np.uint8)
    with collect_notes() as notes, limit_blas_threads():
        kernel = load_psf(psf, origin, planes.shape[1:])
        measurement = fit_measurement(planes, kernel, metadata)
        if noise is not None:
            _report_discrepancies(find_understated_noise(measurement, kernel), alpha)
        problem = ImageProblem.from_measurement(measurement, kernel)
        fits = problem.fit_levels(alpha, FITTED_PARAMETERS, progress)
        levels = [
            problem.create_level(fit, problem.predict_data(fit), image.shape) for fit in fits[:-1]
        ]
        prediction = problem.predict_data(fits[-1])
        discrepancies = find_discrepancies(
            measurement, prediction, kernel, is_noise_specified=noise is not None
        )
        _report_discrepancies(discrepancies, alpha)
        levels.append(problem.create_level(fits[-1], prediction, image.shape))
    return Deblurred(
        estimate=levels[-1].estimate,
        alpha=levels[-1].alpha,
        noise=_get_reported_noise(specified_noise, measurement, image.shape),
        levels=tuple(levels),
        notes=tuple(notes),
        image=image,
        psf=kernel,
        noise_estimated=noise is None,
        is_encoding_specified=metadata.encoding != "auto",
        _problem=problem,
        _fits=fits,
    )


def _report_discrepancies(discrepancies: list[Discrepancy], alpha: float | str) -> None:
    """Raise under "auto". Another α is a deliberate trade of fit for entropy, and gets notes."""
    for discrepancy in discrepancies:
        if discrepancy.is_fatal and alpha == "auto":
            raise discrepancy.create_error()
        emit_note(discrepancy.description)


def _get_reported_noise(
    specified_noise: Any, measurement: Measurement, shape: tuple[int, ...]
) -> Any:
    if specified_noise is not None and not isinstance(specified_noise, str):
        return specified_noise
    if measurement.noise_std.ndim > 1:
        return convert_to_image(measurement.noise_std, shape)
    return measurement.noise_std if len(shape) == 3 else float(measurement.noise_std[0])
