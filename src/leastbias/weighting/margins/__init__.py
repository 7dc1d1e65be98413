"""Margins: the target share or count of each level of a column, or of several columns crossed."""

from leastbias.weighting.margins.margin import (
    Level,
    Margin,
    format_level,
    normalize_label,
    split_by_group,
)
from leastbias.weighting.margins.readers import read_margins
from leastbias.weighting.margins.shares import convert_to_shares

__all__ = [
    "Level",
    "Margin",
    "convert_to_shares",
    "format_level",
    "normalize_label",
    "read_margins",
    "split_by_group",
]
