"""The reference fit, at which the noise and α are estimated together.

They solve  −2αS = s² G  and  s² = χ² / (N − G)  (Gull 1989), where s² is the variance of the noise.
"""

from typing import NamedTuple

import numpy as np

from leastbias.reconstruction.least_squares import solve_least_squares
from leastbias.reconstruction.noise_variance import (
    NoiseVariance,
    estimate_variance,
    measure_variance,
)
from leastbias.reconstruction.problem import (
    TINY,
    LinearPath,
    LinearProblem,
    RegularizedFit,
    compute_log_ratio,
)

# A direction carries no signal if its eigenvalue is below these fractions of the second largest or
# of the largest. The largest is often the total, and far above the rest.
_WEAK_EIGENVALUE, _EIGENVALUE_ROUNDOFF = 1e-3, 1e-12
# The noise is measurable if so many directions carry no signal: a number, and a fraction of N.
_MIN_WEAK_COUNT, _MIN_WEAK_FRACTION = 4, 0.1
_MIN_RESIDUAL_DOF = 3  # a fit that leaves fewer has not measured the noise
_INTERPOLATING_DOF = 0.01  # a fit that leaves fewer interpolates, and ends the search
_MIN_VARIANCE_DOF = 8  # with fewer, an estimate of a variance is often wrong by a factor of two
_REFERENCE_TOLERANCE = 0.1  # in ln α; χ² is nearly flat there

# A root is discarded if the variance later falls by this factor: it took weak signal for noise.
_VARIANCE_DROP = 3.0
# It is accepted within this factor of the expected variance. Otherwise the search continues for so
# many degrees of freedom or steps.
_VARIANCE_AGREEMENT, _LOOKAHEAD_DOF, _MAX_LOOKAHEAD_STEPS = 2.0, 2.0, 6
# Directions of equal strength are fitted all at once. So the search also continues if an α smaller
# by this factor would fit this fraction of the remaining directions.
_CLUSTER_ALPHA_RATIO, _CLUSTER_FRACTION = 1e3, 0.7

_MAX_LEAST_SQUARES_RANK = 200  # beyond it, least squares would take longer than the path
# The reference fit's misfit may reach these multiples of the least-squares misfit, and of the noise
# in the range of the response. A root that takes signal for noise exceeds them many times over.
_MISFIT_MARGIN, _NOISE_MARGIN = 10.0, 5.0

# Units of χ² for each degree of freedom given up (1 on average, 2 by Mallows's rule), and for the
# square root of G. Both were set on model spectra, where the optimum is flat.
_CHI_SQUARED_PER_DOF, _CHI_SQUARED_PER_ROOT_DOF = 1.5, 1.3
# Subtracting this fraction of the reference misfit, and clipping at this ratio, makes the log
# discrepancy nearly linear in ln α. Neither moves its root.
_PLATEAU_FRACTION, _MIN_DISCREPANCY = 0.9, 0.01


class NoiseEstimate(NamedTuple):
    """The noise, and the closest fit to the data that it justifies.

    Attributes
    ----------
    reference_fit : RegularizedFit
    variance : NoiseVariance
    is_measured : bool
        False if the data cannot separate noise from signal.
    max_misfit : float
        A fit with a larger misfit has certainly taken signal for noise. Infinite if not needed.
    """

    reference_fit: RegularizedFit
    variance: NoiseVariance
    is_measured: bool
    max_misfit: float = np.inf

    def compute_allowed_misfit(self, dof: float) -> float:
        """Return the largest misfit expected of the truth, for a fit with `dof` degrees of freedom.

        Each degree of freedom absorbs one unit of noise, so a fit with fewer of them than the
        reference may have that much more misfit, and a margin for chance.
        """
        reference = self.reference_fit
        allowance = max(reference.effective_dof - dof, 0.0) * _CHI_SQUARED_PER_DOF
        allowance += _CHI_SQUARED_PER_ROOT_DOF * np.sqrt(reference.effective_dof)
        return reference.misfit + self.variance.effective * allowance

    def compute_log_discrepancy(self, fit: RegularizedFit) -> float:
        """Return a log ratio that is positive if the misfit of `fit` is more than is allowed."""
        plateau = _PLATEAU_FRACTION * self.reference_fit.misfit
        allowed = self.compute_allowed_misfit(fit.effective_dof) - plateau
        return compute_log_ratio(max(fit.misfit - plateau, _MIN_DISCREPANCY * allowed), allowed)


def estimate_noise(path: LinearPath, *, is_noise_specified: bool) -> NoiseEstimate:
    """Measure the noise, or trust the stated one if too few directions are free of signal."""
    first_fit = path.fits[0]
    problem, posterior = first_fit.problem, first_fit.posterior
    eigenvalues = posterior.compute_eigenvalues(first_fit.alpha).values
    second_largest = eigenvalues[-2:][0]
    weak_eigenvalue = max(
        _WEAK_EIGENVALUE * second_largest, _EIGENVALUE_ROUNDOFF * eigenvalues[-1], TINY
    )
    weak_count = problem.data_count - posterior.compute_effective_dof(weak_eigenvalue)
    min_weak_count = max(_MIN_WEAK_COUNT, _MIN_WEAK_FRACTION * problem.data_count)
    is_measurable = not problem.is_poisson and weak_count >= min_weak_count
    if is_noise_specified and not is_measurable:
        return use_specified_noise(path)

    max_alpha, max_misfit = np.inf if is_measurable else weak_eigenvalue, np.inf
    fit = _find_reference_fit(path, max_alpha, max_misfit, is_noise_specified)
    # The limit from least squares is at least this, so most fits pass without computing it.
    min_limit = _NOISE_MARGIN * problem.rank * problem.orthogonal_rss / problem.data_count
    if is_measurable and fit.misfit > min_limit:
        max_misfit = _compute_max_misfit(problem)
    if fit.misfit > max_misfit:
        fit = _find_reference_fit(path, max_alpha, max_misfit, is_noise_specified)
    is_measured = is_measurable and problem.data_count - fit.effective_dof >= _MIN_RESIDUAL_DOF
    if is_noise_specified and not is_measured:
        return use_specified_noise(path)
    variance = estimate_variance(
        problem, fit.weights.values, fit.effective_dof, is_noise_specified=is_noise_specified
    )
    return NoiseEstimate(fit, variance, bool(is_measured), max_misfit)


def use_specified_noise(path: LinearPath) -> NoiseEstimate:
    fit = path.find_root(lambda fit: fit.log_evidence_ratio, _REFERENCE_TOLERANCE)
    return NoiseEstimate(fit, NoiseVariance(), is_measured=False)


def _compute_max_misfit(problem: LinearProblem) -> float:
    if problem.signed or not problem.is_dense or problem.rank > _MAX_LEAST_SQUARES_RANK:
        return np.inf
    fit = solve_least_squares(problem)
    if problem.data_count - fit.dof < _MIN_VARIANCE_DOF:
        return np.inf
    variance = measure_variance(problem, fit.misfit, fit.dof).overall
    return _MISFIT_MARGIN * fit.misfit + _NOISE_MARGIN * problem.rank * variance


def _measure_effective_variance(fit: RegularizedFit) -> float:
    return measure_variance(fit.problem, fit.misfit, fit.effective_dof).effective


def _evaluate_gull_equation(fit: RegularizedFit) -> float:
    """Return ln(−2αS / s² G)."""
    if fit.problem.data_count - fit.effective_dof < _INTERPOLATING_DOF:
        return 0.0
    return fit.log_evidence_ratio - float(np.log(_measure_effective_variance(fit)))


def _find_reference_fit(
    path: LinearPath, max_alpha: float, max_misfit: float, is_noise_specified: bool
) -> RegularizedFit:
    """Return the fit at the root of Gull's equations that has the least noise."""
    problem = path.fits[0].problem
    orthogonal_dof = problem.data_count - problem.rank
    if orthogonal_dof >= _MIN_VARIANCE_DOF:
        expected_variance = problem.orthogonal_rss / orthogonal_dof
    else:
        expected_variance = 1.0 if is_noise_specified else 0.0
    min_variance = expected_variance / _VARIANCE_AGREEMENT
    max_variance = expected_variance * _VARIANCE_AGREEMENT

    root_index = None  # of the first fit below the root
    for index, fit in enumerate(path):
        if fit.alpha > max_alpha:
            continue
        variance = _measure_effective_variance(fit)
        if root_index is not None:
            root_variance = _measure_effective_variance(path.fits[root_index])
            if variance < root_variance / _VARIANCE_DROP:
                root_index = None
        if root_index is None:
            if fit.misfit > max_misfit or _evaluate_gull_equation(fit) > 0:
                continue
            root_index = index
        if (
            min_variance < variance < max_variance
            or _is_lookahead_complete(fit, path.fits[root_index])
            or index - root_index >= _MAX_LOOKAHEAD_STEPS
            or _evaluate_gull_equation(fit) == 0
        ):
            break
    if root_index is None:
        return path.fits[-1]
    upper, lower = path.fits[max(root_index - 1, 0)], path.fits[root_index]
    if _evaluate_gull_equation(upper) <= 0:
        return lower
    fit = path.find_root_between(_evaluate_gull_equation, upper, lower, _REFERENCE_TOLERANCE)
    return fit if fit.misfit <= max_misfit else lower


def _is_lookahead_complete(fit: RegularizedFit, root_fit: RegularizedFit) -> bool:
    problem = fit.problem
    if fit.effective_dof < root_fit.effective_dof + _LOOKAHEAD_DOF:
        return False
    if problem.data_count - problem.rank < _MIN_VARIANCE_DOF:
        return True
    later_dof = fit.posterior.compute_effective_dof(fit.alpha / _CLUSTER_ALPHA_RATIO)
    return later_dof - fit.effective_dof < _CLUSTER_FRACTION * (problem.rank - fit.effective_dof)
