"""Distributions from facts, on finite sets, intervals and their products.

`api` parses the arguments, `solver` solves the facts on a `Domain` (`discrete` or `continuous`),
and `result` wraps the resulting `Model`. Modules that a small finite problem does not need are
imported on first use, which keeps the command's start-up short.
"""

from leastbias.distribution.api import maxent, tilt
from leastbias.distribution.result import Distribution
from leastbias.distribution.support import Interval

__all__ = ["Distribution", "Interval", "maxent", "tilt"]
