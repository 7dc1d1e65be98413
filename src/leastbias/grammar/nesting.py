"""Whether one fitted grammar is a special case of another, judged by their violations."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from leastbias.core import ConditionalLogit
from leastbias.grammar.fitting import FittedGrammar
from leastbias.grammar.tableaux import Tableaux
from leastbias.types import FloatArray, IndexArray

# A column of violation differences with a smaller norm is round-off, and is not normalized.
_MIN_COLUMN_NORM = 1e-9
# The largest distance from a cone at which a unit vector counts as inside it.
_CONE_TOLERANCE = 1e-7


class AlignedFit(NamedTuple):
    """A fit, and the order of its rows that matches the other fits of a comparison."""

    fit: FittedGrammar
    rows: IndexArray


class Nesting(NamedTuple):
    is_nested: bool
    is_on_boundary: bool  # the smaller model needs weights of the larger at their bound of zero


def align_rows(reference: Tableaux, other: Tableaux) -> IndexArray | None:
    """Return the row of `other` for each row of `reference`, or None if their data differ."""
    identity = np.arange(len(reference.counts))
    if reference.candidates is other.candidates and reference.counts is other.counts:
        return identity
    reference_keys, other_keys = _create_row_keys(reference), _create_row_keys(other)
    if sorted(reference_keys) == sorted(other_keys):
        reference_order, other_order = (
            np.array(sorted(identity.tolist(), key=keys.__getitem__))
            for keys in (reference_keys, other_keys)
        )
        return other_order[np.argsort(reference_order)]
    has_same_sizes = np.array_equal(reference.sizes, other.sizes)
    return identity if has_same_sizes and np.array_equal(reference.counts, other.counts) else None


def _create_row_keys(tableaux: Tableaux) -> list[tuple[str, int, str, float]]:
    """Identify each row by its input, that input's trial number, its candidate and its count."""
    trial_counts: Counter[str] = Counter()
    keys = []
    for name, span in zip(tableaux.inputs, tableaux.spans, strict=True):
        trial_counts[name] += 1
        for row in span:
            keys.append((name, trial_counts[name], tableaux.candidates[row], tableaux.counts[row]))
    return keys


def classify_nesting(smaller: AlignedFit, larger: AlignedFit) -> Nesting:
    """Test whether `larger` can produce every harmony difference that `smaller` can.

    Names are ignored, so a model that merges two constraints into one is nested too.
    """
    smaller_generators, smaller_offset = _get_harmony_cone(smaller)
    larger_generators, larger_offset = _get_harmony_cone(larger)
    tableaux = smaller.fit.tableaux
    labels = tableaux.groups.labels[smaller.rows]
    sizes = np.diff(np.flatnonzero(np.diff(labels, prepend=-1, append=-1)))
    columns = np.column_stack(
        [smaller_offset - larger_offset, smaller_generators, larger_generators]
    )
    differences = ConditionalLogit(columns, tableaux.counts[smaller.rows], sizes).values
    r_factor = np.linalg.qr(differences, mode="r")
    norms = np.linalg.norm(r_factor, axis=0)
    r_factor /= np.where(norms > _MIN_COLUMN_NORM, norms, 1.0)
    required, available = np.hsplit(r_factor, [1 + smaller_generators.shape[1]])
    is_interior = _is_in_cone(-available, np.hstack([available, -required]))
    return Nesting(_is_in_cone(required, available), not is_interior)


def _get_harmony_cone(aligned: AlignedFit) -> tuple[FloatArray, FloatArray]:
    """Return the generators of the cone of attainable harmonies, and its offset."""
    fit = aligned.fit
    free_mask = fit.regularization.get_free_mask(len(fit.vector))
    violations = fit.tableaux.violations[aligned.rows]
    generators = violations[:, free_mask]
    if fit.regularization.negative:
        generators = np.hstack([generators, -generators])
    return generators, violations @ np.where(free_mask, 0.0, fit.vector)


def _is_in_cone(vectors: FloatArray, generators: FloatArray) -> bool:
    from scipy.optimize import nnls

    generators = np.column_stack([generators, np.zeros(len(generators))])  # nnls needs a column
    return all(nnls(generators, vector)[1] < _CONE_TOLERANCE for vector in vectors.T)
