"""Input with one number for each outcome, in the order of a support's outcomes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from leastbias.distribution.support import Support
from leastbias.errors import InputError
from leastbias.labels import align_by_label, get_index
from leastbias.types import FloatArray
from leastbias.validation import as_real_array, check_elements


def parse_outcome_values(
    name: str, values: Any, support: Support, fill_value: float | None = None
) -> FloatArray:
    """Return a new array with a number for each outcome, flat or in the shape of `support`.

    A Series, a DataFrame or a dict is matched by label, and gets `fill_value` where it omits one.
    With several variables the labels are tuples, and a DataFrame is a cross-tabulation of two.
    Index levels and axes that are named after the variables may be in any order.
    """
    array = as_real_array(name, _align_to_outcomes(name, values, support, fill_value))
    if array.shape not in (support.shape, (support.size,)):
        raise InputError(
            f"`{name}` has shape {array.shape}, but needs one number for each of the "
            f"{support.size:,} outcomes.",
            parameter=name,
        )
    return array.astype(float)


def check_weights(name: str, weights: FloatArray) -> None:
    is_valid = (weights >= 0) & (weights < np.inf)
    check_elements(name, weights, ~is_valid, "must be finite and not negative")


def _align_to_outcomes(name: str, values: Any, support: Support, fill_value: float | None) -> Any:
    index, variables = get_index(values), list(support.axes)
    if index is None and not isinstance(values, Mapping):
        return values
    if index is not None:
        if support.row_index is not None and index.equals(support.row_index):
            # The outcomes and the values are two columns of one frame.
            return np.asarray(values)
        if hasattr(values, "columns") and len(variables) == 2:
            return _align_crosstab(name, values, support, fill_value)
        if len(variables) > 1 and set(index.names) == set(variables):
            values = values.reorder_levels(variables)
    return align_by_label(name, values, support.list_outcomes(), "outcomes", fill_value=fill_value)


def _align_crosstab(name: str, frame: Any, support: Support, fill_value: float | None) -> Any:
    row_variable, column_variable = support.axes
    if frame.index.name == column_variable or frame.columns.name == row_variable:
        frame = frame.T

    def align_rows(values: Any, variable: str) -> Any:
        labels = support.finite_axes[variable].tolist()
        return align_by_label(name, values, labels, f"values of {variable}", fill_value=fill_value)

    aligned_rows = type(frame)(align_rows(frame, row_variable), columns=frame.columns)
    return align_rows(aligned_rows.T, column_variable).T
