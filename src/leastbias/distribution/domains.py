"""The choice between summation and quadrature."""

from collections.abc import Sequence

from leastbias.distribution.densities import LogDensity
from leastbias.distribution.discrete import DiscreteDomain
from leastbias.distribution.model import Domain
from leastbias.distribution.support import Support
from leastbias.facts import LinearConstraint


def create_domain(
    support: Support, prior: LogDensity, hints: Sequence[LinearConstraint] = ()
) -> Domain:
    """`hints` indicate where on an interval the distribution will lie."""
    if support.is_finite:
        return DiscreteDomain(support, prior)
    from leastbias.distribution.continuous.domain import ContinuousDomain

    return ContinuousDomain(support, prior, hints)
