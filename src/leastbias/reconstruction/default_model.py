"""Iterated re-estimation of the default model: each level's smoothed result is that of the next.

After Gull (1989), "Developments in maximum entropy data analysis", in Maximum Entropy and Bayesian
Methods, 53-71.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import NDArray

from leastbias.report import Reportable
from leastbias.types import ProgressCallback

DefaultModel = TypeVar("DefaultModel")
Fit = TypeVar("Fit")


@dataclass(frozen=True, eq=False)
class Level:
    """One level of a reconstruction.

    Attributes
    ----------
    background : ndarray
        The default model, with the shape and units of the estimate.
    estimate : ndarray
    alpha : float
    chi_squared : float
    """

    background: NDArray[Any]
    estimate: NDArray[Any]
    alpha: float
    chi_squared: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BaseReconstruction(Reportable):
    """The fields that the results for spectra and for images share."""

    estimate: NDArray[Any]
    levels: tuple[Level, ...]
    alpha: float
    noise: Any  # as stated, or as estimated if it was not
    notes: tuple[str, ...] = ()


def refine_default_model(
    default_model: DefaultModel,
    fit_level: Callable[[DefaultModel], Fit],
    create_default_model: Callable[[Fit], DefaultModel | None],
    *,
    max_levels: int,
    is_improvement: Callable[[Fit, Fit], bool] | None = None,
    progress: ProgressCallback | None = None,
) -> list[Fit]:
    """Return the fit of each level. The last is the result.

    Parameters
    ----------
    default_model
        That of the first level.
    fit_level : callable
        Maximizes the entropy relative to a default model.
    create_default_model : callable
        Maps a fit to the next default model, or to None to stop.
    max_levels : int
    is_improvement : callable, optional
        Compares a new fit with the previous one. A fit that fails is dropped, and ends the loop.
    progress : callable, optional
    """
    fits = [fit_level(default_model)]
    while len(fits) < max_levels:
        if progress:
            progress(len(fits), max_levels)
        next_model = create_default_model(fits[-1])
        if next_model is None:
            break
        fit = fit_level(next_model)
        if is_improvement is not None and not is_improvement(fit, fits[-1]):
            break
        fits.append(fit)
    if progress:
        progress(max_levels, max_levels)
    return fits
