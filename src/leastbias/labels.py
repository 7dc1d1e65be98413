"""Matching labelled input (a pandas Series or DataFrame, or a mapping) by label."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from leastbias.errors import InputError
from leastbias.notes import emit_note
from leastbias.report import format_list

_MAX_LISTED_LABELS = 5


def get_index(values: Any) -> Any:
    """Return the pandas index of `values`, or None. The `index` of a list is a method."""
    index = getattr(values, "index", None)
    return index if hasattr(index, "tolist") else None


def get_labels(values: Any) -> list[Hashable] | None:
    """Return the keys of a mapping or the index of a pandas object, or None if unlabelled."""
    if isinstance(values, Mapping):
        return list(values)
    index = get_index(values)
    return None if index is None else index.tolist()


def align_by_label(
    name: str, values: Any, labels: Sequence[Hashable], noun: str, *, fill_value: Any = None
) -> Any:
    """Return labelled `values` as an array whose first axis is in the order of `labels`.

    Unlabelled `values` are returned unchanged. The default index of pandas states no labels, so
    where it does not match `labels`, the values keep their order and a note says so.

    Parameters
    ----------
    name : str
        The parameter, for messages.
    values : Series, DataFrame, mapping or array_like
    labels : sequence
        The expected labels.
    noun : str
        What `labels` identify, in the plural, such as "outcomes".
    fill_value : optional
        The value for a label that `values` omits. By default an omitted label is an error.

    Raises
    ------
    InputError
        If a label is unknown, omitted or repeated.
    """
    actual_labels, labels = get_labels(values), list(labels)
    if actual_labels is None:
        return values
    array = np.asarray(list(values.values()) if isinstance(values, Mapping) else values)
    if actual_labels == labels:
        return array
    row_of_label = {label: row for row, label in enumerate(actual_labels)}
    expected_labels = set(labels)
    unknown = [label for label in row_of_label if label not in expected_labels]
    if unknown and len(array) == len(labels) and _has_default_index(values):
        emit_note(f"`{name}` has the default index, so it was matched to the {noun} by position.")
        return array
    if unknown:
        raise _create_error(name, f"has labels that are not among the {noun}", unknown)
    for sequence in (actual_labels, labels):
        if repeated := [label for label, count in Counter(sequence).items() if count > 1]:
            raise _create_error(name, f"cannot be matched to the {noun}: labels repeat", repeated)
    if omitted := [label for label in labels if label not in row_of_label]:
        if fill_value is None:
            raise _create_error(name, f"has no value for some {noun}", omitted)
        array = np.concatenate([array, np.full((1, *array.shape[1:]), fill_value)])
    return array[[row_of_label.get(label, -1) for label in labels]]


def align_arguments(labels: Any, noun: str, **arguments: Any) -> list[Any]:
    """Return each of `arguments` in the order of `labels`, which may be a pandas index.

    If `labels` is None, nothing defines an order, so labelled arguments must agree on theirs.
    """
    aligned, reference = [], None
    for name, values in arguments.items():
        index = get_index(values)
        if labels is None and index is not None:
            if reference is not None and not index.equals(get_index(arguments[reference])):
                raise InputError(
                    f"`{name}` and `{reference}` have different indexes, and the {noun} have no "
                    "labels to match them to. Label those too, or pass arrays.",
                    parameter=name,
                )
            reference = name
        elif labels is not None and (index is not None or isinstance(values, Mapping)):
            # Comparing two pandas indexes takes no time, unlike listing millions of labels.
            is_aligned = index is not None and hasattr(labels, "equals") and index.equals(labels)
            values = values if is_aligned else align_by_label(name, values, labels, noun)
        aligned.append(values)
    return aligned


def _has_default_index(values: Any) -> bool:
    index = get_index(values)
    return (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1)


def _create_error(name: str, reason: str, labels: Sequence[Hashable]) -> InputError:
    listed = format_list([repr(label) for label in labels], _MAX_LISTED_LABELS)
    return InputError(
        f"`{name}` {reason}: {listed}. To match by position, pass an array.",
        parameter=name,
        location=f"{name}[{labels[0]!r}]",
    )
