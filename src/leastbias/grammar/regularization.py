"""The regularization of weights: Gaussian priors, an L1 penalty, signs and fixed values."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from leastbias.errors import InputError
from leastbias.grammar.formats.bias import MAX_MU, MIN_SIGMA, read_bias_file
from leastbias.grammar.tableaux import Tableaux
from leastbias.report import format_list
from leastbias.types import BoolArray, FloatArray, PathLike

ScalarOrVector = float | FloatArray
PerConstraint = float | Sequence[float] | FloatArray | Mapping[str, float]

_WEIGHT_RANGE = (-MAX_MU, MAX_MU, "finite")
_VALID_RANGES = {
    "sigma": (MIN_SIGMA, math.inf, f"at least {MIN_SIGMA:g}"),
    "l1": (0.0, MAX_MU, "finite and not negative"),
    "mu": _WEIGHT_RANGE,
    "fixed": _WEIGHT_RANGE,
    "start": _WEIGHT_RANGE,
}


class Regularization(NamedTuple):
    """The penalty Σ (w − mu)² / (2 sigma²) + Σ l1·|w|, over w ≥ 0 unless `negative`.

    `fixed` holds the value of each weight that is not fitted, and NaN for the others.
    """

    sigma: ScalarOrVector = math.inf
    mu: ScalarOrVector = 0.0
    l1: ScalarOrVector = 0.0
    negative: bool = False
    fixed: FloatArray | None = None

    @property
    def precision(self) -> ScalarOrVector:
        return np.power(self.sigma, -2.0)

    @property
    def has_penalty(self) -> bool:
        return bool(np.any(self.precision) or np.any(self.l1))

    def compute_penalty(self, weights: FloatArray) -> float:
        return float(np.sum(self.precision * (weights - self.mu) ** 2 / 2 + self.l1 * abs(weights)))

    def get_free_mask(self, constraint_count: int) -> BoolArray:
        return np.ones(constraint_count, bool) if self.fixed is None else np.isnan(self.fixed)

    def with_fixed_weight(
        self, index: int, value: float, constraint_count: int
    ) -> "Regularization":
        fixed = np.full(constraint_count, np.nan) if self.fixed is None else self.fixed.copy()
        fixed[index] = value
        return self._replace(fixed=fixed)


def create_regularization(
    tableaux: Tableaux,
    *,
    sigma: PerConstraint | None = None,
    mu: PerConstraint = 0.0,
    l1: PerConstraint = 0.0,
    negative: bool = False,
    fixed: Mapping[str, float] | None = None,
    bias: PathLike | None = None,
    convention: str | None = None,
) -> Regularization:
    """Validate the options of `fit`, and put their values in the order of the columns."""
    sigmas = math.inf if sigma is None else align_values("sigma", sigma, tableaux, math.inf)
    means = align_values("mu", mu, tableaux, 0.0)
    if sigma is None and np.count_nonzero(means):
        raise InputError("`mu` is the mean of a prior, and needs a sigma.", parameter="mu")
    if bias is not None:
        file_means, file_sigmas = read_bias_file(
            bias, tableaux.constraint_lookup, len(tableaux.constraints), convention
        )
        is_unlisted = np.isnan(file_means)
        if sigma is None and is_unlisted.any():
            names = format_list([tableaux.constraints[i] for i in np.flatnonzero(is_unlisted)])
            raise InputError(
                f"{bias} has no row for {names}. Add rows, or give `sigma` for those with none.",
                parameter="sigma",
                location=str(bias),
            )
        means = np.where(is_unlisted, means, file_means)
        sigmas = np.where(is_unlisted, sigmas, file_sigmas)
    fixed_values = None
    if fixed is not None and len(fixed):
        fixed_values = np.asarray(align_values("fixed", fixed, tableaux, math.nan))
    l1_values = align_values("l1", l1, tableaux, 0.0)
    return Regularization(sigmas, means, l1_values, negative, fixed_values)


def align_values(
    parameter: str, values: PerConstraint, tableaux: Tableaux, default: float
) -> ScalarOrVector:
    """Return one number for all constraints, or one for each, from a sequence or by name."""
    if isinstance(values, float | int):
        _check_range(parameter, values)
        return float(values)
    aligned = np.full(len(tableaux.constraints), default)
    indices: slice | list[int] = slice(None)
    if hasattr(values, "items"):
        items = list(values.items())
        indices = _find_distinct_indices(parameter, [name for name, _ in items], tableaux)
        values = [value for _, value in items]
    try:
        aligned[indices] = values
    except (TypeError, ValueError):
        raise InputError(
            f"`{parameter}` must be one number, one for each of the {len(aligned)} constraints, or "
            "a mapping from their names to numbers.",
            parameter=parameter,
        ) from None
    for value in aligned[indices].tolist():
        _check_range(parameter, value)
    return aligned


def _find_distinct_indices(parameter: str, names: list[str], tableaux: Tableaux) -> list[int]:
    indices = [tableaux.constraint_lookup.get_index(name, parameter=parameter) for name in names]
    for index, count in Counter(indices).items():
        if count > 1:
            message = f"`{parameter}` names the constraint {tableaux.constraints[index]!r} twice."
            raise InputError(message, parameter=parameter)
    return indices


def _check_range(parameter: str, value: float) -> None:
    minimum, maximum, description = _VALID_RANGES[parameter]
    if not minimum <= value <= maximum:
        message = f"`{parameter}` must be {description}; got {value:g}."
        raise InputError(message, parameter=parameter)
