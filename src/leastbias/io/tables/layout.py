"""Layout inference: one pure function from a grid to the position of its table."""

from leastbias.io.tables.footer import find_footnotes, find_summary_rows
from leastbias.io.tables.grid import Grid, RowKind, TableLayout
from leastbias.io.tables.header import Header, find_qualtrics_rows, find_unit_rows, infer_header


def infer_layout(
    grid: Grid,
    header: Header | None = None,
    *,
    rows_need_number: bool = False,
    has_summary_rows: bool = True,
) -> TableLayout:
    """Return the column names, the range of the data rows, and why each other row is skipped.

    Parameters
    ----------
    grid : Grid
    header : Header, optional
        For a format with a header of its own kind. By default it is inferred.
    rows_need_number : bool
        Whether a row without any number cannot be data, as in margins and spectra.
    has_summary_rows : bool
        Whether a row labelled "Total" may be a summary. If false, it is data.

    Raises
    ------
    InputError
        If a row can be data and can also be part of the header, a footnote or a summary.
    """
    is_header_inferred = header is None
    header = header or infer_header(grid)
    skipped_rows = {row.number: RowKind.TITLE for row in grid.head if row.number < header.first_row}
    first_row = header.last_row + 1
    extra_rows = find_qualtrics_rows(grid, header)
    if is_header_inferred and not extra_rows:
        extra_rows = find_unit_rows(grid, header)
    for number in extra_rows:
        if number not in grid.keep_rows:
            skipped_rows[number] = RowKind.EXTRA_HEADER
    last_row = _find_last_row(grid, first_row)
    layout = TableLayout(
        header.column_names, first_row, last_row, skipped_rows, header.allows_short_rows
    )
    footnotes = find_footnotes(grid, layout, rows_need_number=rows_need_number)
    layout = _skip_rows(grid, layout, footnotes, RowKind.FOOTNOTE)
    if has_summary_rows:
        layout = _skip_rows(grid, layout, find_summary_rows(grid, layout), RowKind.SUMMARY)
    return layout


def _find_last_row(grid: Grid, first_row: int) -> int:
    """Blank lines at the end are not rows, but a line of delimiters is an empty row."""
    last_row = len(grid.records)
    while last_row >= first_row and last_row not in grid.keep_rows:
        cells = grid.records[last_row - 1]
        is_blank_line = not cells or (len(cells) == 1 and cells[0].isspace())
        if not is_blank_line and last_row not in grid.skip_rows:
            break
        last_row -= 1
    return last_row


def _skip_rows(grid: Grid, layout: TableLayout, numbers: list[int], kind: RowKind) -> TableLayout:
    """Add skipped rows, and end the table above those that are last."""
    skipped_rows = {**layout.skipped_rows, **dict.fromkeys(numbers, kind)}
    last_row = layout.last_row
    while numbers and last_row >= layout.first_row and last_row not in grid.keep_rows:
        is_skipped = last_row in skipped_rows or last_row in grid.skip_rows
        if not (is_skipped or grid.is_empty_row(last_row)):
            break
        last_row -= 1
    return layout._replace(last_row=last_row, skipped_rows=skipped_rows)
