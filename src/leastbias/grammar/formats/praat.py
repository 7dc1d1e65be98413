"""Praat's text files: an OTGrammar holds the violations, and a PairDistribution the counts.

Other learners use dialects of these, which lack the header or the fixed rankings, and add
unquoted labels at the end of a line.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from leastbias.errors import InputError
from leastbias.grammar.data import (
    MAX_MAGNITUDE,
    TableauData,
    iter_formatted_rows,
    validate_constraint_names,
)
from leastbias.io.tables import clean_label
from leastbias.io.tables.numbers import is_number, parse_number
from leastbias.notes import emit_note

GRAMMAR_CLASS, DISTRIBUTION_CLASS = "OTGrammar", "PairDistribution"
# Praat stores violations as 16-bit integers.
_MAX_VIOLATIONS = 32_767
_HEADER = re.compile(
    r'\s*(?:```\w*\s+|!.*\s+)*(?:(?:File type *= *)?"ooTextFile[^"\n]*"\s*(?:Object class *= *)?'
    r'"?(?P<object_class>\w+(?: \d+(?="))?)"?|(?=\d+[ \t]+(?P<noun>constraint|pair)s?\s))'
)
_CLASSES_BY_NOUN = {"constraint": GRAMMAR_CLASS, "pair": DISTRIBUTION_CLASS}
# A string, a comment, or else a line end or a run of words, of which only numbers are tokens.
_TOKEN = re.compile(r'("(?:[^"]++|"")*+")|![^\n]*|(\n|[^\n"!]+)')


class Pair(NamedTuple):
    """The count of one output for one input, and the location that states it."""

    input: str
    output: str
    frequency: float
    location: str


def detect_object_class(text: str) -> str | None:
    """Return a class such as "OTGrammar 2" if `text` starts as a Praat file, or else None."""
    match = _HEADER.match(text)
    if match is None:
        return None
    return match["object_class"] or _CLASSES_BY_NOUN[match["noun"]]


class _TokenReader:
    """Reads the strings and numbers that follow the header."""

    def __init__(self, text: str, name: str) -> None:
        header = _HEADER.match(text)
        assert header is not None
        self.name = name
        self.has_header = header["object_class"] is not None
        self._first_line = 1 + header[0].count("\n")
        self._tokens, self._line_ends = _tokenize(text, header.end())
        self._position = 0

    @property
    def location(self) -> str:
        """The line of the last token that was read."""
        line_index = bisect_left(self._line_ends, min(max(self._position, 1), len(self._tokens)))
        return f"{self.name}, line {self._first_line + line_index}"

    def read_string(self, description: str) -> str:
        token = self._read_token()
        if not isinstance(token, str):
            raise self._create_error(f"{description} in quotation marks", token)
        return token

    def read_number(self, description: str, minimum: float = -math.inf) -> float:
        token = self._read_token()
        if not isinstance(token, float) or token < minimum:
            raise self._create_error(description, token)
        return token

    def read_numbers(self, description: str, count: int) -> list[float]:
        tokens: list[Any] = self._tokens[self._position : self._position + count]
        if len(tokens) < count or str in map(type, tokens):
            return [self.read_number(description) for _ in range(count)]  # locates the error
        self._position += count
        return tokens

    def read_count(self, noun: str, minimum: int = 1) -> int:
        count = self.read_number(f"the number of {noun}", minimum)
        if not count.is_integer():
            raise self._create_error(f"the number of {noun}", count)
        return int(count)

    def skip_numbers_on_line(self) -> int:
        """Skip the numbers that follow on the current line, and return how many there were."""
        start = self._position
        line_end = self._line_ends[bisect_left(self._line_ends, start)]
        while self._position < line_end and isinstance(self._tokens[self._position], float):
            self._position += 1
        return self._position - start

    def expect_end(self) -> None:
        if (token := self._read_token()) is not None:
            raise self._create_error("the end of the file, given the numbers above", token)

    def _read_token(self) -> str | float | None:
        self._position += 1
        return self._tokens[self._position - 1] if self._position <= len(self._tokens) else None

    def _create_error(self, expected: str, token: object) -> InputError:
        actual = "the file ends" if token is None else f"there is {token!r:.60}"
        message = f"{self.location}: expected {expected}, but {actual}."
        return InputError(message, location=self.location)


def _tokenize(text: str, start: int) -> tuple[list[str | float], list[int]]:
    """Return the tokens, and for each line the number of tokens up to its end."""
    tokens: list[str | float] = []
    line_ends = []
    parse_word = cache(_parse_word)
    for match in _TOKEN.finditer(text, start):
        string, words = match.groups()
        if string:
            tokens.append(clean_label(string[1:-1].replace('""', '"')))
            line_ends += [len(tokens)] * string.count("\n")
        elif words == "\n":
            line_ends.append(len(tokens))
        elif words:
            tokens += [token for token in map(parse_word, words.split()) if token is not None]
    return tokens, [*line_ends, len(tokens)]


def _parse_word(word: str) -> float | str | None:
    """Parse a number or a fraction such as 1/3, and return None for a comment.

    An invalid number is returned as text, so that it is reported where a number is expected.
    """
    numerator_text, slash, denominator_text = word.partition("/")
    if not is_number(numerator_text):
        return None
    numerator = parse_number(numerator_text)
    denominator = parse_number(denominator_text) if slash else 1.0
    if numerator is None or not denominator or not abs(numerator / denominator) < MAX_MAGNITUDE:
        return word
    return numerator / denominator


def parse_grammar(text: str, name: str) -> TableauData:
    """Return the tableaux of an OTGrammar, with every count zero."""
    reader = _TokenReader(text, name)
    has_plasticity = detect_object_class(text) == f"{GRAMMAR_CLASS} 2"
    if has_plasticity:
        reader.read_number("the leak")
    constraints = []
    for _ in range(reader.read_count("constraints")):
        constraints.append(reader.read_string("a constraint"))
        reader.read_number("the constraint's ranking")
        if not reader.has_header:
            reader.skip_numbers_on_line()
            continue
        reader.read_number("the constraint's disharmony")
        if has_plasticity:
            reader.read_number("the constraint's plasticity")
    validate_constraint_names(constraints, name)
    if reader.has_header or re.search(r"\d\s+fixed\s+ranking", text):
        reader.read_numbers("a fixed ranking", 2 * reader.read_count("fixed rankings", 0))
    inputs, sizes, candidates, violations = [], [], [], []
    for _ in range(reader.read_count("tableaus")):
        inputs.append(reader.read_string("an input"))
        sizes.append(reader.read_count("candidates"))
        for _ in range(sizes[-1]):
            candidates.append(reader.read_string("a candidate"))
            violations += reader.read_numbers("a number of violations", len(constraints))
    reader.expect_end()
    return TableauData(
        np.reshape(violations, (len(candidates), len(constraints))),
        np.zeros(len(candidates)),
        np.array(sizes, np.intp),
        tuple(constraints),
        tuple(inputs),
        tuple(candidates),
    )


def parse_pairs(text: str, name: str) -> list[Pair]:
    """Return the pairs of a PairDistribution."""
    reader = _TokenReader(text, name)
    pairs, extended_locations = [], []
    for _ in range(reader.read_count("pairs")):
        input_name, output_name = reader.read_string("an input"), reader.read_string("an output")
        count = reader.read_number("a weight that is not negative", 0)
        pairs.append(Pair(input_name, output_name, count, reader.location))
        if reader.skip_numbers_on_line():
            extended_locations.append(reader.location)
    reader.expect_end()
    # The Hidden Structure Suite lists morphemes after every weight.
    if len(extended_locations) == len(pairs):
        emit_note(f"Left out the columns after the weights in {name}.")
    elif extended_locations:
        location = extended_locations[0]
        raise InputError(f"{location}: this pair has more than one weight.", location=location)
    return pairs


def format_praat_files(data: TableauData, weights: Sequence[float] | None) -> tuple[str, str]:
    """Return the texts of the OTGrammar and of the PairDistribution."""
    _check_representable(data)
    opening = 'File type = "ooTextFile"\nObject class = "{}"\n'
    grammar_lines = [opening.format(f"{GRAMMAR_CLASS} 2"), "<MaximumEntropy>", "0 ! leak"]
    grammar_lines.append(f"{len(data.constraints)} constraints")
    for index, name in enumerate(data.constraints):
        weight = 0.0 if weights is None else float(weights[index])
        grammar_lines.append(f"constraint [{index + 1}]: {_quote(name)} {weight!r} {weight!r} 1")
    grammar_lines += ["", "0 fixed rankings", "", f"{len(data)} tableaus"]
    pair_lines = [opening.format(DISTRIBUTION_CLASS), f"{len(data.counts)} pairs"]
    violation_rows = iter_formatted_rows(data.violations, "{:.0f}".format)
    counts = data.counts.tolist()
    for index, span in enumerate(data.spans):
        input_text = _quote(data.inputs[index])
        grammar_lines.append(f"input [{index + 1}]: {input_text} {len(span)}")
        for number, row in enumerate(span, 1):
            output_text = _quote(data.candidates[row])
            violations = " ".join(next(violation_rows))
            grammar_lines.append(f"   candidate [{number}]: {output_text} {violations}")
            pair_lines.append(f"{input_text} {output_text} {counts[row]!r}")
    return "\n".join(grammar_lines) + "\n", "\n".join(pair_lines) + "\n"


def _check_representable(data: TableauData) -> None:
    has_repeats = (data.first_occurrences != np.arange(len(data.counts))).any()
    if has_repeats or len(set(data.inputs)) < len(data):
        raise InputError(
            "Praat joins counts to candidates by name, so it cannot hold repeated inputs, repeated "
            "candidates or hidden structure. Write OTSoft, CSV or a workbook."
        )
    is_invalid = (data.violations % 1 != 0) | (np.abs(data.violations) > _MAX_VIOLATIONS)
    for row, column in np.argwhere(is_invalid)[:1].tolist():
        raise InputError(
            f"The candidate {data.candidates[row]!r} has {data.violations[row, column]:g} "
            f"violations of {data.constraints[column]!r}, and Praat holds only integers up to "
            f"{_MAX_VIOLATIONS:,}. Write OTSoft, CSV or a workbook."
        )


def _quote(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""'))
