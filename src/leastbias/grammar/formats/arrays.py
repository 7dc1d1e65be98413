"""Tableaux from arrays and lists of names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from leastbias.errors import InputError
from leastbias.grammar.data import (
    MAX_COPIED_CELLS,
    MAX_MAGNITUDE,
    TableauData,
    validate_constraint_names,
)
from leastbias.io.tables import clean_label
from leastbias.types import FloatArray
from leastbias.validation import as_real_array, check_elements


def parse_arrays(
    violations: ArrayLike,
    counts: ArrayLike,
    sizes: ArrayLike,
    constraints: Sequence[str] | None,
    inputs: Sequence[str] | None,
    candidates: Sequence[str] | None,
    parses: Sequence[str] | None,
) -> TableauData:
    """Validate the arguments of `Tableaux.from_arrays`."""
    violations = _validate_array("violations", violations, ndim=2)
    counts = _validate_array("counts", counts, ndim=1)
    sizes = _validate_array("sizes", sizes, ndim=1)
    row_count, constraint_count = violations.shape
    check_elements("sizes", sizes, (sizes < 1) | (sizes % 1 != 0), "must be a positive integer")
    check_elements("counts", counts, counts < 0, "must not be negative")
    if not row_count == len(counts) == sizes.sum():
        raise InputError(
            f"`violations` has {row_count:,} rows, `counts` has {len(counts):,}, and `sizes` adds "
            f"up to {sizes.sum():,.0f}. All three must be the number of candidates.",
            parameter="sizes" if row_count == len(counts) else "counts",
        )
    names = tuple(_validate_names("constraints", constraints, constraint_count, "C"))
    validate_constraint_names(names, "violations")
    return TableauData(
        violations,
        counts,
        sizes.astype(np.intp),
        names,
        _validate_names("inputs", inputs, len(sizes), "input"),
        _validate_names("candidates", candidates, row_count, "candidate"),
        parses=None if parses is None else _validate_names("parses", parses, row_count, ""),
    )


def _validate_array(parameter: str, raw_values: Any, ndim: int) -> FloatArray:
    if hasattr(raw_values, "toarray"):
        raw_values = raw_values.toarray()
    values = np.asarray(as_real_array(parameter, raw_values), float, "C")
    if values.ndim != ndim or not values.size:
        message = f"`{parameter}` must be a non-empty {ndim}-D array; its shape is {values.shape}."
        raise InputError(message, parameter=parameter)
    # One pass without a temporary array rules out NaN and large values in nearly all input.
    if not np.vdot(values, values) < MAX_MAGNITUDE**2:
        is_invalid = ~(np.abs(values) < MAX_MAGNITUDE)
        check_elements(parameter, values, is_invalid, f"must be finite and below {MAX_MAGNITUDE:g}")
    return values.copy() if values.size <= MAX_COPIED_CELLS else values.view()


def _validate_names(
    parameter: str, names: Sequence[str] | None, count: int, default_prefix: str
) -> Sequence[str]:
    if names is None:
        return _NumberedNames(default_prefix, range(1, count + 1))
    if len(names) != count:
        message = f"`{parameter}` has {len(names):,} names where {count:,} are needed."
        raise InputError(message, parameter=parameter)
    return tuple(clean_label(str(name)) for name in names)


@dataclass(frozen=True)
class _NumberedNames(Sequence[str]):
    """Default names, which are formatted on demand because there may be millions."""

    prefix: str
    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...
    def __getitem__(self, index: int | slice) -> str | Sequence[str]:
        if isinstance(index, slice):
            return _NumberedNames(self.prefix, self.numbers[index])
        return f"{self.prefix}{self.numbers[index]}"
