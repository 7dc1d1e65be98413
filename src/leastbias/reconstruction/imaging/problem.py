"""The deconvolution of one image: its tiles, their fits, and the images that these make."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from leastbias.parallel import map_parallel
from leastbias.reconstruction.default_model import Level
from leastbias.reconstruction.imaging.convolution import Planes, convert_to_image
from leastbias.reconstruction.imaging.denoising.default_model import (
    PHOTOGRAPH_LAYOUT,
    estimate_default_models,
)
from leastbias.reconstruction.imaging.denoising.parameters import DenoiserParameters
from leastbias.reconstruction.imaging.entropy_fit import create_flat_models, fit_entropy
from leastbias.reconstruction.imaging.estimation.measurement import Measurement
from leastbias.reconstruction.imaging.estimation.normalization import create_observations
from leastbias.reconstruction.imaging.psf import Psf, smooth_noisy_wings
from leastbias.reconstruction.imaging.sources.multiscale import (
    LEVEL_ITERATIONS,
    PSF_ERROR,
    fit_source_field,
)
from leastbias.reconstruction.imaging.tiling import (
    MAX_TILE_SIDE,
    GridLayout,
    Tile,
    TileFit,
    blend_tiles,
    cut_tiles,
)
from leastbias.types import ProgressCallback


class ImageFit(NamedTuple):
    name: str  # of the default model
    tile_fits: Sequence[TileFit]


class Prediction(NamedTuple):
    """A fit convolved with the PSF, beside the data. All are in units of light."""

    residual: Planes  # NaN where there is no datum, and 0 where a censored one is passed
    signal: Planes  # above the floor
    noise_variance: Planes  # without the PSF's error; infinite in a constant channel

    def standardize_residual(self, psf_error: float) -> Planes:
        errors = np.square(psf_error * self.signal)
        errors += self.noise_variance
        return np.divide(self.residual, np.sqrt(errors, out=errors), out=errors)


@dataclass(frozen=True, eq=False)
class ImageProblem:
    measurement: Measurement
    tiles: Sequence[Tile]

    @classmethod
    def from_measurement(
        cls, measurement: Measurement, psf: Psf, max_tile_side: int = MAX_TILE_SIDE
    ) -> "ImageProblem":
        layout = GridLayout() if measurement.is_source_field else PHOTOGRAPH_LAYOUT
        # The solvers for sources and for counts both need a non-negative prediction.
        if measurement.is_source_field or measurement.is_poisson:
            psf = smooth_noisy_wings(psf)
        tiles = [
            tile
            for observation in create_observations(measurement)
            for tile in cut_tiles(observation, psf, layout, max_tile_side)
        ]
        return cls(measurement, tiles)

    @property
    def psf_error(self) -> float:
        """ε in the variance. The denoiser's constants were fitted without it."""
        return PSF_ERROR if self.measurement.is_source_field else 0.0

    def fit_levels(
        self, alpha: float | str, parameters: DenoiserParameters, progress: ProgressCallback | None
    ) -> list[ImageFit]:
        """Return the two levels of "auto", or else one against a flat default model."""
        if alpha != "auto" or not self.tiles:
            report_step = _create_step_reporter(progress, None)
            fits = fit_entropy(self.tiles, create_flat_models(self.tiles), alpha, report_step)
            return [ImageFit("flat", fits)]
        if self.measurement.is_source_field:
            report_step = _create_step_reporter(progress, len(self.tiles) * len(LEVEL_ITERATIONS))
            pairs = map_parallel(lambda tile: fit_source_field(tile, report_step), self.tiles)
            first_fits, last_fits = zip(*pairs, strict=True)
            return [ImageFit("flat multiscale", first_fits), ImageFit("re-estimated", last_fits)]

        report_step = _create_step_reporter(progress, len(self.tiles) + 2)

        def estimate_models(tile: Tile) -> tuple[Planes, Planes]:
            models = estimate_default_models(tile, self.measurement, parameters)
            report_step()
            return models

        models_by_level = zip(*map_parallel(estimate_models, self.tiles), strict=True)
        return [
            ImageFit(name, fit_entropy(self.tiles, models, "auto", report_step))
            for name, models in zip(("Wiener", "denoised"), models_by_level, strict=True)
        ]

    def predict_data(self, fit: ImageFit) -> Prediction:
        measurement, light = self.measurement, self.measurement.light
        pairs = list(zip(self.tiles, fit.tile_fits, strict=True))
        blurred = map_parallel(lambda pair: pair[0].convolution.apply(pair[1].scene), pairs)
        predicted = blend_tiles(self.tiles, blurred, light).astype(float)
        del blurred
        residual = light - predicted
        residual[measurement.censoring * residual < 0] = 0
        variance = np.full_like(predicted, np.inf)
        floors = np.full((len(light),) + (1,) * (light.ndim - 1), np.inf)
        for observation in {tile.observation for tile in self.tiles}:
            floors[list(observation.channels)] = observation.floors
            for index, floor in zip(observation.channels, observation.floor_variance, strict=True):
                variance[index] = measurement.channels[index].noise.compute_variance(
                    predicted[index]
                )
                np.fmax(variance[index], floor * np.float64(observation.unit**2), variance[index])
        signal = np.maximum(np.subtract(predicted, floors, out=predicted), 0, out=predicted)
        return Prediction(residual, signal, variance)

    def create_level(self, fit: ImageFit, prediction: Prediction, shape: tuple[int, ...]) -> Level:
        background = self._record_scenes([part.default_model for part in fit.tile_fits])
        estimate = self._record_scenes([part.scene for part in fit.tile_fits])
        return Level(
            convert_to_image(background, shape),
            convert_to_image(estimate, shape),
            min((part.alpha for part in fit.tile_fits), default=math.inf),
            float(np.nansum(prediction.standardize_residual(self.psf_error) ** 2)),
        )

    def _record_scenes(self, scenes: Sequence[Planes]) -> Planes:
        """Return the values that the sensor would record. Stars beyond 8 bits are not clipped."""
        measurement = self.measurement
        light = blend_tiles(self.tiles, scenes, measurement.light)
        clips_highlights = not measurement.is_source_field or measurement.dtype == np.uint8
        for plane, data, censoring in zip(
            light, measurement.light, measurement.censoring, strict=True
        ):
            if censoring.min() < 0:
                np.maximum(plane, np.nanmin(data), out=plane)
            if censoring.max() > 0 and clips_highlights:
                np.minimum(plane, np.nanmax(data), out=plane)
        return measurement.encode_light(light)


def _create_step_reporter(
    progress: ProgressCallback | None, total: int | None
) -> Callable[[], None]:
    step_counts = count(1)

    def report_step() -> None:
        if progress:
            progress(next(step_counts), total)

    return report_step
