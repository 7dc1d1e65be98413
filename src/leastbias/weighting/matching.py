"""Covariate terms, and the facts that give them the means of another table or a treated group."""

from collections.abc import Iterable, Sequence
from itertools import combinations, product

from leastbias.errors import InputError
from leastbias.facts import Expression, Fact, parse_expression
from leastbias.facts.expressions import TRUE, apply_operation, make_column, make_constant
from leastbias.facts.statistics import make_moment
from leastbias.io.tables import ColumnType, Table
from leastbias.notes import emit_note
from leastbias.weighting.columns import get_value_labels, iter_column_uses
from leastbias.weighting.features import check_feature_count
from leastbias.weighting.sources import RowSet
from leastbias.weighting.statistics import WeightedRows, apply_base_weights
from leastbias.weighting.table_view import ColumnTypes, TableView

# Each term under its name.
Terms = dict[str, Expression]


def parse_term(text: str, schema: TableView) -> Expression:
    """Parse an expression, or the name of a column, which needs no backticks."""
    column_types = ColumnTypes(schema)
    if isinstance(text, str) and text in column_types and not schema.is_text(text):
        return make_column(text)
    return parse_expression(text, column_types)


def parse_terms(texts: Iterable[str], schema: TableView) -> dict[str, Expression | None]:
    """Return each term, or None for a column of text, which has a term for each of its labels."""
    column_types, terms = ColumnTypes(schema), {}
    for text in texts:
        is_column = isinstance(text, str) and text in column_types
        terms[text] = None if is_column and schema.is_text(text) else parse_term(text, schema)
        if is_column and terms[text] and len(get_value_labels(schema.table, text)) > 2:
            emit_note(
                f"The term {text} has value labels, and the mean of its codes is matched. To match "
                f"its categories, give a term for each, as in {make_column(text)} == 'label'."
            )
    return terms


def expand_terms(
    parsed_terms: dict[str, Expression | None],
    rows: RowSet,
    match: RowSet,
    *,
    squares: bool,
    interactions: bool,
) -> Terms:
    """Return the terms with an indicator for each label, and any squares and products."""
    families = [
        _create_indicators(name, (rows, match)) if term is None else {name: term}
        for name, term in parsed_terms.items()
    ]
    terms = {name: term for family in families for name, term in family.items()}
    check_feature_count(len(terms) ** 2 // 2 if interactions else len(terms), "for matching")
    check_same_coding(terms.values(), rows, match)

    def format_factor(name: str) -> str:
        is_atomic = name.isidentifier() or name in ColumnTypes(rows.source.schema)
        return name if is_atomic else f"({name})"

    if squares:
        squared = {name: apply_operation("*", term, term) for name, term in terms.items()}
        # The square of a term that is always 0 or 1 is the term again.
        tests = [apply_operation("!=", squared[name], term) for name, term in terms.items()]
        row_shares, match_shares = (
            apply_base_weights(x).compute_means(tests) for x in (rows, match)
        )
        for name, share in zip(squared, row_shares + match_shares, strict=True):
            if share:
                terms[f"{format_factor(name)}**2"] = squared[name]
    if interactions:
        for first, second in combinations(families, 2):
            for left, right in product(first, second):
                name = f"{format_factor(left)}*{format_factor(right)}"
                terms[name] = apply_operation("*", first[left], second[right])
    return terms


def _create_indicators(name: str, row_sets: Sequence[RowSet]) -> Terms:
    labels: set[str] = set()
    for rows in row_sets:
        parts = rows.map_views(
            lambda view: view.get_labels(name).drop_unused_levels().levels, [name]
        )
        labels.update(*parts)
    return {
        f"{name}: {label}": apply_operation("==", make_column(name), make_constant(label))
        for label in sorted(labels)
    }


def check_same_coding(expressions: Iterable[Expression], rows: RowSet, match: RowSet) -> None:
    """Raise if `expressions` would read a column differently in the table and in its match."""
    tables = rows.source.schema.table, match.source.schema.table
    if tables[0] is tables[1]:
        return
    for name, label in iter_column_uses(expressions):
        dtypes = [rows.source.schema.get_dtype(name), match.source.schema.get_dtype(name)]
        is_text = [
            dtype is ColumnType.TEXT or (dtype is ColumnType.LABELLED and label is not None)
            for dtype in dtypes
        ]
        if is_text[0] != is_text[1]:
            text_table, numeric_table = tables if is_text[0] else tables[::-1]
            raise InputError(
                f"Column {name!r} holds text in {text_table.name} and numbers in "
                f"{numeric_table.name}. Code it the same way in both.",
                parameter="match",
            )
        if label is None and dtypes[0] is dtypes[1] is ColumnType.LABELLED:
            _check_same_codes(name, *tables)


def _check_same_codes(name: str, first: Table, second: Table) -> None:
    second_codes = {label: code for code, label in get_value_labels(second, name).items()}
    for code, label in get_value_labels(first, name).items():
        if second_codes.get(label, code) != code:
            raise InputError(
                f"In column {name!r}, {label!r} has the code {code} in {first.name} and "
                f"{second_codes[label]} in {second.name}. Compare it with its labels instead.",
                parameter="match",
            )


def create_matching_facts(terms: Terms, match: WeightedRows) -> list[Fact]:
    means = match.compute_means(list(terms.values())).tolist() if terms else []
    return [
        Fact(name, name, make_moment(TRUE, term), mean, mean)
        for (name, term), mean in zip(terms.items(), means, strict=True)
    ]
