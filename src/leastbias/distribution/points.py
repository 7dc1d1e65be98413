"""The arguments of the SciPy-style methods: evaluation points and random states."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from leastbias.distribution.support import Support
from leastbias.errors import InputError
from leastbias.labels import align_arguments, align_by_label, get_index
from leastbias.validation import as_real_array

# In quotes, since importing numpy.random would lengthen the command's start-up.
RandomState: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"

# SciPy's names for the point, in continuous and in discrete distributions.
_SCIPY_PARAMETERS = {"x", "k"}


def create_generator(random_state: RandomState) -> "np.random.Generator":
    """Return a generator. As in SciPy, None stands for the state that `np.random.seed` sets."""
    seed: Any = random_state
    if random_state is None:
        seed = np.random.randint(2**31, size=4)  # noqa: NPY002
    elif isinstance(random_state, np.random.RandomState):
        seed = random_state.randint(2**31, size=4)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(
            "`random_state` must be a nonnegative integer or a NumPy generator, not "
            f"{random_state!r:.60}.",
            parameter="random_state",
        ) from None


def parse_points(
    support: Support, positional: Sequence[Any], named: Mapping[str, Any]
) -> tuple[dict[str, Any], tuple[int, ...]]:
    """Return a flat column for each variable, and the shape to which the arguments broadcast."""
    names = list(support.axes)
    if len(names) == len(named) == 1 and not positional and named.keys() <= _SCIPY_PARAMETERS:
        positional, named = list(named.values()), {}
    if len(positional) == 1 < len(names) and not named:
        positional = _split_variables(positional[0], names)
    values = {**dict(zip(names, positional, strict=False)), **named}
    if len(positional) + len(named) != len(names) or values.keys() != set(names):
        message = f"Give one value for each variable: {', '.join(names)}."
        raise InputError(message, parameter="point")
    indexes = [index for index in map(get_index, values.values()) if index is not None]
    if len(indexes) > 1:
        # Several Series describe the same points, in the order of the first.
        values = dict(zip(values, align_arguments(indexes[0], "points", **values), strict=True))
    arrays = np.broadcast_arrays(*(_parse_column(support, name, values[name]) for name in names))
    return {name: array.ravel() for name, array in zip(names, arrays, strict=True)}, arrays[0].shape


def _parse_column(support: Support, name: str, values: Any) -> Any:
    if not support.is_numeric(name):
        return np.asarray(values, dtype=str)
    return support.snap_numbers(name, as_real_array(name, values).astype(float, copy=False))


def _split_variables(points: Any, names: list[str]) -> list[Any]:
    """Return the values of each variable: by label if there are labels, else by the last axis."""
    if get_index(points) is not None:
        return list(align_by_label("point", points.T, names, "variables"))
    if isinstance(points, Mapping) or hasattr(points, "columns"):
        labels = list(points if isinstance(points, Mapping) else points.columns)
        indices = {label: index for index, label in enumerate(labels)}
        order = align_by_label("point", indices, names, "variables")
        return [points[labels[index]] for index in order]
    return list(np.moveaxis(np.array(points, dtype=object, ndmin=1), -1, 0))
