"""Validation of the array arguments that `reconstruct` and `spectrum` share."""

from numbers import Real
from typing import Any

import numpy as np

from leastbias.errors import InputError
from leastbias.reconstruction.kernels import NumericArray
from leastbias.types import FloatArray
from leastbias.validation import as_real_array, check_elements


def as_finite_array(name: str, values: Any) -> NumericArray:
    """Return `values` as real or complex doubles. A masked element counts as NaN."""
    try:
        is_complex = np.iscomplexobj(values)
    except ValueError:  # a ragged list, which `as_real_array` reports
        is_complex = False
    array: NumericArray
    if is_complex:
        array = np.ma.filled(np.ma.asarray(values, dtype=complex), np.nan)
    else:
        array = as_real_array(name, values).astype(float, copy=False)
    if not array.ndim and not np.isfinite(array):
        raise InputError(f"`{name}` is {array}, but must be a finite number.", parameter=name)
    check_elements(name, array, ~np.isfinite(array), "must be a finite number")
    return array


def as_nonnegative_vector(name: str, values: Any, length: int, unit: str) -> FloatArray:
    """Return `length` real numbers, from as many or from one. `unit` is what each belongs to."""
    array = as_finite_array(name, values)
    if array.shape not in {(), (length,)} or np.iscomplexobj(array):
        raise InputError(
            f"`{name}` has shape {array.shape}, but needs one real number, or one for each of the "
            f"{length:,} {unit}.",
            parameter=name,
        )
    vector = array + np.zeros(length)
    check_elements(name, vector, vector < 0, "must not be negative")
    return vector


def stack_parts(values: NumericArray) -> FloatArray:
    """Return the real parts followed by the imaginary parts, along the first axis."""
    return np.concatenate([values.real, values.imag])


def validate_prior(prior: Any, cell_count: int) -> FloatArray:
    weights = as_nonnegative_vector("prior", prior, cell_count, "cells")
    if not weights.any():
        message = "`prior` is zero everywhere. Give some cell a positive weight."
        raise InputError(message, parameter="prior")
    return weights


def validate_total(total: object, *, signed: bool) -> float | None:
    if total is None:
        return None
    lower_bound = -np.inf if signed else 0
    if not isinstance(total, Real) or not lower_bound < float(total) < np.inf:
        message = f"`total` must be a finite number, positive unless signed; got {total!r}."
        raise InputError(message, parameter="total")
    return float(total)
