"""Reading margins from dicts, files, data frames and pandas pivot tables."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from leastbias.errors import InputError
from leastbias.io.files import InputFile, read_bytes
from leastbias.io.tables import Grid, create_table, iter_grids, read_grid_table
from leastbias.io.tables.numbers import is_number
from leastbias.io.tables.readers import parse_typed_table
from leastbias.notes import emit_note
from leastbias.weighting.margins.layout import VARIABLE_TITLE
from leastbias.weighting.margins.margin import Margin, make_margin_error
from leastbias.weighting.margins.sample import Sample
from leastbias.weighting.margins.tables import extract_margins
from leastbias.weighting.sources import RowSet


def read_margins(source: Any, rows: RowSet, by: Sequence[str] = ()) -> list[Margin]:
    """Return the margins in a dict, a file, a table, or a list of those."""
    if source is None:
        return []
    margins: dict[frozenset[str], Margin] = {}
    for margin in _iter_margins(source, Sample(rows, by)):
        if margins.setdefault(frozenset(margin.column_names), margin) is not margin:
            raise make_margin_error(f"The margin {margin.name} is given twice. Keep one.")
    return list(margins.values())


def _iter_margins(source: Any, sample: Sample) -> Iterator[Margin]:
    if isinstance(source, list | tuple):
        for item in source:
            yield from _iter_margins(item, sample)
    elif isinstance(source, Mapping):
        for key, targets in source.items():
            if hasattr(targets, "pivot_table"):
                yield from _convert_pivot(targets, _as_tuple(key), sample)
            elif hasattr(targets, "items"):
                yield from sample.create_margins(key, targets.items())
            else:
                message = f"The margin {key!r} must be a dict from each level to its target."
                raise make_margin_error(message)
    elif isinstance(source, str | os.PathLike):
        yield from _read_file(InputFile(source), sample)
    elif hasattr(source, "iat"):
        yield from _convert_pandas(
            source.to_frame("target") if source.ndim == 1 else source, sample
        )
    elif source is not None:
        yield from extract_margins(create_table(source, "margins"), sample)


def _read_file(file: InputFile, sample: Sample) -> list[Margin]:
    """In a workbook, a sheet may fail to be read only if it names none of the sample's columns."""
    data = read_bytes(file)
    if (table := parse_typed_table(data, file)) is not None:
        return list(extract_margins(table, sample))
    grids = list(iter_grids(data, file))
    margins: list[Margin] = []
    errors: list[InputError] = []
    for grid in list(filter(_has_numbers, grids)) or grids[:1]:
        try:
            table = read_grid_table(grid, rows_need_number=True, has_summary_rows=False)
            margins += list(extract_margins(table, sample))
        except InputError as error:
            texts = {text.casefold() for row in grid.head for text in row.texts}
            if any(sample.has_column(text) or VARIABLE_TITLE.fullmatch(text) for text in texts):
                raise
            errors.append(error)
    if errors and not margins:
        raise errors[0]
    for sheet_error in errors:
        emit_note(f"A sheet with numbers was not used. {sheet_error}")
    return margins


def _has_numbers(grid: Grid) -> bool:
    return len(grid.head) > 1 and any(is_number(text) for row in grid.head for text in row.texts)


def _convert_pandas(frame: Any, sample: Sample) -> Iterable[Margin]:
    frame = _drop_spanning_headings(frame, sample)
    axis_names = (*frame.index.names, *frame.columns.names)
    if all(map(sample.has_column, axis_names)):
        return _convert_pivot(frame, axis_names, sample)
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
    return extract_margins(create_table(frame, "margins"), sample)


def _drop_spanning_headings(frame: Any, sample: Sample) -> Any:
    """A pivot table may have the name of its values above all its headings."""
    while frame.columns.nlevels > 1 and frame.columns.get_level_values(0).nunique() == 1:
        if sample.has_column(frame.columns.names[0]):
            break
        frame = frame.droplevel(0, axis=1)
    return frame


def _convert_pivot(frame: Any, key: tuple[Any, ...], sample: Sample) -> list[Margin]:
    """`key` names the index and then the headings, unless their own names give another order."""
    frame = _drop_spanning_headings(frame, sample)
    if len(key) == frame.index.nlevels and frame.shape[1] == 1:
        return sample.create_margins(key, frame.iloc[:, 0].items())
    axis_names = [str(name).casefold() for name in (*frame.index.names, *frame.columns.names)]
    if len(key) == len(axis_names):
        names = {str(name).casefold(): name for name in key}
        unmatched_names = (name for name in key if str(name).casefold() not in axis_names)
        key = tuple(names[name] if name in names else next(unmatched_names) for name in axis_names)
    entries = [
        ((*_as_tuple(row_label), *_as_tuple(heading)), target)
        for heading, column in frame.items()
        for row_label, target in column.dropna().items()
    ]
    return sample.create_margins(key, entries, may_be_percentages=True)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)
