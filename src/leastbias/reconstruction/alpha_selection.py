"""The rules that select α. All of them read the same regularization path."""

from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import numpy as np

from leastbias.errors import InputError
from leastbias.reconstruction.noise_estimation import NoiseEstimate
from leastbias.reconstruction.problem import TINY, LinearPath, RegularizedFit, compute_log_ratio
from leastbias.reconstruction.regularization_path import (
    ALPHA_STEP,
    RegularizationPath,
    continue_to_alpha,
)
from leastbias.report import format_list
from leastbias.types import FloatArray

AlphaRule = str | float  # the name of a rule, or α itself

# Tolerances of the root searches. `auto` has a flat optimum; the others are defined by equations.
_AUTO_TOLERANCE, _HISTORIC_TOLERANCE, _CLASSIC_TOLERANCE = 0.02, 1e-7, 1e-6
_MAX_CLASSIC_RESIDUAL = 1e-3  # with more, the search ended at an end of the path, not at a root
_PRIOR_ALPHA_FACTOR = 1e12  # this far above the start of the path, a fit equals the prior
# `historic` gives up this far below the reference α, if χ² = N is more than so many steps away.
_HISTORIC_ALPHA_RANGE, _HISTORIC_MAX_STEPS = 100.0, 20
# `bryan` steps by the width of the evidence in ln α, up to this, until the log evidence has fallen
# by so much or ln α has changed by so much.
_BRYAN_MAX_STEP, _BRYAN_EVIDENCE_DROP, _BRYAN_RANGE = 0.4, 8.0, 12.0
_KINK_OFFSET = 2.5  # in widths of the logistic curve; ana_cont's default
_KINK_MIN_FIT_COUNT = 4  # the parameters of the curve
_KINK_LOG_CHANGE = 0.5  # ln χ² must fall by more than this in all, and by less in the last step
_KINK_PLATEAU_POINTS, _KINK_INITIAL_SLOPE = 3, 0.5


class AlphaChoice(NamedTuple):
    """The outcome of a rule.

    Attributes
    ----------
    fit : RegularizedFit
    is_bayesian : bool
        Whether its α and the stated noise define the posterior for error bars.
    average : ndarray or None
        The estimate, if it is not the fit's own.
    fallback_note : str or None
        If the rule has no solution, why not, and what `fit` is instead.
    """

    fit: RegularizedFit
    is_bayesian: bool = True
    average: FloatArray | None = None
    fallback_note: str | None = None

    @property
    def is_fallback(self) -> bool:
        return self.fallback_note is not None


def select_auto(path: LinearPath, noise: NoiseEstimate) -> AlphaChoice:
    """Select the greatest entropy whose misfit is no more than expected of the truth."""
    fit = path.find_root(noise.compute_log_discrepancy, _AUTO_TOLERANCE)
    return AlphaChoice(fit, is_bayesian=False)


def select_historic(path: LinearPath, noise: NoiseEstimate) -> AlphaChoice:
    """Select χ² = N."""
    first_fit = path.fits[0]
    data_count = first_fit.problem.data_count
    reason = f"The historic rule has no solution: χ² = N = {data_count:,} cannot be reached"
    if first_fit.chi_squared <= data_count:
        prior_fit = path.solve_at(_PRIOR_ALPHA_FACTOR * first_fit.alpha)
        if prior_fit.chi_squared > data_count:
            return _solve_discrepancy_equation(RegularizationPath(path.problem, [prior_fit]))
        note = (
            f"{reason}, since the prior itself has χ² = {prior_fit.chi_squared:,.5g}. The estimate "
            "is the prior."
        )
        return AlphaChoice(prior_fit, fallback_note=note)

    previous_chi_squared = np.inf
    for fit in path:
        if fit.chi_squared <= data_count:
            return _solve_discrepancy_equation(path)
        decrease = previous_chi_squared - fit.chi_squared
        is_far_below = fit.alpha < noise.reference_fit.alpha / _HISTORIC_ALPHA_RANGE
        if is_far_below and fit.chi_squared - data_count > _HISTORIC_MAX_STEPS * decrease:
            break
        previous_chi_squared = fit.chi_squared
    note = (
        f"{reason}, since the closest fit has χ² = {fit.chi_squared:,.5g}. This is the fit at the "
        "automatic α."
    )
    return select_auto(path, noise)._replace(fallback_note=note)


def _solve_discrepancy_equation(path: LinearPath) -> AlphaChoice:
    fit = path.find_root(
        lambda fit: compute_log_ratio(fit.chi_squared, fit.problem.data_count), _HISTORIC_TOLERANCE
    )
    return AlphaChoice(fit, is_bayesian=False)


def select_classic(path: LinearPath, noise: NoiseEstimate) -> AlphaChoice:
    """Select −2αS = G (Gull 1989)."""
    fit = path.find_root(lambda fit: fit.log_evidence_ratio, _CLASSIC_TOLERANCE)
    if abs(fit.log_evidence_ratio) < _MAX_CLASSIC_RESIDUAL:
        return AlphaChoice(fit)
    if fit is path.fits[0]:
        fit = path.solve_at(_PRIOR_ALPHA_FACTOR * fit.alpha)
        reason = "the data require no change to the prior, which is the estimate"
    else:
        reason = "its α is below the smallest that converges, which was used instead"
    return AlphaChoice(fit, fallback_note=f"The classic rule has no solution: {reason}.")


def select_bryan(path: LinearPath, noise: NoiseEstimate) -> AlphaChoice:
    """Average the fits by their evidence, with a prior uniform in ln α (Bryan 1990)."""
    classic = select_classic(path, noise)
    if classic.is_fallback:
        return classic
    center = classic.fit
    fits, step = [center], min(_BRYAN_MAX_STEP, np.sqrt(1 / center.effective_dof))
    for signed_step in (step, -step):
        fit = center
        while abs(np.log(fit.alpha / center.alpha)) < _BRYAN_RANGE:
            fit = continue_to_alpha(path.problem, fit.alpha * np.exp(signed_step), fit)
            fits.append(fit)
            if fit.log_evidence < center.log_evidence - _BRYAN_EVIDENCE_DROP:
                break
    log_evidences = np.array([fit.log_evidence for fit in fits])
    probabilities = np.exp(log_evidences - log_evidences.max())
    probabilities /= probabilities.sum()
    alpha = float(np.exp(probabilities @ np.log([fit.alpha for fit in fits])))
    average = probabilities @ np.array([fit.weights.values for fit in fits])
    return AlphaChoice(path.solve_at(alpha), average=average)


def select_kink(path: LinearPath, noise: NoiseEstimate) -> AlphaChoice:
    """Fit  y = a + b / (1 + exp(−k (x − x₀)))  to y = ln χ² and x = ln α, and select x₀ − 2.5 / k.

    The rule is Bergeron and Tremblay's (2016), in the form of Kaufmann and Held (2023).
    """
    from scipy.optimize import leastsq

    fits = [fit for fit in path.fits if fit.alpha > noise.reference_fit.alpha / ALPHA_STEP]
    x, y = np.log([(fit.alpha, max(fit.chi_squared, TINY)) for fit in fits]).T
    if (
        len(fits) < _KINK_MIN_FIT_COUNT
        or y[0] - y[-1] < _KINK_LOG_CHANGE
        or y[-2] - y[-1] > _KINK_LOG_CHANGE
    ):
        note = "The kink rule has no solution: χ² has no kink. This is the fit at the automatic α."
        return select_auto(path, noise)._replace(fallback_note=note)
    min_log_alpha, max_log_alpha = x[-1], x[0]
    # χ² is flat below the reference fit, so that plateau is extrapolated instead of solved.
    x = np.append(x, x[-1] - np.log(ALPHA_STEP) * np.arange(1, _KINK_PLATEAU_POINTS + 1))
    y = np.append(y, np.full(_KINK_PLATEAU_POINTS, y[-1]))

    def compute_residuals(parameters: FloatArray) -> FloatArray:
        a, b, k, x0 = parameters
        return a + b * (1 + np.tanh(k * (x - x0) / 2)) / 2 - y

    midpoint = x[np.abs(y - (y[0] + y[-1]) / 2).argmin()]
    initial = [y[-1], y[0] - y[-1], _KINK_INITIAL_SLOPE, midpoint]
    _, _, k, x0 = leastsq(compute_residuals, initial, full_output=True)[0]
    log_alpha = np.clip(x0 - _KINK_OFFSET / abs(k), min_log_alpha, max_log_alpha)
    return AlphaChoice(path.solve_at(float(np.exp(log_alpha))), is_bayesian=False)


# The keys are the public values of `alpha`.
ALPHA_RULES: dict[str, Callable[[LinearPath, NoiseEstimate], AlphaChoice]] = {
    "auto": select_auto,
    "historic": select_historic,
    "classic": select_classic,
    "bryan": select_bryan,
    "kink": select_kink,
}


def validate_alpha(alpha: object) -> AlphaRule:
    if isinstance(alpha, str) and alpha in ALPHA_RULES:
        return alpha
    if isinstance(alpha, Real) and 0 < float(alpha) < np.inf:
        return float(alpha)
    raise InputError(
        f"`alpha` must be a positive number or a rule; got {alpha!r}. The rules are "
        f"{format_list([*ALPHA_RULES])}.",
        parameter="alpha",
    )
