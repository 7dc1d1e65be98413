"""Lookup of constraints, inputs and languages by name."""

from collections import Counter
from collections.abc import Sequence

from leastbias.errors import InputError
from leastbias.io.tables import clean_label
from leastbias.validation import suggest_name


class NameLookup:
    """Maps a name to its index: exactly, or else in any letter case if that is unambiguous.

    Parameters
    ----------
    noun : str
        What the names refer to, for error messages.
    *name_lists : sequence of str
        Parallel lists, such as long and short names. An earlier list takes priority.
    """

    def __init__(self, noun: str, *name_lists: Sequence[str]) -> None:
        self._noun = noun
        self._exact_indices: dict[str, int] = {}
        self._normalized_indices: dict[str, int] = {}
        for names in name_lists:
            spelling_counts = Counter(map(_normalize_name, set(names)))
            for index, name in enumerate(names):
                self._exact_indices.setdefault(name, index)
                if spelling_counts[normalized_name := _normalize_name(name)] == 1:
                    self._normalized_indices.setdefault(normalized_name, index)

    def find_index(self, name: str) -> int | None:
        if name in self._exact_indices:
            return self._exact_indices[name]
        return self._normalized_indices.get(_normalize_name(name))

    def get_index(
        self, name: str, *, parameter: str | None = None, location: str | None = None
    ) -> int:
        """Like `find_index`, but raise `InputError`, suggesting a name, for an unknown one."""
        index = self.find_index(name)
        if index is None:
            prefix = f"{location}: there" if location else "There"
            suggestion = suggest_name(str(name), self._exact_indices)
            message = f"{prefix} is no {self._noun} {name!r}. {suggestion}"
            raise InputError(message, parameter=parameter, location=location)
        return index


def _normalize_name(name: str) -> str:
    return clean_label(str(name)).casefold()
