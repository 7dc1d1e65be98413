"""A problem for `maxent` or `tilt` as data, and the TOML file that holds one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from leastbias.distribution.api import maxent, tilt
from leastbias.distribution.result import Distribution
from leastbias.distribution.support import Support
from leastbias.distribution.support_parser import parse_support, split_named_axes
from leastbias.errors import InputError
from leastbias.facts import parse_expression
from leastbias.types import PathLike
from leastbias.validation import suggest_name

if TYPE_CHECKING:
    from leastbias.distribution.grouped import GroupedDistributions

VERSION = 1
# Apart from "version", these keys of the file format are also the fields of `Problem`.
_KEY_TYPES: dict[str, tuple[type, ...]] = {
    "version": (int,),
    "title": (str,),
    "over": (str, list, dict),
    "facts": (list, str),
    "multipliers": (dict,),
    "prior": (str, list, dict),
    "likelihood": (str, list, dict),
    "data": (str, list),
    "by": (str,),
    "shared": (list, str),
    "evaluate": (list, str),
}
_TYPE_NAMES: dict[type, str] = {str: "text", list: "a list", dict: "a table"}
# In TOML, whatever follows a [table] belongs to it. These keys are unlikely to name variables.
_TOP_LEVEL_KEYS = {"facts", "shared", "likelihood", "prior"}


class Problem(NamedTuple):
    """The keys of a problem file, with values as TOML or the command line gives them."""

    over: Any
    facts: Sequence[str] = ()
    multipliers: Mapping[str, float] | None = None
    prior: Any = None
    likelihood: Any = None
    data: Any = None
    by: str | None = None
    shared: Sequence[str] = ()
    evaluate: Sequence[str] = ()
    title: str = ""

    def solve(self) -> tuple[Distribution, Distribution | None]:
        """Return the solution without groups, and its posterior if there is a likelihood."""
        support = parse_support(self.over)
        prior = parse_weights(self.prior, support)
        likelihood = parse_weights(self.likelihood, support)
        if not self.multipliers:
            result = maxent(support, self.facts, prior=prior, data=self.data, shared=self.shared)
        elif self.facts or self.shared or self.data is not None:
            raise InputError("Give facts or multipliers, not both.", parameter="multipliers")
        else:
            result = tilt(support, self.multipliers, prior=prior)
        return result, None if likelihood is None else result.update(likelihood)

    def solve_by_group(self) -> "GroupedDistributions":
        """Return the solution of a problem that has `by`."""
        assert self.by is not None
        if self.likelihood is not None or self.multipliers:
            message = "A likelihood or multipliers cannot be combined with `by`."
            raise InputError(message, parameter="by")
        support = parse_support(self.over)
        prior = parse_weights(self.prior, support)
        return maxent(
            support, self.facts, prior=prior, data=self.data, by=self.by, shared=self.shared
        )


def read_problem(path: PathLike) -> Problem:
    """Read a problem file. The path of its data is relative to it."""
    from leastbias.io.files import read_text

    problem = parse_problem(read_text(path), str(path))
    if isinstance(problem.data, str):
        return problem._replace(data=Path(path).parent / problem.data)
    return problem


def parse_problem(text: str, file_name: str) -> Problem:
    import tomllib

    try:
        content = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file_name} is not valid TOML: {error}.", location=file_name) from None
    version = content.pop("version", VERSION)
    if str(version) not in (f"{VERSION}", f"{VERSION}.0"):
        reason = f"it has version {version!r}, and this release reads version {VERSION}."
        raise _create_error(file_name, "version", reason)
    for key, value in content.items():
        _validate_entry(file_name, key, value)
    if "over" not in content:
        reason = 'the support is missing. Add a line such as over = "1..6".'
        raise _create_error(file_name, "over", reason)
    for key in ("facts", "shared", "evaluate"):
        if isinstance(content.get(key), str):
            content[key] = [content[key]]
    over = content["over"]
    if isinstance(over, list) and over and all(isinstance(v, str) and "=" in v for v in over):
        content["over"] = split_named_axes(over)
    return Problem(**content)


def parse_weights(value: Any, support: Support) -> Any:
    """Read "1,2,1/2" as numbers, and a table's keys, which TOML makes text, as outcomes."""
    if isinstance(value, str) and "," in value and "(" not in value:
        return [parse_expression(item, {}).arguments[0] for item in value.split(",")]
    if not isinstance(value, dict):
        return value
    if support.is_univariate and support.is_finite:
        outcomes = {str(outcome): outcome for outcome in support.list_outcomes()}
        value = {outcomes.get(key, key): item for key, item in value.items()}
    return {
        key: parse_weights(item, support.select_axis(key)) if key in support.axes else item
        for key, item in value.items()
    }


def _validate_entry(file_name: str, key: str, value: Any) -> None:
    if key not in _KEY_TYPES:
        hint = suggest_name(key, _KEY_TYPES, format_name=str)
        raise _create_error(file_name, key, f"there is no key {key!r}. {hint}")
    if not isinstance(value, _KEY_TYPES[key]):
        expected = " or ".join(_TYPE_NAMES[allowed] for allowed in _KEY_TYPES[key])
        raise _create_error(file_name, key, f"{key} must be {expected}.")
    if isinstance(value, dict) and (misplaced := _TOP_LEVEL_KEYS & set(value)):
        reason = f"{min(misplaced)} is inside the table [{key}]. Move it above that line."
        raise _create_error(file_name, min(misplaced), reason)


def _create_error(file_name: str, key: str, reason: str) -> InputError:
    return InputError(f"{file_name}: {reason}", location=f"{file_name}, key {key!r}")
