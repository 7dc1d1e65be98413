"""SPSS, Stata and SAS files, with their value labels and declared missing values."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from leastbias.errors import InputError
from leastbias.io.files import InputFile
from leastbias.io.tables.categorical import CategoricalColumn
from leastbias.io.tables.columns import Column, ColumnType, ObjectColumn
from leastbias.io.tables.table import Table, check_cell_count
from leastbias.io.tables.text import clean_label, format_label
from leastbias.io.tables.variable_names import create_variable_names
from leastbias.notes import emit_note
from leastbias.report import format_count, format_list
from leastbias.types import FloatArray, IndexArray

if TYPE_CHECKING:
    import polars as pl

# The formats are named as in pyreadstat's functions.
_SIGNATURES = {
    "sav": (b"$FL2", b"$FL3"),
    # Before Stata 13, a file starts with its version, its byte order, and the bytes 1 and 0.
    "dta": (
        b"<stata_dta>",
        *(bytes([v, order, 1, 0]) for v in range(104, 116) for order in (1, 2)),
    ),
    "xport": (b"HEADER RECORD*******LIB",),
    "sas7bdat": (bytes(12) + b"\xc2\xea\x81\x60",),
}
_PROGRAM_NAMES = {"sav": "SPSS", "dta": "Stata", "xport": "SAS", "sas7bdat": "SAS"}
_MAX_LABEL_LENGTH = 80  # Stata's limit for a variable label


@dataclass(frozen=True, eq=False)
class LabelledColumn(Column):
    """Stored codes with value labels, some of which are declared missing.

    As numbers, the cells are the codes. As labels, they are the value labels, or the code where
    there is none. `missing_ranges` holds inclusive (low, high) pairs; Stata's extended missing
    values .a to .z are stored as letters.
    """

    values: Sequence[Any]
    value_labels: Mapping[Any, str]
    missing_ranges: Sequence[tuple[Any, Any]]
    file_format: str

    @cached_property
    def _stored(self) -> CategoricalColumn:
        return CategoricalColumn.from_values(self.values)

    @cached_property
    def _valid_codes(self) -> list[Any]:
        """Each level of `_stored`, or None if it is missing."""

        def is_missing_code(code: Any) -> bool:
            comparable = (
                r for r in self.missing_ranges if isinstance(r[0], str) == isinstance(code, str)
            )
            return (
                code is None or code != code or any(low <= code <= high for low, high in comparable)
            )

        return [None if is_missing_code(code) else code for code in self._stored.levels]

    @cached_property
    def labels_by_code(self) -> dict[str, str]:
        """The label of each labelled code, as text. A repeated label gets its code appended."""
        counts = Counter(map(clean_label, self.value_labels.values()))
        labels = {}
        for code, label in self.value_labels.items():
            code_text, label = format_label(code), clean_label(label)
            labels[code_text] = label if label and counts[label] == 1 else f"{label} ({code_text})"
        return labels

    @cached_property
    def dtype(self) -> ColumnType:
        if (dtype := ObjectColumn(self._valid_codes).dtype) is not ColumnType.NUMERIC:
            return dtype
        has_labels = any(code in self.value_labels for code in self._valid_codes)
        return ColumnType.LABELLED if has_labels else dtype

    @property
    def declared_missing_count(self) -> int:
        pairs = zip(self._stored.levels, self._valid_codes, strict=True)
        is_declared = [valid is None and bool(format_label(code)) for code, valid in pairs]
        return int(np.array(is_declared, bool)[self._stored.codes].sum())

    def __len__(self) -> int:
        return len(self.values)

    def encode(self) -> CategoricalColumn:
        texts = map(format_label, self._valid_codes)
        levels = [self.labels_by_code.get(text, text) if text else "" for text in texts]
        return CategoricalColumn(levels, self._stored.codes)

    def select_rows(self, indices: IndexArray) -> "LabelledColumn":
        return replace(self, values=[self.values[index] for index in indices.tolist()])

    def cast_to_float(self) -> FloatArray | None:
        if self.dtype is ColumnType.TEXT:
            return None
        return np.array(self._valid_codes, float)[self._stored.codes]

    def get_codes(self) -> list[Any]:
        """Return each row's code, with None for a missing value."""
        return [self._valid_codes[code] for code in self._stored.codes.tolist()]

    def to_list(self) -> list[Any]:
        """Return the labels if every code has one, and otherwise the codes."""
        if all(code is None or code in self.value_labels for code in self._valid_codes):
            return [label or None for label in np.asarray(self.encode()).tolist()]
        return self.get_codes()

    def to_polars(self) -> "pl.Series":
        return ObjectColumn(self.to_list()).to_polars()


def detect_statistical_format(data: bytes) -> str | None:
    return next((name for name, prefixes in _SIGNATURES.items() if data.startswith(prefixes)), None)


def parse_statistical(data: bytes, file: InputFile, file_format: str) -> Table:
    import pyreadstat

    read = getattr(pyreadstat, f"read_{file_format}")
    options: dict[str, Any] = {"output_format": "dict", "encoding": file.encoding}
    if file_format in ("sav", "dta"):
        options["user_missing"] = True
    try:
        _, metadata = read(io.BytesIO(data), metadataonly=True, **options)
        check_cell_count(file.path, metadata.number_rows or 0, metadata.number_columns)
        values_by_name, metadata = read(io.BytesIO(data), **options)
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        UnicodeError,
        OverflowError,
    ) as error:
        message = f"{file} cannot be read as a {_PROGRAM_NAMES[file_format]} file: {error}."
        raise InputError(message, location=file.path) from None
    columns: list[Column] = []
    for name, values in values_by_name.items():
        value_labels = metadata.variable_value_labels.get(name, {})
        missing_ranges = [(r["lo"], r["hi"]) for r in metadata.missing_ranges.get(name, ())]
        missing_ranges += [(code, code) for code in metadata.missing_user_values.get(name, ())]
        if value_labels or missing_ranges:
            columns.append(LabelledColumn(list(values), value_labels, missing_ranges, file_format))
        else:
            columns.append(ObjectColumn(list(values)))
    column_labels = {k: label for k, label in metadata.column_names_to_labels.items() if label}
    row_numbers = range(1, len(columns[0]) + 1 if columns else 1)
    return Table(
        file.path, tuple(values_by_name), columns, row_numbers, column_labels=column_labels
    )


def write_statistical(table: Table, path: Path, file_format: str) -> None:
    """Write an SPSS or Stata file with the table's codes, value labels and variable labels."""
    import polars as pl
    import pyreadstat

    frame = table.to_polars(convert_text=True)
    names = create_variable_names(table.column_names, file_format)
    series_by_name: dict[str, pl.Series] = {}
    value_labels: dict[str, dict[Any, str]] = {}
    missing_values: dict[str, list[Any]] = {}
    for index, (name, column) in enumerate(zip(names, table.columns, strict=True)):
        if isinstance(column, LabelledColumn):
            series_by_name[name], value_labels[name], missing_values[name] = _convert_labelled(
                column, file_format
            )
        else:
            series_by_name[name] = _convert_series(frame.to_series(index))
    renamed = {new: old for old, new in zip(table.column_names, names, strict=True) if new != old}
    missing_key = "missing_ranges" if file_format == "sav" else "missing_user_values"
    options = {
        "column_labels": [
            table.column_labels.get(old) or renamed.get(new, "")[:_MAX_LABEL_LENGTH] or None
            for old, new in zip(table.column_names, names, strict=True)
        ],
        "variable_value_labels": {name: labels for name, labels in value_labels.items() if labels},
        missing_key: {name: values for name, values in missing_values.items() if values},
    }
    try:
        getattr(pyreadstat, f"write_{file_format}")(
            pl.DataFrame(series_by_name), str(path), **options
        )
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        pl.exceptions.PolarsError,
    ) as error:
        raise OSError(f"{_PROGRAM_NAMES[file_format]} cannot store the table: {error}") from None
    if renamed:
        changes = format_list([f"{old!r} to {new}" for new, old in renamed.items()])
        emit_note(
            f"Renamed {format_count(len(renamed), 'column')} for {_PROGRAM_NAMES[file_format]}: "
            f"{changes}. A former name is kept as the variable label, if there was none."
        )


def _convert_labelled(
    column: LabelledColumn, file_format: str
) -> tuple["pl.Series", dict[Any, str], list[Any]]:
    """Return the series, its value labels and its missing values, as pyreadstat takes them."""
    import polars as pl

    if file_format == column.file_format == "sav":
        missing = [
            low if low == high else {"lo": low, "hi": high} for low, high in column.missing_ranges
        ]
        return ObjectColumn(column.values).to_polars(), dict(column.value_labels), missing
    if file_format == column.file_format and column.missing_ranges:
        missing = [letter for letter, _ in column.missing_ranges]
        return pl.Series(column.values, dtype=pl.Object), dict(column.value_labels), missing
    labels = dict(column.value_labels)
    if column.dtype is not ColumnType.TEXT:
        labels = {code: label for code, label in labels.items() if not isinstance(code, str)}
    if file_format == "dta":  # Stata labels only integers
        if column.dtype is ColumnType.TEXT or any(code % 1 for code in labels):
            return column.to_polars(), {}, []
        labels = {int(code): label for code, label in labels.items()}
    return ObjectColumn(column.get_codes()).to_polars(), labels, []


def _convert_series(series: "pl.Series") -> "pl.Series":
    """Convert the types that these formats lack, and integers that a float cannot hold, to text."""
    import polars as pl

    if series.dtype.is_integer():
        is_exact = (series.cast(pl.Float64).abs() < 2**53).all()
        return series.cast(pl.Float64 if is_exact else pl.String)
    if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
        return series.cast(pl.Float64)
    has_time_zone = getattr(series.dtype, "time_zone", None) is not None
    if series.dtype in (pl.Date, pl.Datetime, pl.Time) and not has_time_zone:
        return series
    # Missing text is the empty string in both formats, and a null fails among Stata's long strings.
    return pl.Series(["" if v is None else str(v) for v in series.to_list()], dtype=pl.String)


def report_lost_missing_codes(table: Table, file_format: str) -> None:
    """Emit a note if the output format cannot declare the table's missing codes."""
    counts = {
        name: column.declared_missing_count
        for name, column in zip(table.column_names, table.columns, strict=True)
        if isinstance(column, LabelledColumn) and column.file_format != file_format
    }
    if names := [name for name, count in counts.items() if count]:
        emit_note(
            f"{format_count(sum(counts.values()), 'declared missing value')} in "
            f"{format_list(names)} became empty cells. Write the input's format to keep the codes."
        )
