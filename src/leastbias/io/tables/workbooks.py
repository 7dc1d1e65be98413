"""Workbooks as rows of text, through calamine."""

import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from leastbias.errors import InputError
from leastbias.io.files import InputFile, create_unsupported_format_error
from leastbias.io.tables.ods import CellRange, find_merged_ranges
from leastbias.io.tables.workbook_limits import check_archive_size, check_sheet_extent
from leastbias.report import format_list

if TYPE_CHECKING:
    from zipfile import ZipFile

_ZIP_SIGNATURE, _XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = ("xl/workbook.xml", "xl/workbook.bin", "content.xml")
# A formula whose result is absent. One whose result is the empty string has the type "str".
_UNCALCULATED_CELL = re.compile(
    rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f(?:[^<>]*/>|[^<>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_CALCULATED_FORMULA = re.compile(rb"</f><v>[^<]")


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP_SIGNATURE, _XLS_SIGNATURE))


def iter_sheets(data: bytes, file: InputFile) -> Iterator[tuple[str, list[list[str]]]]:
    """Yield the location and the records of `file.sheet`, or else of each visible sheet."""
    from zipfile import ZipFile

    import python_calamine as calamine

    try:
        archive = ZipFile(io.BytesIO(data)) if data.startswith(_ZIP_SIGNATURE) else None
        parts = archive.namelist() if archive is not None else []
        if archive is not None:
            if set(parts).isdisjoint(_WORKBOOK_PARTS):
                raise create_unsupported_format_error(file)
            check_archive_size(archive, file.path)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        for title in _select_sheet_titles(book, file):
            name = file.path if len(book.sheet_names) == 1 else f"{file}, sheet {title!r}"
            has_merged_ranges = archive is None
            if archive is not None and "xl/workbook.xml" in parts:
                xml = _read_sheet_xml(archive, title)
                _check_formulas(xml, name)
                has_merged_ranges = b"mergeCell" in xml  # loading them parses the sheet again
            sheet = book.get_sheet_by_name(title, load_merged_cells=has_merged_ranges)
            merged_ranges = sheet.merged_cell_ranges if has_merged_ranges else []
            if archive is not None and "content.xml" in parts:
                sheet_index = book.sheet_names.index(title)
                merged_ranges = find_merged_ranges(archive.read("content.xml"), sheet_index)
            yield name, _read_records(sheet, merged_ranges or [], name)
    except InputError:
        raise
    except Exception as error:  # zipfile alone has seven types for a damaged archive
        message = f"{file} cannot be opened as a workbook: {error}."
        raise InputError(message, location=file.path) from None


def _select_sheet_titles(book: Any, file: InputFile) -> list[str]:
    import python_calamine as calamine

    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    if file.sheet is None:
        return [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    if titles := [s.name for s in sheets if s.name.casefold() == file.sheet.casefold()]:
        return titles
    message = f"{file} has no sheet {file.sheet!r}, only {format_list(book.sheet_names)}."
    raise InputError(message, parameter="sheet", location=file.path)


def _read_records(sheet: Any, merged_ranges: list[CellRange], name: str) -> list[list[str]]:
    last_row, last_column = sheet.end or (0, 0)
    check_sheet_extent(name, last_row + 1, last_column + 1)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    records = [[c if c.__class__ is str else _format_cell(c) for c in row] for row in rows]
    for (top, left), (bottom, right) in merged_ranges:
        if top > last_row or left > last_column or not records:
            continue
        text = records[top][left]
        # Words merged across columns are a title or a group name, which is stated once.
        is_heading = any(map(str.isalpha, text))
        stop = left + 1 if is_heading else min(right, last_column) + 1
        for record in records[top : bottom + 1]:
            record[left:stop] = [text] * (stop - left)
    return records


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(getattr(value, "value", value))  # an error such as #DIV/0! has a value


def _read_sheet_xml(archive: "ZipFile", title: str) -> bytes:
    from xml.etree.ElementTree import fromstring

    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == title)
    relation_id = next(value for key, value in attributes.items() if key.endswith("}id"))
    relations = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(item.attrib["Target"] for item in relations if item.get("Id") == relation_id)
    return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _check_formulas(xml: bytes, name: str) -> None:
    """calamine returns an empty cell for a formula that was never calculated."""
    if b"<f>" not in xml and b"<f " not in xml:
        return
    # XlsxWriter stores a result of "" as it does an absent one, but then has calculated the others.
    is_calculated = bool(_CALCULATED_FORMULA.search(xml))
    for cell in _UNCALCULATED_CELL.finditer(xml):
        if is_calculated and b'""' in cell[0].partition(b"<f")[2]:
            continue
        location = f"{name}, cell {cell[1].decode()}"
        raise InputError(
            f"{location}: the formula has no stored value. Open the workbook in a spreadsheet "
            "program and save it, so that its formulas are calculated.",
            location=location,
        )
