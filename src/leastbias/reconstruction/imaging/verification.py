"""The check of a reconstruction against its data, overall and around each bright peak."""

from typing import NamedTuple

import numpy as np

from leastbias.errors import InputError
from leastbias.reconstruction.imaging.convolution import (
    TINY,
    Planes,
    inpaint_gaps,
)
from leastbias.reconstruction.imaging.estimation.channels import (
    compute_range,
    fit_photograph_channel,
)
from leastbias.reconstruction.imaging.estimation.measurement import Measurement
from leastbias.reconstruction.imaging.estimation.noise import (
    SOURCE_DETAIL_ORDER,
    crop_centre,
    measure_white_noise,
)
from leastbias.reconstruction.imaging.estimation.sparsity import (
    SURROUND_RATIO,
    compute_contrast,
    get_core_size,
)
from leastbias.reconstruction.imaging.problem import Prediction
from leastbias.reconstruction.imaging.psf import Psf

SIGNIFICANCE = 5.0  # standard errors that a discrepancy must exceed, beyond its tolerance
MAX_FLUX_ERROR = 0.02  # of the total above the floor

MIN_PEAK_SIGNIFICANCE = 10.0  # a fainter peak cannot show the shape of the PSF
MAX_PEAK_COUNT = 1000  # the most significant peaks are checked
MAX_SOURCE_FLUX_ERROR = 0.5  # relative to the peak's flux above its surround
# The residual around a peak relative to the peak, as a ratio of norms. For a star it is 0.1 if the
# PSF is 10% too wide, and 0.3 if 40%.
MAX_SHAPE_ERROR, NOTABLE_SHAPE_ERROR = 0.3, 0.15
SHAPE_PEAK_COUNT = 9  # the median over the brightest peaks, which a cosmic ray does not move

# The residuals' finest detail, relative to the stated noise. No error in the PSF can raise it.
MAX_NOISE_RATIO, NOTABLE_NOISE_RATIO = 2.0, 1.4
MIN_EVIDENT_NOISE = 2.5e-3  # of the data's range; less may be the scene's own spectral leakage
# The residuals of a photograph, as a root mean square relative to the noise. They must also exceed
# a fraction of the image's contrast, or a good image would need a perfect PSF.
MAX_RELATIVE_RESIDUAL, NOTABLE_RELATIVE_RESIDUAL = 0.08, 0.03
MAX_RESIDUAL_RATIO, NOTABLE_RESIDUAL_RATIO = 2.0, 1.25
MAX_SAMPLE_SIZE = 2**20  # pixels; some rows of a larger image give the same mean square
OUTLIER_QUANTILE = 0.99  # larger residuals count as this one, so that hot pixels do not decide

# The edge of a blank area: pixels at the image's minimum that lie this many σ below their fit.
BLANK_EDGE_SIGNIFICANCE, MIN_BLANK_EDGE_COUNT = 2.0, 20
# All but this fraction of the other pixels lie on a sky this many σ above it, and not on sources.
BLANK_SKY_QUANTILE, MIN_BLANK_SKY_HEIGHT = 0.05, 3.0
MAX_BLANK_FRACTION = 0.02  # a dead column harms only its neighbours, but a border lowers the floor


class Discrepancy(NamedTuple):
    """A difference between the data and the estimate convolved with the PSF."""

    description: str
    parameter: str  # the argument that is most likely wrong
    is_fatal: bool = True
    location: str | None = None

    def create_error(self) -> InputError:
        return InputError(self.description, parameter=self.parameter, location=self.location)


class _Peak(NamedTuple):
    position: list[int]
    flux: float
    missing_flux: float
    flux_error: float
    shape_error: float

    @property
    def location(self) -> str:
        return _format_location(self.position)


def _format_location(position: list[int]) -> str:
    return "pixel ({})".format(", ".join(map(str, position)))


def find_understated_noise(measurement: Measurement, psf: Psf) -> list[Discrepancy]:
    """Check a photograph's stated noise before the fit, which would be slow to follow it."""
    if measurement.is_source_field or measurement.white_level is not None:
        return []
    for index, channel in measurement.channels.items():
        plane, specified_std = measurement.light[index], np.sqrt(channel.variance)
        # Detail can inflate the first estimate and leakage the second, so both must agree.
        if measure_white_noise(crop_centre(plane / specified_std)) < MAX_NOISE_RATIO:
            continue
        censoring = measurement.censoring[index]
        noise_std = fit_photograph_channel(plane, censoring, psf, 0.0).noise_scale
        ratio = noise_std / np.sqrt(np.nanmean(channel.variance))
        if ratio > MAX_NOISE_RATIO and noise_std > MIN_EVIDENT_NOISE * compute_range(plane):
            return [_describe_understated_noise(ratio)]
    return []


def find_discrepancies(
    measurement: Measurement, prediction: Prediction, psf: Psf, *, is_noise_specified: bool
) -> list[Discrepancy]:
    """Return what the estimate fails to reproduce, with the most specific cause first."""
    is_valid = np.isfinite(prediction.residual) & np.isfinite(prediction.noise_variance)
    if not is_valid.any():
        return []
    filled = inpaint_gaps(measurement.light.astype(float), np.isfinite(measurement.light))
    residual, variance = prediction.residual, prediction.noise_variance
    if not is_valid.all():
        residual, variance = np.where(is_valid, residual, 0), np.where(is_valid, variance, 0)
    size = get_core_size(psf)
    contrast, noise_gain = compute_contrast(filled, size), size ** (-psf.values.ndim / 2)
    peaks = _measure_peaks(filled, residual, variance, contrast, noise_gain, psf)
    checks = []
    if is_noise_specified:
        checks.append(_check_noise_level(prediction.standardize_residual(0.0)))
    if measurement.is_source_field:
        checks.append(_check_blank_areas(filled, residual, variance))
        checks.append(_check_peak_shapes(peaks))
    else:
        rows = np.s_[:, :: 1 + is_valid.size // MAX_SAMPLE_SIZE]
        samples = (array[rows][is_valid[rows]] for array in (residual, variance, contrast))
        checks.append(_check_residual_size(*samples))
    checks.append(_check_source_fluxes(peaks))
    checks.append(_check_total_flux(residual, prediction.signal * is_valid, variance))
    return [discrepancy for discrepancy in checks if discrepancy is not None]


def _measure_peaks(
    light: Planes, residual: Planes, variance: Planes, contrast: Planes, noise_gain: float, psf: Psf
) -> list[_Peak]:
    """Return the significant local maxima of the contrast, the brightest first."""
    radius = int(psf.effective_width / 2) + 1
    # Only the maximum of each block is examined, which spares a maximum filter over every pixel.
    is_candidate = (contrast > np.sqrt(variance) * (MIN_PEAK_SIGNIFICANCE * noise_gain)) & (
        variance > 0
    )
    for axis in range(1, light.ndim):
        values, flags = contrast.swapaxes(0, axis), is_candidate.swapaxes(0, axis)
        flags[1:] &= values[1:] >= values[:-1]
        flags[:-1] &= values[:-1] >= values[1:]
    indices = np.argwhere(is_candidate)
    indices = indices[np.argsort(-contrast[is_candidate])]
    blocks = indices // [1, *[2 * radius + 1] * (light.ndim - 1)]
    first_indices = np.unique(np.ravel_multi_index(blocks.T, light.shape), return_index=True)[1]

    peaks = []
    for channel, *position in indices[np.sort(first_indices)[:MAX_PEAK_COUNT]].tolist():
        aperture, surround = (
            (channel, *(slice(max(index - size, 0), index + size + 1) for index in position))
            for size in (radius, SURROUND_RATIO * radius)
        )
        if contrast[(channel, *position)] < contrast[aperture].max():
            continue
        source = light[aperture] - light[surround].mean()
        total_variance = variance[aperture].sum()
        noise_allowance = total_variance * (1 + SIGNIFICANCE * np.sqrt(2 / source.size))
        excess = max(np.vdot(residual[aperture], residual[aperture]) - noise_allowance, 0)
        peak = _Peak(
            position,
            np.abs(source).sum(),
            residual[aperture].sum(),
            np.sqrt(total_variance),
            np.sqrt(excess / np.vdot(source, source)),
        )
        peaks.append(peak)
    return peaks


def _check_blank_areas(light: Planes, residual: Planes, variance: Planes) -> Discrepancy | None:
    minima = np.min(light, axis=tuple(range(1, light.ndim)), keepdims=True)
    is_blank = light == minima
    is_edge = is_blank & (residual < -BLANK_EDGE_SIGNIFICANCE * np.sqrt(variance))
    if np.count_nonzero(is_edge) < MIN_BLANK_EDGE_COUNT:
        return None
    heights = (light - minima)[~is_blank] / np.sqrt(variance[~is_blank] + TINY)
    lowest, median = np.quantile(heights, [BLANK_SKY_QUANTILE, 0.5])
    if lowest < max(MIN_BLANK_SKY_HEIGHT, median / 2):
        return None
    channel, *position = np.argwhere(is_edge)[0].tolist()
    location = _format_location(position)
    return Discrepancy(
        f"The area of value {minima[channel].item():g} at {location} has a sharper edge than "
        "`psf` allows. If it is a blank border or a dead column, crop it, or mark it as having no "
        "data with NaN, a mask or --no-data.",
        "image",
        bool(is_blank.mean() > MAX_BLANK_FRACTION),
        location,
    )


def _check_peak_shapes(peaks: list[_Peak]) -> Discrepancy | None:
    brightest = sorted(peaks[:SHAPE_PEAK_COUNT], key=lambda peak: peak.shape_error)
    if not brightest:
        return None
    peak = brightest[(len(brightest) - 1) // 2]
    if peak.shape_error < NOTABLE_SHAPE_ERROR:
        return None
    return Discrepancy(
        f"The bright peaks are sharper than `psf` allows, or of another shape: the one at "
        f"{peak.location} differs from its fit by {peak.shape_error:.0%}. Check the size of the "
        "PSF, mask any hot pixels, and give `noise` if the values are scaled counts.",
        "psf",
        peak.shape_error > MAX_SHAPE_ERROR,
        peak.location,
    )


def _check_noise_level(standardized_residual: Planes) -> Discrepancy | None:
    planes = crop_centre(standardized_residual)
    ratio = max(measure_white_noise(plane, SOURCE_DETAIL_ORDER) for plane in planes)
    return _describe_understated_noise(ratio) if ratio > NOTABLE_NOISE_RATIO else None


def _describe_understated_noise(ratio: float) -> Discrepancy:
    return Discrepancy(
        f"The image holds {ratio:.3g} times the noise that `noise` states. Correct it, or omit it "
        "to have it estimated.",
        "noise",
        ratio > MAX_NOISE_RATIO,
    )


def _check_residual_size(
    residual: Planes, variance: Planes, contrast: Planes
) -> Discrepancy | None:
    squares = residual**2 / variance
    mean_square = np.minimum(squares, np.quantile(squares, OUTLIER_QUANTILE)).mean()
    relative_excess = (mean_square - 1) / (np.mean(contrast**2 / variance) + TINY)
    if mean_square < NOTABLE_RESIDUAL_RATIO**2 or relative_excess < NOTABLE_RELATIVE_RESIDUAL**2:
        return None
    return Discrepancy(
        f"The residuals are {np.sqrt(mean_square):.2g} times the noise: the image holds detail "
        "that `psf` would have removed. Check that it is not too wide, and crop or mask any "
        "blank border.",
        "psf",
        mean_square > MAX_RESIDUAL_RATIO**2 and relative_excess > MAX_RELATIVE_RESIDUAL**2,
    )


def _check_source_fluxes(peaks: list[_Peak]) -> Discrepancy | None:
    for peak in peaks:
        if peak.missing_flux > MAX_SOURCE_FLUX_ERROR * peak.flux + SIGNIFICANCE * peak.flux_error:
            return Discrepancy(
                f"The estimate lacks {min(peak.missing_flux / peak.flux, 1):.0%} of the flux of "
                f"the source at {peak.location}. Check `psf`, or mask it if it is a defect.",
                "psf",
                location=peak.location,
            )
    return None


def _check_total_flux(residual: Planes, signal: Planes, variance: Planes) -> Discrepancy | None:
    for channel_residual, channel_signal, channel_variance in zip(
        residual, signal, variance, strict=True
    ):
        missing_flux, flux = channel_residual.sum(), channel_signal.sum()
        if abs(missing_flux) > MAX_FLUX_ERROR * flux + SIGNIFICANCE * np.sqrt(
            channel_variance.sum()
        ):
            return Discrepancy(
                f"The estimate's flux differs from the data's by {-missing_flux:+.3g}, out of "
                f"{flux + missing_flux:.3g} above the background. Check `psf` and `noise`.",
                "psf",
            )
    return None
