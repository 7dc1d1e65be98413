"""Saved grammars: versioned JSON, or the weights in the MaxEnt Grammar Tool's output."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

from leastbias.errors import InputError
from leastbias.grammar.formats.grammar_tool import find_tool_weights
from leastbias.io.files import atomic_write, read_text
from leastbias.io.tables import clean_label
from leastbias.io.tables.numbers import parse_number
from leastbias.types import PathLike

_FORMAT_NAME, _FORMAT_VERSION = "leastbias grammar", 1


def write_saved_grammar(
    content: Mapping[str, Any], path: PathLike, sources: tuple[str, ...]
) -> None:
    import json

    if not os.fspath(path).lower().endswith(".json"):
        message = f"A grammar is saved as JSON, so {path} must end in .json."
        raise InputError(message, parameter="path", location=str(path))
    document = {"format": _FORMAT_NAME, "version": _FORMAT_VERSION, **content}
    text = json.dumps(document, ensure_ascii=False, indent=2, allow_nan=False)
    with atomic_write(path, sources) as temporary_path:
        temporary_path.write_text(text + "\n", "utf-8")


def read_saved_weights(path: PathLike) -> dict[str, Any]:
    """Return the weights by constraint name. The caller validates their values."""
    import json

    text = read_text(path)
    try:
        if tool_weights := find_tool_weights(text):
            return _create_object([(name, parse_number(value)) for name, value in tool_weights])
        content = json.loads(text, object_pairs_hook=_create_object)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a saved grammar: {error}.", location=str(path)) from None
    if not isinstance(content, dict) or not isinstance(content.get("weights"), dict):
        message = f'{path} is not a saved grammar: it has no "weights" by name.'
        raise InputError(message, location=str(path))
    version = content.get("version", _FORMAT_VERSION)
    if version != _FORMAT_VERSION:
        hint = "Upgrade leastbias." if isinstance(version, int) else "A version is an integer."
        raise InputError(
            f"{path} has version {version!r:.60}, and this release reads version "
            f"{_FORMAT_VERSION}. {hint}",
            location=str(path),
        )
    return content["weights"]


def _create_object(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """Reject a duplicate key, of which `json` would keep the last value."""
    keys = [clean_label(key) for key, _ in items]
    "".join(keys).encode()  # raises for an unpaired surrogate, which could not be printed
    for key, count in Counter(keys).most_common(1):
        if count > 1:
            raise ValueError(f"{key!r} is given twice")
    return {key: value for key, (_, value) in zip(keys, items, strict=True)}
