"""Reweighting tables: raking, entropy balancing, entropy pooling and ensemble reweighting."""

from leastbias.notes import Note
from leastbias.weighting.api import reweight
from leastbias.weighting.bme import read_ensemble
from leastbias.weighting.estimates import Estimate
from leastbias.weighting.infeasibility import Unbalanced
from leastbias.weighting.result import Reweighting

__all__ = ["Estimate", "Note", "Reweighting", "Unbalanced", "read_ensemble", "reweight"]
