"""Column names that SPSS and Stata accept."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple


class _NameRules(NamedTuple):
    invalid_characters: str
    needs_prefix: str  # an invalid first character, or a reserved word
    max_bytes: int
    fold_case: Callable[[str], str]


_RULES = {
    "sav": _NameRules(
        r"[^\w.@#$]+|\.$",
        r"(?i)[\d_.#$].*|all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with",
        max_bytes=64,
        fold_case=str.casefold,
    ),
    "dta": _NameRules(
        r"\W+",
        r"(\d|str\d).*|_(all|b|coef|cons|n|N|pi|pred|rc|skip)"
        r"|byte|double|float|if|in|int|long|strL|using|with",
        max_bytes=32,
        fold_case=str,
    ),
}


def create_variable_names(column_names: Sequence[str], file_format: str) -> list[str]:
    """Return a valid and distinct name for each column. A name that is valid is kept."""
    rules = _RULES[file_format]

    def create_name(name: str, suffix: str = "") -> str:
        if re.search(rules.invalid_characters, name):
            name = re.sub(rules.invalid_characters, "_", name).strip("_")
        if not name or re.fullmatch(rules.needs_prefix, name):
            name = f"v_{name}" if name else "unnamed"
        stem = name.encode()[: rules.max_bytes - len(suffix)].decode(errors="ignore")
        return stem.rstrip(".") + suffix

    names = list(map(create_name, column_names))
    used_names = set()
    for index in sorted(range(len(names)), key=lambda index: names[index] != column_names[index]):
        repeat_count = 1
        while rules.fold_case(names[index]) in used_names:
            repeat_count += 1
            names[index] = create_name(column_names[index], f"_{repeat_count}")
        used_names.add(rules.fold_case(names[index]))
    return names
