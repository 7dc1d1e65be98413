"""The labels of a table's columns: which stand for missing values, and which for numeric codes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from leastbias.facts import Expression
from leastbias.io.tables import CategoricalColumn, Table, fold_name
from leastbias.io.tables.statistical import LabelledColumn
from leastbias.io.tables.text import MISSING_TEXTS
from leastbias.types import FloatArray

# Pairs of a folded column name and a text, such as NA, that is a level there and not missing.
DeclaredLevels = frozenset[tuple[str, str]]


@dataclass(frozen=True, eq=False)
class LabelledValues(NDArrayOperatorsMixin):
    """An SPSS or Stata column: its labels when compared with text, and otherwise its codes."""

    codes: FloatArray
    labels: CategoricalColumn

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice) -> "LabelledValues":
        return LabelledValues(self.codes[rows], self.labels[rows])

    def __array__(self, *_: Any, **__: Any) -> FloatArray:
        return self.codes

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if texts := [value for value in inputs if isinstance(value, str)]:
            return ufunc(self.labels == texts[0], True)  # the parser allows only == and !=
        return getattr(ufunc, method)(*map(np.asarray, inputs), **options)


def get_value_labels(table: Table, name: str) -> Mapping[str, str]:
    """Return the label of each labelled code of an SPSS or Stata column, with codes as text."""
    column = table.get_column(name)
    return column.labels_by_code if isinstance(column, LabelledColumn) else {}


def list_column_names(expressions: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for item in expressions for name in item.column_names))


def iter_column_uses(expressions: Iterable[Expression]) -> Iterator[tuple[str, str | None]]:
    """Yield each use of a column: its name, and the quoted label that it is compared with."""
    for operation, arguments in expressions:
        if operation == "column":
            yield arguments[0], None
        elif operation in ("==", "!=", "in") and any(map(_is_label, arguments)):
            constants = [argument for argument in arguments if argument.is_constant]
            for name in list_column_names(arguments):
                for constant in constants:
                    yield name, constant.arguments[0] if _is_label(constant) else None
        elif operation not in ("constant", "call"):
            yield from iter_column_uses(arguments)


def _is_label(expression: Expression) -> bool:
    return expression.is_constant and isinstance(expression.arguments[0], str)


def find_declared_levels(labels: Iterable[tuple[str, str | None]]) -> DeclaredLevels:
    """Of pairs of a column name and a label, return those that would be read as missing."""
    return frozenset(
        (fold_name(name), label) for name, label in labels if label and label in MISSING_TEXTS
    )


def mask_missing(
    labels: CategoricalColumn, name: str, declared_levels: DeclaredLevels
) -> CategoricalColumn:
    """Return the labels of the column `name` with the empty level for each missing value."""
    return labels.mask_missing(
        [label for column_name, label in declared_levels if column_name == fold_name(name)]
    )
