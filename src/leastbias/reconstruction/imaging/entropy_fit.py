"""The maximum of  αS − χ²/2  against a given default model, pixel by pixel, and Gull's α."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from leastbias.core import (
    OperatorFeatures,
    Penalty,
    PoissonObjective,
    SeparableObjective,
    solve_regularized,
)
from leastbias.parallel import map_parallel
from leastbias.reconstruction.imaging.convolution import TINY, Planes, compute_local_mean
from leastbias.reconstruction.imaging.tiling import Tile, TileFit
from leastbias.reconstruction.regularization_path import descend_to_alpha, descend_to_classic_alpha
from leastbias.types import FloatArray

TOLERANCE = 0.05  # a fit is the exact maximum for data moved by this fraction of their noise
MIN_DEFAULT_MODEL = 1e-3  # relative to the noise; a pixel whose default is zero would stay zero
MIN_FLAT_DEFAULT_MODEL = 0.01
MAX_INITIAL_COUNT_RATIO = 10  # counts over their prediction; more could overflow the exponent
COUNT_DECIMALS = 3  # restores the exact zeros that normalisation in float32 disturbed
# The greatest α is this many times the data's curvature at the brightest and at the mean pixel.
PEAK_CURVATURE_FACTOR, MEAN_CURVATURE_FACTOR = 5, 30
# Round-off in the exponent is amplified by 1 / α. float32 serves above this α, relative to the
# greatest curvature, and below this signal-to-noise ratio.
MIN_FLOAT32_ALPHA, MAX_FLOAT32_SNR = 1e-3, 2e4

EVIDENCE_TOLERANCE = 0.03  # in ln(−2αS / G); α is then within a few per cent
HISTOGRAM_BIN_COUNT = 200


class _Dual(NamedTuple):
    """The arguments of `solve_regularized`. Its weights are scale × (scene + offset)."""

    objective: SeparableObjective | PoissonObjective
    penalty: Penalty
    initial: FloatArray  # the multipliers if the fit were the default model, as at a large α
    alpha: float
    weight_sum: float
    data_errors: FloatArray | float = 1.0
    scale: float = 1.0
    offset: FloatArray | float = 0.0


class _TileSolution(NamedTuple):
    scene: Planes
    multipliers: FloatArray
    entropy_penalty: float  # −2αS


def create_flat_models(tiles: Sequence[Tile]) -> list[Planes]:
    """Return each channel's mean above its floor, as a default model for every tile."""
    models = []
    for tile in tiles:
        data = tile.observation.data
        means = data.mean(axis=tuple(range(1, data.ndim)), keepdims=True)
        models.append(np.broadcast_to(np.maximum(means, MIN_FLAT_DEFAULT_MODEL), tile.data.shape))
    return models


def fit_entropy(
    tiles: Sequence[Tile],
    default_models: Sequence[Planes],
    alpha: float | str,
    report_step: Callable[[], None] = lambda: None,
) -> list[TileFit]:
    """Return the fit of every tile at one α.

    `alpha` is a number, "classic" for −2αS = G (Gull 1989), or "auto" for the α at which the fit
    starts to leave the default model.
    """
    models = [np.maximum(model, MIN_DEFAULT_MODEL) for model in default_models]
    max_alpha = max(map(_compute_max_alpha, tiles, models), default=math.inf)

    def solve(alpha: float, previous: Sequence[_TileSolution] | None) -> list[_TileSolution]:
        def solve_tile(index: int) -> _TileSolution:
            initial = None if previous is None else previous[index].multipliers
            return _solve_tile(tiles[index], models[index], alpha, initial)

        solutions = map_parallel(solve_tile, range(len(tiles)))
        report_step()
        return solutions

    if alpha == "auto" or not tiles:
        value, solutions = max_alpha, solve(max_alpha, None)
    elif isinstance(alpha, str):
        value, solutions = _find_classic_alpha(tiles, solve, max_alpha)
    else:
        value, solutions = alpha, descend_to_alpha(solve, max_alpha, alpha)
    return [TileFit(model, fit.scene, value) for model, fit in zip(models, solutions, strict=True)]


def _compute_max_alpha(tile: Tile, default_model: Planes) -> float:
    curvature = default_model * compute_local_mean(tile.weights, 3)
    peak_curvature = curvature.max() * tile.convolution.transfer_power.mean()
    alpha = PEAK_CURVATURE_FACTOR * peak_curvature + MEAN_CURVATURE_FACTOR * curvature.mean()
    return float(alpha) / tile.observation.unit


def _find_classic_alpha(
    tiles: Sequence[Tile],
    solve: Callable[[float, Sequence[_TileSolution] | None], list[_TileSolution]],
    max_alpha: float,
) -> tuple[float, list[_TileSolution]]:
    """Descend from `max_alpha` by secants in ln α, to the root of ln(−2αS / G)."""

    def compute_log_ratio(alpha: float, solutions: Sequence[_TileSolution]) -> float:
        penalty = effective_dof = TINY
        for tile, solution in zip(tiles, solutions, strict=True):
            weight = float(tile.blend_weights.mean())
            penalty += weight * max(solution.entropy_penalty, 0)
            effective_dof += weight * _estimate_effective_dof(tile, solution.scene, alpha)
        return math.log(penalty / effective_dof)

    return descend_to_classic_alpha(solve, compute_log_ratio, max_alpha, EVIDENCE_TOLERANCE)


def _estimate_effective_dof(tile: Tile, scene: Planes, alpha: float) -> float:
    """Return G = Σ l / (α + l), as if the scene and the noise were constant around each pixel."""
    curvatures = (scene * tile.weights)[tile.interior] / (alpha * tile.observation.unit)
    pixel_counts, pixel_edges = np.histogram(
        np.log(np.maximum(curvatures, TINY)), HISTOGRAM_BIN_COUNT
    )
    log_power = np.log(tile.convolution.transfer_power + TINY)
    frequency_counts, frequency_edges = np.histogram(log_power, HISTOGRAM_BIN_COUNT)
    centres = ((edges[1:] + edges[:-1]) / 2.0 for edges in (pixel_edges, frequency_edges))
    ratios = np.exp(np.add.outer(*centres), dtype=float)
    return float(pixel_counts @ (ratios / (1 + ratios)) @ frequency_counts / log_power.size)


def _create_response(tile: Tile, row_scales: Planes, dtype: type) -> OperatorFeatures:
    """Return the convolution, with each datum multiplied by its entry of `row_scales`."""
    convolution = tile.convolution
    grid: Planes = np.zeros(tile.data.shape, dtype)

    def matvec(scene: FloatArray) -> FloatArray:
        predicted = convolution.apply(scene.reshape(grid.shape).astype(dtype, copy=False))
        return (predicted[tile.interior] * row_scales).ravel()

    def rmatvec(multipliers: FloatArray) -> FloatArray:
        np.multiply(multipliers.reshape(row_scales.shape), row_scales, out=grid[tile.interior])
        return convolution.adjoint.apply(grid).ravel()

    return OperatorFeatures((row_scales.size, grid.size), matvec, rmatvec)


def _solve_tile(
    tile: Tile, default_model: Planes, alpha: float, initial: FloatArray | None
) -> _TileSolution:
    weights = tile.weights
    if tile.censoring is not None:  # a bound that the default model satisfies exerts no force
        is_satisfied = tile.censoring * (tile.data - tile.convolution.apply(default_model)) < 0
        weights = weights * ~is_satisfied
    is_stiff = (
        alpha * tile.observation.unit > MIN_FLOAT32_ALPHA * default_model.max() * weights.max()
    )
    max_snr = default_model.max() * np.sqrt(weights.max())
    dtype = np.float32 if is_stiff and max_snr < MAX_FLOAT32_SNR else np.float64
    create_dual = _create_poisson_dual if tile.observation.is_poisson else _create_gaussian_dual
    dual = create_dual(tile, weights[tile.interior], default_model, alpha, dtype)
    result = solve_regularized(
        dual.objective,
        dual.penalty,
        dual.initial if initial is None else initial,
        alpha=dual.alpha,
        weight_sum=dual.weight_sum,
        tolerance=TOLERANCE * dual.data_errors,
    )
    solution = result.evaluation.weights
    scene = solution.values.reshape(default_model.shape) / dual.scale - dual.offset
    return _TileSolution(
        scene.astype(np.float32), result.multipliers, -2 * dual.alpha * solution.entropy
    )


def _create_gaussian_dual(
    tile: Tile, weights: Planes, default_model: Planes, alpha: float, dtype: type
) -> _Dual:
    row_scales, prior = np.sqrt(weights), default_model.ravel().astype(float)
    targets = (tile.data[tile.interior] * row_scales.astype(float)).ravel()
    response = _create_response(tile, row_scales, dtype)
    alpha *= tile.observation.unit
    return _Dual(
        SeparableObjective(response, prior),
        Penalty.from_targets(targets, alpha),
        (response @ prior - targets) / alpha,
        alpha,
        float(prior.sum()),
    )


def _create_poisson_dual(
    tile: Tile, weights: Planes, default_model: Planes, alpha: float, dtype: type
) -> _Dual:
    """The weights are in photons, and include the floor."""
    unit, is_used = tile.observation.unit, weights > 0
    offset = tile.observation.floors / unit
    prior = ((default_model + offset) * unit).ravel()
    counts = (
        np.maximum((tile.data[tile.interior] + offset) * unit, 0).round(COUNT_DECIMALS) * is_used
    ).ravel()
    response = _create_response(tile, is_used, dtype)
    ratios = np.minimum(counts / np.maximum(response @ prior, TINY), MAX_INITIAL_COUNT_RATIO)
    bounds = np.where(counts > 0, 0, np.inf)  # which holds the multiplier of a zero count at 0
    return _Dual(
        PoissonObjective(SeparableObjective(response, prior), counts, alpha),
        Penalty(-bounds, bounds, np.zeros(counts.size)),
        np.where(counts > 0, (1 - ratios) / alpha, 0),
        alpha,
        float(prior.sum()),
        data_errors=np.sqrt(np.maximum(counts, 1)),
        scale=unit,
        offset=offset,
    )
