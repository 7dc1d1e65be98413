"""The Taylor linearization of a calibrated estimate into each row's influence.

A calibrated estimate varies as its residuals from a regression on the active constraints do
(Deville and Särndal 1992, J. Amer. Statist. Assoc. 87, 376). Rows that set targets add the error
of those targets, times the regression's slopes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastbias.facts import Expression
from leastbias.types import FloatArray
from leastbias.weighting.balance import MIN_RELATIVE_STD
from leastbias.weighting.encoding import MarginEncoding
from leastbias.weighting.features import check_feature_count
from leastbias.weighting.fitting import Fit
from leastbias.weighting.levels import MissingPolicy
from leastbias.weighting.statistics import WeightedRows
from leastbias.weighting.variance import Influence, LinearForm

# Smaller singular values of the features' correlation matrix are round-off of collinear features.
_RANK_TOLERANCE = 1e-12
_NO_MARGINS = MarginEncoding((), MissingPolicy())


class _Regression(NamedTuple):
    """variable − origin ≈ slopes·(features − feature_origins)."""

    slopes: FloatArray
    origin: float
    feature_origins: FloatArray


def linearize_estimate(
    fits: Sequence[Fit],
    rows: Sequence[WeightedRows],
    variable: Expression,
    matches: Sequence[WeightedRows],
    match_variable: Expression,
) -> list[Influence]:
    """Return the influences on the mean of `variable` in `rows`, plus that of `match_variable`.

    `rows` and `matches` are each group's, and `matches` is empty if nothing was matched.
    """
    weight_sum = sum(fit.weight_sum for fit in fits)
    regressions, influences = [], []
    for fit, group_rows in zip(fits, rows, strict=True):
        regression = _fit_regression(fit, group_rows, variable)
        coefficients = np.append(1.0, -regression.slopes) / weight_sum
        offset = -coefficients @ np.append(regression.origin, regression.feature_origins)
        expressions = [variable, *fit.calibrated.features]
        form = LinearForm(expressions, fit.encoding, coefficients, float(offset))
        regressions.append(regression)
        influences.append(Influence(group_rows, form, is_match=False))
    if matches:
        influences += _linearize_matches(fits, regressions, matches, match_variable)
    return influences


def _fit_regression(fit: Fit, rows: WeightedRows, variable: Expression) -> _Regression:
    """Regress under the base weights, as R's survey package does, unless rows were matched.

    Rows are too unlike their match for that, so they are regressed under the final weights.
    """
    calibrated, encoding = fit.calibrated, fit.encoding
    check_feature_count(len(calibrated.multipliers), "for a standard error")
    measure = rows
    if fit.group.match is None:
        measure = replace(rows, weight_function=encoding.compute_prior)
    means, moments = measure.compute_moments([variable, *calibrated.features], encoding)
    origins, magnitudes = means, calibrated.std
    if fit.is_sum_free:
        # There is no intercept. Totals are measured from zero, and means from their targets.
        final_means = rows.compute_moments(calibrated.features, encoding)[0]
        origins = np.append(0.0, np.where(fit.expand_mask(fit.is_total), 0.0, final_means))
        moments = moments + np.outer(means - origins, means - origins)
        magnitudes = np.hypot(magnitudes, (means - origins)[1:])

    gram = moments[1:, 1:] + np.diag(calibrated.penalty.variance)
    scale = np.sqrt(gram.diagonal().clip(0))
    is_used = calibrated.is_active & (scale > MIN_RELATIVE_STD * magnitudes) & (magnitudes > 0)
    scale = scale[is_used]
    matrix = gram[np.ix_(is_used, is_used)] / np.outer(scale, scale)
    vector = moments[0, 1:][is_used] / scale
    if fit.is_sum_free and fit.group.rows.source.base is None:
        # The scale of equal weights is fitted too, which constrains the mean residual to zero.
        border = (means - origins)[1:][is_used] / scale
        matrix = np.block([[matrix, border[:, None]], [border, 0.0]])
        vector = np.append(vector, means[0])
    slopes = np.zeros(len(is_used))
    slopes[is_used] = (
        np.linalg.lstsq(matrix, vector, rcond=_RANK_TOLERANCE)[0][: len(scale)] / scale
    )
    return _Regression(slopes, float(origins[0]), origins[1:])


def _linearize_matches(
    fits: Sequence[Fit],
    regressions: Sequence[_Regression],
    matches: Sequence[WeightedRows],
    variable: Expression,
) -> list[Influence]:
    """The matched rows set the targets and the groups' shares, and have a mean of `variable`."""
    shares = np.array([fit.weight_sum for fit in fits]) / sum(fit.weight_sum for fit in fits)
    forms, group_values, factors = [], [], []
    for fit, regression, match, share in zip(fits, regressions, matches, shares, strict=True):
        indices = np.flatnonzero(fit.expand_mask(fit.is_matched)).tolist()
        expressions = [variable, *(fit.calibrated.features[index] for index in indices)]
        means, factor = match.compute_means(expressions), share / match.compute_weight_sum()
        # The target of a total is a sum over the match, and not a mean.
        is_total = np.append(False, fit.expand_mask(fit.is_total)[indices])
        coefficients = np.append(1.0, regression.slopes[indices])
        coefficients *= np.where(is_total, share / fit.weight_sum, factor)
        offset = -coefficients @ np.where(is_total, 0.0, means)
        forms.append(LinearForm(expressions, _NO_MARGINS, coefficients, float(offset)))
        group_values.append(means[0] + regression.origin)
        factors.append(factor)

    is_share_matched = np.array(
        [not (fit.group.has_group_counts or fit.is_sum_free) for fit in fits]
    )
    offsets = np.zeros(len(fits))
    if is_share_matched.any():
        deviations = group_values - np.average(group_values, weights=shares * is_share_matched)
        offsets = np.where(is_share_matched, deviations * factors, 0.0)
    return [
        Influence(match, form._replace(offset=form.offset + offset), is_match=True)
        for match, form, offset in zip(matches, forms, offsets, strict=True)
    ]
