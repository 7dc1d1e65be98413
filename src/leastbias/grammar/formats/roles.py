"""The roles of the columns that are not constraints: input, output, count and so on."""

import re
from collections.abc import Sequence

from leastbias.errors import InputError

# Maps "input", "output", "count", "hidden", "tableau" or "tableau_count" to a column index.
Roles = dict[str, int]

_FORM_SUFFIX = r"[\W_]?(forms?|rep\w*)?"
_ROLE_LABELS = {
    "input": rf"inputs?|urs?|underlying{_FORM_SUFFIX}",
    "output": rf"outputs?|srs?|cand(idates?)?|(surface|overt){_FORM_SUFFIX}",
    "hidden": r"hidden([\W_]?structure)?|hr",
    "count": r"freq.*|counts?|prob.*|obs((erv|prob|freq|count|[\W_]).*)?|tokens?|winner|p|n|#",
    "tableau": r"tableau|trial",
    "tableau_count": r"tab(leau)?[\W_]?(prob|freq|count|weight)\w*",
}
_ROLE_REGEXES = {role: re.compile(rf"({label}):?", re.I) for role, label in _ROLE_LABELS.items()}
_CONSTRAINT_NAME = re.compile(
    r"\*|(?i:max|dep|ident|onset|align|agree|parse|faith|ocp|no.?coda)(?![a-z])|No[A-Z]"
)
# A label this short, such as N or P, is also a plausible name for a constraint.
_MAX_SHORT_LABEL_LENGTH = 2
# Input, output and count precede the constraints in OTSoft and maxent.ot.
FIRST_CONSTRAINT_COLUMN = 3


def find_labelled_columns(names: Sequence[str]) -> Roles:
    """Return the first column whose name is a label of each role."""
    roles = {}
    for role, regex in _ROLE_REGEXES.items():
        for index, name in enumerate(names):
            if regex.fullmatch(name):
                roles[role] = index
                break
    return roles


def has_input_and_output(roles: Roles) -> bool:
    return "input" in roles and "output" in roles


def is_role_label(name: str) -> bool:
    """Return whether `name` labels a role, and is too long to be mistaken for a constraint."""
    return len(name) > _MAX_SHORT_LABEL_LENGTH and bool(find_labelled_columns([name]))


def infer_roles(names: Sequence[str], location: str) -> tuple[Roles, list[str]]:
    """Assign roles by label or, failing that, by position. Also return notes on the assignment."""
    if not any(names[:FIRST_CONSTRAINT_COLUMN]):
        return {"input": 0, "output": 1, "count": 2}, []
    labelled = find_labelled_columns(names)
    is_labelled = has_input_and_output(labelled)
    if is_labelled and (labelled["input"], labelled["output"]) != (0, 1):
        return _assign_parse_column(labelled, names, location)
    if labelled.get("input") == 1 or labelled.get("output") == 0:
        raise InputError(
            f"{location}: the first two columns, {names[0]!r} and {names[1]!r}, are not input and "
            "candidate. Name the columns of the inputs and the candidates Input and Output.",
            location=location,
        )
    roles = {"input": 0, "output": 1}
    for role, index in sorted(labelled.items(), key=lambda item: item[1]):
        is_adjacent = index == len(roles) or (role, index) == ("hidden", FIRST_CONSTRAINT_COLUMN)
        if role not in roles and (is_adjacent or (is_labelled and is_role_label(names[index]))):
            roles[role] = index
    roles, notes = _assign_parse_column(roles, names, location)
    if 2 in roles.values():
        return roles, notes
    if "count" in roles:
        notes.append(f"{location}: column {names[roles['count']]!r} was read as the counts.")
    elif names[2] and (_CONSTRAINT_NAME.match(names[2]) or not any(names[:2])):
        notes.append(f"{location}: the third column, {names[2]!r}, was read as a constraint.")
    else:
        roles["count"] = 2
        if names[2]:
            notes.append(f"{location}: the third column, {names[2]!r}, was read as the counts.")
    return roles, notes


def _assign_parse_column(
    roles: Roles, names: Sequence[str], location: str
) -> tuple[Roles, list[str]]:
    """Beside a column of surface forms, GLaPL's column `candidate` holds their parses."""
    folded_names = [name.casefold() for name in names]
    if "hidden" in roles or not {"candidate", "surface"} <= set(folded_names):
        return roles, []
    parse_roles = {
        "output": folded_names.index("surface"),
        "hidden": folded_names.index("candidate"),
    }
    note = f"{location}: each candidate was read as a parse of its form in the column 'surface'."
    return roles | parse_roles, [note]
