"""The ratio of a row's probability to its prior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.features.sources import BlockSource, RowView
from leastbias.core.protocols import Evaluation, RowEvaluation
from leastbias.types import FloatArray

Result = TypeVar("Result")


class RatioBounds(NamedTuple):
    """Bounds on p / m, where the prior m sums to one."""

    low: float = 0.0
    high: float = np.inf

    @property
    def log_limits(self) -> tuple[float, float]:
        return np.log(self.low) if self.low else -np.inf, np.log(self.high)

    def clip_logs(self, log_ratios: FloatArray) -> FloatArray:
        return log_ratios.clip(*self.log_limits)


class RatioFunction(NamedTuple):
    """p / m = clip(exp(−intercept − λ·f)) / exp(log_divisor), as a rule for any partition."""

    multipliers: FloatArray
    intercept: float
    bounds: RatioBounds
    log_divisor: float
    view: RowView

    def compute_logs(self, block: FeatureBlock) -> FloatArray:
        """Return ln(p / m) for rows as they were read, and -inf outside the support."""
        block = self.view.shift_block(block)
        logits = self.view.transform_block(block).matvec(-self.multipliers)
        log_ratios = self.bounds.clip_logs(logits - self.intercept)
        if self.view.predicates:
            log_ratios[~self.view.compute_mask(block)] = -np.inf
        return log_ratios - self.log_divisor

    def compute_log_probabilities(self, block: FeatureBlock) -> FloatArray:
        return self.compute_logs(block) + block.get_log_prior()


@dataclass(eq=False, repr=False)
class RatioEvaluation(RowEvaluation):
    """An evaluation that also gives its probabilities as a rule, as that of streamed rows must."""

    ratios: RatioFunction

    @classmethod
    def from_ratios(
        cls, evaluation: Evaluation, ratios: RatioFunction, source: BlockSource
    ) -> "RatioEvaluation":
        """`ratios` applies to the rows of `source` as they were read."""

        def compute_logs() -> FloatArray:
            rule = ratios._replace(view=RowView())
            return np.concatenate(source.map_blocks(rule.compute_log_probabilities))

        return cls(
            evaluation.value,
            evaluation.gradient,
            evaluation.compute_hessian,
            lambda: np.exp(compute_logs()),
            compute_logs,
            ratios,
        )


def map_with_probabilities(
    source: BlockSource,
    evaluation: Evaluation,
    function: Callable[[FeatureBlock, FloatArray], Result],
) -> Sequence[Result]:
    """Return `function(block, its probabilities)` for each block of an untransformed `source`.

    `evaluation` may be that of the same rows with transformed columns.
    """
    if source.is_in_memory:
        assert isinstance(evaluation, RowEvaluation)
        return [function(source.local_block, evaluation.compute_probabilities())]
    assert isinstance(evaluation, RatioEvaluation)
    rule = evaluation.ratios._replace(view=RowView(transform=evaluation.ratios.view.transform))
    return source.map_blocks(
        lambda block: function(block, np.exp(rule.compute_log_probabilities(block)))
    )
