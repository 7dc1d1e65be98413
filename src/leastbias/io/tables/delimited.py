"""Splitting delimited text into a grid: with `csv`, or for a large regular file with Polars."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from leastbias.errors import InputError
from leastbias.fork import can_use_polars
from leastbias.io.files import InputFile, decode_text
from leastbias.io.tables.dialects import WHITESPACE, has_literal_quotes, infer_delimiter
from leastbias.io.tables.grid import EDGE_ROW_COUNT, Grid, Row
from leastbias.io.tables.large_text import LargeGrid
from leastbias.io.tables.record_index import IndexedRecords
from leastbias.io.tables.table import Dialect
from leastbias.io.tables.text import unescape_formula
from leastbias.notes import emit_note

# Below this size, importing Polars takes longer than `csv` takes to split the file.
MIN_POLARS_BYTES = 1_000_000
# A spreadsheet's error values, such as #N/A and #DIV/0!, are not comments.
COMMENT_PATTERN = r'[ \t]*"? *#(?!N/A|[A-Z/0]+[!?])'
_SAMPLE_BYTES = 200_000
_LINE_END = re.compile(r"\r\n?|\n")


def parse_delimited(
    data: bytes, file: InputFile, *, is_numeric: bool, min_polars_bytes: int = MIN_POLARS_BYTES
) -> Grid:
    """Decode and split a text file. If `is_numeric`, # starts a comment and blanks may delimit."""
    content, has_bom = decode_text(data, file)
    content = content.removesuffix(b"\x1a")  # the end-of-file mark of DOS
    if content.startswith(b"```"):  # pasted with its code fence
        content = re.sub(rb"(?m)^```\w*(?=\r?$)", b"", content)
    delimiter = None
    if declaration := re.match(rb'"?sep=([,;\t|])"?(?=[\r\n])', content):
        content, delimiter = content[declaration.end() :], declaration[1].decode()
    comment_lines: list[tuple[int, str]] = []
    if is_numeric:
        content, comment_lines = _remove_comments(content)
    if delimiter is None:
        lines = [line for _, line in _sample_lines(content, file.skip_rows)]
        delimiter = infer_delimiter(lines, file.path, is_numeric=is_numeric)
    if delimiter == WHITESPACE:
        content = b"\n".join([b" ".join(line.split()) for line in content.splitlines()])
    comments = [
        Row(number, line.split(None if delimiter == WHITESPACE else delimiter))
        for number, line in comment_lines
    ]
    options = Dialect(delimiter, has_bom), file.skip_rows, file.keep_rows, comments
    if len(content) >= min_polars_bytes and can_use_polars():
        records = IndexedRecords(content, delimiter)
        if records.is_standard and _has_standard_quoting(records, file):
            return LargeGrid(file.path, records, *options)
    return Grid(file.path, _split_records(content, delimiter, file), *options)


def _sample_lines(content: bytes, skip_rows: frozenset[int]) -> list[tuple[int, str]]:
    """Return the first non-empty lines with their numbers."""
    lines = content[:_SAMPLE_BYTES].splitlines()
    if len(content) > _SAMPLE_BYTES and len(lines) > 1:
        lines.pop()
    numbered = ((n, line) for n, line in enumerate(lines, 1) if line.strip() and n not in skip_rows)
    return [
        (number, line.decode(errors="ignore")) for number, line in islice(numbered, EDGE_ROW_COUNT)
    ]


def _remove_comments(content: bytes) -> tuple[bytes, list[tuple[int, str]]]:
    """Return the content with each comment blanked, and the first comment lines."""
    if b"#" not in content:
        return content, []
    lines = _sample_lines(content, frozenset())
    comment_lines = [(number, line) for number, line in lines if re.match(COMMENT_PATTERN, line)]
    # A comment after the last number of a line needs a blank on each side of its mark.
    pattern = rf"([\r\n]){COMMENT_PATTERN}[^\r\n]*|(\d)[ \t]+#(?:[ \t][^\r\n]*|[a-z][^\r\n]*)"
    return re.sub(pattern.encode(), rb"\1\2", b"\n" + content)[1:], comment_lines


def _split_records(content: bytes, delimiter: str, file: InputFile) -> list[list[str]]:
    text = content.decode()
    lines = io.StringIO(text, newline="").readlines()
    records = _split_quoted(lines, delimiter, file) if '"' in text else None
    if records is None:
        try:
            records = list(csv.reader(lines, delimiter=delimiter, quoting=csv.QUOTE_NONE))
        except csv.Error as error:
            raise InputError(f"{file} is not a table: {error}.", location=file.path) from None
        if '"' in text and any(cell.startswith('"') for cells in records for cell in cells):
            emit_note(f"The quotation marks in {file} do not delimit cells, and were read as text.")
    if "'" in text and re.search(r"'[-+=@]", text):
        return [list(map(unescape_formula, cells)) for cells in records]
    return records


def _split_quoted(lines: list[str], delimiter: str, file: InputFile) -> list[list[str]] | None:
    """Split with quoting, or return None if the quotation marks are text."""
    # Blanks before an opening quote, as in `a, "b"`, are padding. They are text if the mark
    # stands within a quoted cell, where it is doubled, or if other delimiters have no blank.
    unquoted_text = re.sub(r'"(?:[^"]|"")*"', '"', "".join(lines[:EDGE_ROW_COUNT]))
    has_padding = delimiter != "\t" and f'{delimiter} "' in re.sub(" +", " ", unquoted_text)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=has_padding)
    try:
        parsed = [(cells, reader.line_num) for cells in reader]
    except csv.Error:
        return None
    records = [cells for cells, _ in parsed]
    if len(records) == len(lines) and delimiter != "\t":  # no pair of marks encloses a line end
        return records

    def iter_quoted_rows() -> Iterator[tuple[Row, list[str]]]:
        start = 0
        for number, (cells, stop) in enumerate(parsed, 1):
            if '"' in lines[start] and number not in file.skip_rows:
                yield Row(number, cells), [line.rstrip("\r\n") for line in lines[start:stop]]
            start = stop

    width = _infer_width(records[:EDGE_ROW_COUNT])
    is_literal = has_literal_quotes(iter_quoted_rows(), width, delimiter, file.path, file.keep_rows)
    return None if is_literal else records


def _infer_width(records: Iterable[list[str]]) -> int:
    """Return the largest number of cells that recurs, or else the largest."""
    counts = Counter(map(len, records))
    return max(counts, key=lambda width: (counts[width] > 1 and width > 1, width), default=0)


def _has_standard_quoting(records: IndexedRecords, file: InputFile) -> bool:
    """Return whether the marks certainly quote cells. If not, `_split_quoted` decides."""

    def iter_multiline_rows() -> Iterator[tuple[Row, list[str]]]:
        for number in records.find_multiline_rows():
            text = records.get_bytes(number - 1, number).decode().rstrip("\r\n")
            yield Row(number, records[number - 1]), _LINE_END.split(text)

    if not records.has_quotes:
        return True
    width, delimiter = _infer_width(records[:EDGE_ROW_COUNT]), records.delimiter
    if delimiter == "\t" and records.count_cells().min() < width:
        return False
    try:
        rows = iter_multiline_rows()
        return not has_literal_quotes(rows, width, delimiter, file.path, file.keep_rows)
    except InputError:
        return False
