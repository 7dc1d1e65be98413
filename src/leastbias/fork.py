"""Detection of a forked process, in which Polars would deadlock on its inherited thread pool."""

import os
import sys

_has_inherited_polars = False


def can_use_polars() -> bool:
    return not _has_inherited_polars


def _record_fork() -> None:
    global _has_inherited_polars
    _has_inherited_polars = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_record_fork)
