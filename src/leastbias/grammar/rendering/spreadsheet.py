"""A workbook laid out for Excel's Solver, whose formulas follow the weights as they change."""

import math
from typing import NamedTuple

import numpy as np

from leastbias.grammar.formats.writing import (
    HEADER_ROW_COUNT,
    iter_table_rows,
    open_tableau_sheet,
    write_sheet_row,
)
from leastbias.grammar.rendering.markup import POINTING_HAND
from leastbias.grammar.tableaux import Tableaux
from leastbias.types import FloatArray, PathLike

# A candidate with at least this ratio to the highest probability is tied with it.
TIE_RATIO = 0.999999
# Keeps the logarithm of a probability finite.
_MIN_PROBABILITY = 1e-300
_COMPUTED_NAMES = ("Harmony", "eHarmony", "Z", "Predicted", "Observed", "Log likelihood", "Winner")
_FIRST_ROW_NUMBER = HEADER_ROW_COUNT + 1
_NUMBER_COLUMN_WIDTH = 13
_NUMBER_FORMAT = {"num_format": "0.000"}
_WEIGHT_FORMAT = {**_NUMBER_FORMAT, "bg_color": "#FFF2CC", "bottom": 1}


class _ColumnLetters(NamedTuple):
    frequency: str
    first_constraint: str
    last_constraint: str
    harmony: str
    score: str
    normalizer: str
    predicted: str
    observed: str
    log_likelihood: str


def write_solver_sheet(
    tableaux: Tableaux, weights: FloatArray, temperature: float, path: PathLike
) -> None:
    """Write names, weights and computed columns. Each formula is stored with its value."""
    from xlsxwriter.utility import xl_col_to_name

    rows = iter_table_rows(tableaux, float, is_otsoft=False, computed_columns={})
    header = next(rows)
    first_computed = len(header)
    first_constraint = first_computed - len(weights)
    count_column = first_constraint - 1
    last_column = first_computed + len(_COMPUTED_NAMES) - 1
    indices = (count_column, first_constraint, *range(first_computed - 1, last_column))
    letters = _ColumnLetters(*map(xl_col_to_name, indices))
    values, is_winner = _compute_values(tableaux, weights, temperature)
    parse_numbers: dict[int, list[int]] = {}
    forms = tableaux.forms.tolist()
    for number, form in enumerate(forms, _FIRST_ROW_NUMBER):
        parse_numbers.setdefault(form, []).append(number)

    with open_tableau_sheet(tableaux, path) as (workbook, sheet):
        header_style = workbook.add_format({"bold": True})
        number_style = workbook.add_format(_NUMBER_FORMAT)
        weight_style = workbook.add_format(_WEIGHT_FORMAT)
        sheet.set_column(first_constraint, last_column, _NUMBER_COLUMN_WIDTH)
        write_sheet_row(sheet, 0, [*header, *_COMPUTED_NAMES], header_style)
        write_sheet_row(sheet, 1, [*[""] * first_constraint, *weights.tolist()], weight_style)
        first, last = _FIRST_ROW_NUMBER, HEADER_ROW_COUNT + len(values)
        objective = f"=SUM({letters.log_likelihood}{first}:{letters.log_likelihood}{last})"
        sheet.write_formula(1, last_column - 1, objective, number_style, values[:, -1].sum())
        for row, (cells, row_values) in enumerate(zip(rows, values.tolist(), strict=True)):
            sheet_row = row + HEADER_ROW_COUNT
            # An overt form's count is written once, so that the column adds up.
            cells[count_column] = float(tableaux.counts[row])
            write_sheet_row(sheet, sheet_row, cells)
            span = tableaux.spans[tableaux.groups.labels[row]]
            *formulas, winner_formula = _create_formulas(
                letters, sheet_row + 1, span, parse_numbers[forms[row]], temperature
            )
            for offset, (formula, value) in enumerate(zip(formulas, row_values, strict=True)):
                result = "" if math.isnan(value) else value
                sheet.write_formula(
                    sheet_row, first_computed + offset, formula, number_style, result
                )
            hand = POINTING_HAND if is_winner[row] else ""
            sheet.write_formula(sheet_row, last_column, winner_formula, None, hand)


def _compute_values(
    tableaux: Tableaux, weights: FloatArray, temperature: float
) -> tuple[FloatArray, list[bool]]:
    """Evaluate the formulas, for programs that do not recalculate."""
    groups = tableaux.groups
    harmonies = tableaux.compute_harmonies(weights)
    min_harmonies = np.minimum.reduceat(harmonies, groups.starts)[groups.labels]
    scores = np.exp((min_harmonies - harmonies) / temperature)
    normalizers = groups.compute_sums(scores)[groups.labels]
    predicted = tableaux.sum_by_form(scores / normalizers)
    log_likelihoods = tableaux.counts * np.log(np.maximum(predicted, _MIN_PROBABILITY))
    observed = tableaux.observed_proportions
    values = np.column_stack([harmonies, scores, normalizers, predicted, observed, log_likelihoods])
    maxima = np.maximum.reduceat(predicted, groups.starts)[groups.labels]
    return values, (predicted >= TIE_RATIO * maxima).tolist()


def _create_formulas(
    letters: _ColumnLetters, number: int, span: range, parse_numbers: list[int], temperature: float
) -> list[str]:
    """Return the formulas of sheet row `number`, in the order of `_COMPUTED_NAMES`."""

    def format_range(letter: str) -> str:
        return f"{letter}${span.start + _FIRST_ROW_NUMBER}:{letter}${span.stop + HEADER_ROW_COUNT}"

    left, right = letters.first_constraint, letters.last_constraint
    divisor = "" if temperature == 1 else f"/{temperature!r}"
    form_score = "+".join(f"{letters.score}{parse_number}" for parse_number in parse_numbers)
    if len(parse_numbers) > 1:
        form_score = f"({form_score})"
    total = f"SUM({format_range(letters.frequency)})"
    predicted = f"{letters.predicted}{number}"
    return [
        f"=SUMPRODUCT({left}$2:{right}$2,{left}{number}:{right}{number})",
        # Relative to the best candidate, so that large weights do not underflow.
        f"=EXP((MIN({format_range(letters.harmony)})-{letters.harmony}{number}){divisor})",
        f"=SUM({format_range(letters.score)})",
        f"={form_score}/{letters.normalizer}{number}",
        f'=IF({total}>0,{letters.frequency}{parse_numbers[0]}/{total},"")',
        f"={letters.frequency}{number}*LN(MAX({predicted},{_MIN_PROBABILITY:G}))",
        f'=IF({predicted}>=MAX({format_range(letters.predicted)})*{TIE_RATIO},"{POINTING_HAND}","")',
    ]
