"""Tokens of the fact language, with their source spans."""

import re
from typing import NamedTuple

from leastbias.errors import InputError

# Bounds the time spent on one text; docs/limits.md states it.
MAX_TEXT_LENGTH = 20_000
# Characters quoted on each side of an error, so that the excerpt fits on about one line.
_CONTEXT_LENGTH = 60

_TOKEN_PATTERN = re.compile(
    r"""\s*(?:
      (?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<name>[^\W\d²³](?:[^\W²³]|[\u0300-\u036f]|\.(?=\w))*)
    | (?P<quoted_name>`[^`]*`)
    | (?P<label>'[^']*'|"[^"]*"|‘[^’]*’|“[^”]*”)
    | (?P<symbol>\*\*|[<>=!]=|\+/?-|\S)
    )""",
    re.VERBOSE,
)
_CANONICAL_SYMBOLS = {
    "=": "==",
    "≠": "!=",
    "≤": "<=",
    "≥": ">=",
    "^": "**",
    "±": "+-",
    "+/-": "+-",
    "−": "-",
    "–": "-",
    "×": "*",
    "·": "*",
}
_SUPERSCRIPTS = {"²": "2", "³": "3"}
_KEYWORDS = ("and", "or", "not", "in", "given")
CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    """A token and its span ``source[start:end]``.

    `kind` is "number", "name", "quoted_name", "label" or "end", or else the keyword or the
    canonical symbol itself.
    """

    kind: str
    text: str
    start: int
    end: int


def tokenize(source: str) -> list[Token]:
    """Return the tokens of `source`, followed by one of kind "end"."""
    if len(source) > MAX_TEXT_LENGTH:
        raise InputError(
            f"A fact has {len(source):,} characters, but the limit is {MAX_TEXT_LENGTH:,}.",
            location=_format_location(source, MAX_TEXT_LENGTH, len(source)),
        )
    tokens = []
    bracket_depth = 0
    for match in _TOKEN_PATTERN.finditer(source.rstrip()):
        kind = match.lastgroup or ""
        text = match[kind]
        start, end = match.span(kind)
        if kind == "symbol" or (kind == "name" and text in _KEYWORDS):
            kind = _CANONICAL_SYMBOLS.get(text, text)
        if kind in CLOSING_BRACKETS:
            bracket_depth += 1
        elif kind in CLOSING_BRACKETS.values():
            bracket_depth -= 1

        if kind in _SUPERSCRIPTS:
            tokens.append(Token("**", text, start, end))
            tokens.append(Token("number", _SUPERSCRIPTS[kind], start, end))
        elif text == "+-" and bracket_depth:
            # Noise cannot be stated inside brackets, so this adds a negative number.
            tokens.append(Token("+", "+", start, start + 1))
            tokens.append(Token("-", "-", start + 1, end))
        elif kind in ("quoted_name", "label"):
            tokens.append(Token(kind, text[1:-1], start, end))
        else:
            tokens.append(Token(kind, text, start, end))
    tokens.append(Token("end", "", len(source), len(source) + 1))
    return tokens


def make_syntax_error(source: str, token: Token, reason: str) -> InputError:
    """Return an error that underlines `token` in `source` and has its span as `location`."""
    excerpt_start = max(token.start - _CONTEXT_LENGTH, 0)
    excerpt = re.sub(r"\s", " ", source[excerpt_start : token.end + _CONTEXT_LENGTH])
    underline = " " * (token.start - excerpt_start) + "^" * (token.end - token.start)
    return InputError(
        f"At character {token.start + 1}: {reason}\n  {excerpt}\n  {underline}",
        location=_format_location(source, token.start, token.end),
    )


def _format_location(source: str, start: int, end: int) -> str:
    return f"{source[:_CONTEXT_LENGTH]!r}, characters {start + 1}-{end}"
