"""Every fitted constant of the denoiser.

`benchmarks/fit_denoiser.py` fits them, by minimising the mean log squared error over blurred
photographs. A tuple holds the coefficients of a linear function of the variables that its comment
lists. `progress` runs from −1 in the first iteration to 1 in the last, `octave` is
log₂(block size / 8), and the rest are fields of `plug_and_play.ImageStatistics`.
"""

from typing import NamedTuple

Coefficients = tuple[float, ...]


class DenoiserParameters(NamedTuple):
    # The data step
    log_coupling: Coefficients = (-2.58, 1.95)  # 1, progress
    log_prior_weight: Coefficients = (-4.54, 0.46, 0.57)  # 1, progress, resolution
    momentum: Coefficients = (0.55, -0.58)  # 1, progress
    # The noise that the shrinkage assumes
    log_noise_scale: Coefficients = (0.0, 0.09)  # 1, progress
    log_unresolved_fraction: Coefficients = (-3.09, -1.56)  # 1, progress
    # Thresholds: 1, resolution, softness, sparsity, octave
    log_threshold: Coefficients = (2.97, -0.31, 0.56, -0.15, -0.11)
    threshold_frequency_scale: float = 0.3
    threshold_frequency_offset: float = 0.1
    threshold_frequency_exponent: float = 0.45
    neighbour_weight: Coefficients = (0.328, 0.106)  # 1, octave
    # Aggregation. The log weight of a block size, per octave: 1, progress, resolution, softness,
    # octave
    size_preference: Coefficients = (0.07, 0.23, -0.83, 0.2, -0.23)
    min_block_variance: float = 0.0014
    block_weight_exponent: float = 1.4
    # Blending with the Wiener estimate
    log_activity_scale: Coefficients = (-2.4, 2.5)  # 1, softness
    wiener_fraction: Coefficients = (0.24, 0.73, -0.58)  # 1, softness, sparsity
    texture_fraction: Coefficients = (0.4, -0.2)  # 1, sparsity
    change_fraction: Coefficients = (0.9, 0.1, 0.1)  # 1, softness, sparsity
    excess_damping: Coefficients = (0.1125, 0.5625)  # 1, softness
    low_power_damping: float = 0.003
    # The removal of ripples under sRGB
    ripple_threshold: float = 16.0
    chroma_noise_factor: float = 5.0
    jpeg_chroma_smoothing: float = 1.3  # pixels


FITTED_PARAMETERS = DenoiserParameters()


def evaluate_linear(coefficients: Coefficients, *variables: float) -> float:
    """Return coefficients · (1, *variables)."""
    return sum(c * x for c, x in zip(coefficients, (1.0, *variables), strict=True))
