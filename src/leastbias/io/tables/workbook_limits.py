"""Size limits for workbooks. A small file can stand for a vast grid, which calamine would fill."""

import re
from typing import TYPE_CHECKING

from leastbias.errors import InputError

if TYPE_CHECKING:
    from zipfile import ZipFile
from leastbias.io.tables.ods import iter_cell_runs

MAX_UNPACKED_BYTES = 500 * 10**6
MAX_SHEET_CELLS = 20 * 10**6
_FILLED_CELL = re.compile(rb"""r=["']([A-Za-z]{1,9})(\d{1,18})["'][^<>/]*>""")
_SCAN_CHUNK_BYTES, _MAX_TAG_BYTES = 1 << 20, 1000
# It is faster to verify that no cell lies outside A1:Z699999, or none outside A1:ZZ9999.
_OUTSIDE_SAFE_RANGES = (
    rb"""r=["'][A-Za-z](?:[A-Za-z]+\d|[7-9]\d{5}|\d{7})""",
    rb"""r=["'](?:[A-Za-z]{3,}\d|[A-Za-z]+\d{5})""",
)


def check_archive_size(archive: "ZipFile", name: str) -> None:
    """Raise if an XLSX or ODS archive would exceed a limit once it is read."""
    _check_text_size(name, sum(part.file_size for part in archive.infolist()))
    parts = archive.namelist()
    if "content.xml" in parts:
        _check_ods_content(archive.read("content.xml"), name)
    shared = archive.read("xl/sharedStrings.xml") if "xl/sharedStrings.xml" in parts else b""
    string_lengths = list(map(len, shared.split(b"<si")[1:]))
    for part in parts:
        if part.startswith("xl/worksheets/") and part.endswith(".xml"):
            _check_xlsx_sheet(archive.read(part), string_lengths, name)


def check_sheet_extent(name: str, row_count: int, column_count: int) -> None:
    if row_count * column_count > MAX_SHEET_CELLS:
        raise InputError(
            f"{name} has a sheet that reaches row {row_count:,} and column {column_count:,}, which "
            f"exceeds the limit of {MAX_SHEET_CELLS:,} cells. Clear distant cells, or save it as "
            "CSV.",
            location=name,
        )


def _check_xlsx_sheet(xml: bytes, string_lengths: list[int], name: str) -> None:
    # The declared range may be wrong, and covers cells that have only a format.
    if all(re.search(pattern, xml) for pattern in _OUTSIDE_SAFE_RANGES):
        row_count, column_letters = 0, set[bytes]()
        for start in range(0, len(xml), _SCAN_CHUNK_BYTES):
            if cells := _FILLED_CELL.findall(
                xml, start, start + _SCAN_CHUNK_BYTES + _MAX_TAG_BYTES
            ):
                letters, digits = zip(*cells, strict=True)
                column_letters.update(letters)
                row_count = max(row_count, *map(int, set(digits)))
        column_count = max(map(_parse_column_letters, column_letters), default=0)
        check_sheet_extent(name, row_count, column_count)
    if max(string_lengths, default=0) * xml.count(b't="s"') > MAX_UNPACKED_BYTES:
        references = re.finditer(rb't="s"[^<>]{0,99}><v>(\d+)', xml)
        _check_text_size(name, sum(string_lengths[int(match[1])] for match in references))


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters.upper()[::-1]))


def _check_ods_content(xml: bytes, name: str) -> None:
    text_size = 0
    column_counts: dict[int, int] = {}
    for run in iter_cell_runs(xml):
        column_count = max(
            column_counts.get(run.sheet_index, 0), run.column_index + run.column_count
        )
        column_counts[run.sheet_index] = column_count
        check_sheet_extent(name, run.row_index + run.row_count, column_count)
        text_size += run.row_count * run.column_count * run.text_size
    _check_text_size(name, text_size)


def _check_text_size(name: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{name} unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB, the limit for a "
            "workbook. Save it as CSV.",
            location=name,
        )
