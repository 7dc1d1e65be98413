"""A local solver run from several seeded starts, for problems that are not convex."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from leastbias.errors import Infeasible, NotConverged

Solution = TypeVar("Solution")


class LocalMaximum(NamedTuple, Generic[Solution]):
    solution: Solution
    value: float
    agreed: int  # the number of starts that ended here


class MultistartResult(NamedTuple, Generic[Solution]):
    """The outcome of a search from several starts.

    Attributes
    ----------
    maxima : tuple of LocalMaximum
        The distinct maxima, the highest first.
    starts : int
        The number of starts that were run.
    proven : bool
        Whether the highest reached the upper bound, and so is the global maximum.
    """

    maxima: tuple[LocalMaximum[Solution], ...]
    starts: int
    proven: bool

    @property
    def best(self) -> LocalMaximum[Solution]:
        return self.maxima[0]


def maximize_multistart(
    maximize_local: Callable[[int, "np.random.Generator"], tuple[Solution, float]],
    start_count: int,
    *,
    seed: int = 0,
    tolerance: float = 1e-6,
    upper_bound: float = np.inf,
    is_same: Callable[[Solution, Solution], bool] = lambda first, second: True,
    progress: Callable[[int, int], None] | None = None,
) -> MultistartResult[Solution]:
    """Call `maximize_local(start_index, rng)` for each start, and collect the maxima.

    Two starts agree if their values are within `tolerance` and their solutions satisfy `is_same`.
    The search stops early at a value within `tolerance` of `upper_bound`. A start that fails is
    skipped; if all fail, the first error is raised.
    """
    rng = np.random.default_rng(seed)
    maxima: list[LocalMaximum[Solution]] = []
    errors: list[Exception] = []
    completed_count, is_global = 0, False
    while completed_count < start_count and not is_global:
        try:
            solution, value = maximize_local(completed_count, rng)
        except (Infeasible, NotConverged) as error:
            errors.append(error)
        else:
            for index, maximum in enumerate(maxima):
                if abs(value - maximum.value) <= tolerance and is_same(solution, maximum.solution):
                    maxima[index] = maximum._replace(agreed=maximum.agreed + 1)
                    break
            else:
                maxima.append(LocalMaximum(solution, value, 1))
            is_global = value >= upper_bound - tolerance
        completed_count += 1
        if progress:
            progress(completed_count, start_count)
    if not maxima:
        raise errors[0]
    maxima.sort(key=lambda maximum: -maximum.value)
    return MultistartResult(tuple(maxima), completed_count, is_global)
