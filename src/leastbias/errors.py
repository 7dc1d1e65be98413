"""Exception classes, each with the exit code that the command line returns for it."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any


class LeastBiasError(Exception):
    """Base class of the errors whose message is written for the user."""

    exit_code = 1


class InputError(LeastBiasError, ValueError):
    """An argument or a file is invalid.

    Attributes
    ----------
    parameter : str or None
        The Python parameter that is invalid, or that would resolve the error. The message writes
        it in backticks, which the command line replaces by its flag.
    location : str or None
        The file, and where known the row and column, as in ``"poll.csv, row 5, column 'age'"``.
    """

    exit_code = 2

    def __init__(
        self, message: str, *, parameter: str | None = None, location: str | None = None
    ) -> None:
        super().__init__(message)
        self.parameter = parameter
        self.location = location


class Infeasible(LeastBiasError):
    """The facts contradict each other.

    Attributes
    ----------
    conflict : tuple
        An irreducible infeasible subset: column indices from `solve`, and otherwise the text of
        the facts.
    nearest : tuple of float
        For each member of `conflict`, a target such that together they are feasible.
    certificate : tuple of float
        From the core, the normal d of a separating hyperplane over the columns in `conflict`:
        d·E[f] exceeds d·targets for every distribution. Empty if none was computed.
    """

    exit_code = 3

    def __init__(
        self,
        message: str,
        conflict: Sequence[Any] = (),
        nearest: Sequence[float] = (),
        certificate: Sequence[float] = (),
    ) -> None:
        super().__init__(message)
        self.conflict = tuple(conflict)
        self.nearest = tuple(nearest)
        self.certificate = tuple(certificate)


class NoMaximum(LeastBiasError):
    """The facts are feasible, but no distribution attains the greatest entropy."""

    exit_code = 3


class NotConverged(LeastBiasError):
    """The solver's result failed the optimality check.

    Attributes
    ----------
    residual : float
        The largest scaled residual of the optimality conditions, or NaN if it is not known.
    """

    exit_code = 4

    def __init__(self, message: str, residual: float = float("nan")) -> None:
        super().__init__(message)
        self.residual = residual


def require_extra(module_name: str, extra: str) -> Any:
    """Import a module that only `extra` installs, or raise with the install command."""
    try:
        return import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}, which is not installed. In the leastbias directory, run: "
            f'pip install ".[{extra}]"'
        ) from None
