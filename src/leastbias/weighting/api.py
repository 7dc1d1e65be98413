"""`reweight`, the entry point."""

import math
import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Any

from numpy.typing import ArrayLike

from leastbias.errors import InputError
from leastbias.facts import Expression, Fact
from leastbias.io.files import InputFile, RowNumbers
from leastbias.io.tables.text import MISSING_TEXTS
from leastbias.notes import collect_notes, emit_notes
from leastbias.parallel import limit_blas_threads
from leastbias.types import ProgressCallback
from leastbias.weighting.columns import DeclaredLevels, find_declared_levels, iter_column_uses
from leastbias.weighting.fitting import Fit, fit_group, iter_fit_notes
from leastbias.weighting.groups import Group, create_groups, prefix_messages
from leastbias.weighting.infeasibility import Unbalanced
from leastbias.weighting.margins import Margin, read_margins
from leastbias.weighting.matching import Terms, expand_terms, parse_terms
from leastbias.weighting.options import ReweightOptions, as_list, parse_options
from leastbias.weighting.result import Reweighting
from leastbias.weighting.sources import RowSet, open_row_source
from leastbias.weighting.table_view import RowFilter, Treatment
from leastbias.weighting.templates import FactTemplate, parse_template

# With fewer rows BLAS uses one thread anyway, and limiting it would take longer than the fit.
_MIN_THREADED_ROWS = 10_000


def reweight(
    table: Any,
    facts: str | Iterable[str | Fact] = (),
    *,
    margins: Any = None,
    match: Any = None,
    match_base: str | ArrayLike | None = None,
    terms: str | Iterable[str] | None = None,
    base: str | ArrayLike | None = None,
    bounds: tuple[float | None, float | None] | None = None,
    tolerance: float = 0.0,
    treated: str | None = None,
    squares: bool = False,
    interactions: bool = False,
    by: str | Sequence[str] | None = None,
    theta: float = 1.0,
    total: float | None = None,
    missing: str = "refuse",
    missing_labels: str | float | Iterable[str | float] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    skip_rows: RowNumbers | None = None,
    keep_rows: RowNumbers | None = None,
    scheduler: Any = None,
    progress: ProgressCallback | None = None,
) -> Reweighting:
    """Find the weights closest to the base weights under which facts, margins and terms hold.

    The weights minimize Σ w ln(w / base), so that w = base · exp(−λ·f) / Z, clipped to `bounds`.

    Parameters
    ----------
    table : data frame, dict of columns, or path
        A pandas, Polars, Arrow or Dask frame. A path is that of delimited text, a workbook, an
        SPSS, Stata or SAS file, or a file, directory or pattern of Parquet.
    facts : str or iterable of str, optional
        Such as ``"mean(x) >= mean(y)"``. One with noise, ``"mean(x) = 1 +- 0.1"``, may be missed.
        One with no right side takes its target from the matched rows.
    margins : dict, data frame, path, or list of those, optional
        Shares, percentages or counts, such as ``{"sex": {"f": 0.52, "m": 0.48}}``. A tuple of
        columns crosses them. A table has variable, level and target, or frequencies, or two ways.
    match : data frame, dict of columns, or path, optional
        The rows whose means of `terms` are the targets.
    match_base : str or array_like, optional
        The weights of the rows of `match`, given as `base` is.
    terms : str or iterable of str, optional
        Columns or expressions, such as ``["age", "age**2"]``. A column of text gives a term for
        each label.
    base : str or array_like, optional
        The base weights, or their column. A pandas Series is aligned to the table's index.
    bounds : (float or None, float or None), optional
        On weight / base weight, or without `base` on weight / mean weight.
    tolerance : float, optional
        By how many standard deviations the margins and the facts linear in means may be missed.
    treated : str, optional
        In place of `match`, a column that marks the rows to match with 1. They keep their weights.
    squares, interactions : bool, optional
        Whether to add the squares of `terms`, and their products in pairs.
    by : str or sequence of str, optional
        Columns whose groups are weighted separately.
    theta : float, optional
        The confidence in the base weights: χ² / 2 + `theta` × divergence is minimized.
    total : float, optional
        The sum of the weights. By default it is that of counts in `margins`, or is determined by
        facts on ``total(...)``, or is that of the base weights.
    missing : {"refuse", "ignore"}, optional
        With "ignore", margins are shares of the rows that have a value.
    missing_labels : label or iterable of labels, optional
        Labels, such as ``["Refused", 99]``, that are missing values where they have no target.
    encoding, sheet, skip_rows, keep_rows : optional
        How to read `table` if it is a path; see `InputFile`, which carries them for other paths.
    scheduler : distributed.Client or str, optional
        A Dask cluster, whose workers read the Parquet files.
    progress : callable, optional
        Called as ``progress(completed, count)`` during each pass over a streamed table.

    Returns
    -------
    Reweighting

    Raises
    ------
    InputError
        If an argument, a file or a value in the table is invalid.
    Infeasible
        If no weights meet the targets. The subclass `Unbalanced` suggests other options.
    NotConverged
        If no result passes the optimality check.

    Examples
    --------
    >>> reweight({"sex": ["f", "f", "m"]}, margins={"sex": {"f": 200, "m": 300}}).weights
    array([100., 100., 300.])
    """
    facts = as_list(facts)
    _check_matching(match, match_base, treated, terms, bool(facts), squares or interactions)
    options = parse_options(
        bounds=bounds,
        tolerance=tolerance,
        theta=theta,
        total=total,
        missing=missing,
        missing_labels=missing_labels,
        has_base=base is not None,
    )
    table = _add_file_options(
        table, encoding=encoding, sheet=sheet, skip_rows=skip_rows, keep_rows=keep_rows
    )
    with collect_notes() as notes:
        source = open_row_source(
            table,
            "the table",
            base=base,
            base_parameter="base",
            scheduler=scheduler,
            progress=progress,
        )
        schema = source.schema
        by = tuple(schema.table.column_names[schema.table.get_column_index(x)] for x in as_list(by))
        parsed_margins = read_margins(margins, RowSet(source), by)
        parsed_terms = parse_terms(as_list(terms), schema)
        templates = [parse_template(fact, schema) for fact in facts]
        declared_levels = _find_declared_levels(parsed_margins, parsed_terms.values(), templates)
        source = source.declare_levels(declared_levels)

        rows, match_rows = RowSet(source), None
        if treated is not None:
            match_rows = rows.add_filter(RowFilter((treated,), Treatment.TREATED))
            rows = rows.add_filter(RowFilter((treated,), Treatment.CONTROL))
        elif match is not None:
            match_source = open_row_source(
                match,
                "the table to match",
                base=match_base,
                base_parameter="match_base",
                progress=progress,
            )
            match_rows = RowSet(match_source.declare_levels(declared_levels))
        groups = create_groups(rows, match_rows, by, parsed_margins, options.total)
        expanded_terms: Terms = {}
        if match_rows is not None:
            expanded_terms = expand_terms(
                parsed_terms, rows, match_rows, squares=squares, interactions=interactions
            )
        fits = _fit_groups(groups, expanded_terms, templates, options)

    paths = _list_input_paths(rows, match_rows, margins)
    result = Reweighting(source, tuple(fits), options, paths, tuple(notes))
    if any(fit.calibrated.may_be_degenerate for fit in fits):
        emit_notes(result.notes[len(notes) :])
    return result


def _check_matching(
    match: Any, match_base: Any, treated: Any, terms: Any, has_facts: bool, has_products: bool
) -> None:
    if match is not None and treated is not None:
        message = "Give a table to match or the column `treated`, not both."
        raise InputError(message, parameter="treated")
    if match is None and match_base is not None:
        raise InputError("`match_base` needs a table to match.", parameter="match_base")
    if match is None and treated is None:
        if terms is not None or has_products:
            message = "`terms` need a table to match, or a column that marks the treated."
            raise InputError(message, parameter="terms")
    elif terms is None and not has_facts:
        raise InputError(
            "Name the `terms` whose means are to be matched, such as age and age**2. All columns "
            "are not assumed, since that would balance the outcome too.",
            parameter="terms",
        )


def _add_file_options(table: Any, **options: Any) -> Any:
    if isinstance(table, str | os.PathLike):
        return InputFile(table, **options)
    for name, value in options.items():
        if value is not None:
            raise InputError(f"`{name}` applies only if the table is a path.", parameter=name)
    return table


def _find_declared_levels(
    margins: Iterable[Margin], terms: Iterable[Expression | None], templates: Iterable[FactTemplate]
) -> DeclaredLevels:
    expressions = [*filter(None, terms), *(template.unit_fact.statistic for template in templates)]
    labels = list(iter_column_uses(expressions))
    for margin in margins:
        for level in margin.levels:
            if not MISSING_TEXTS.isdisjoint(level):
                labels += zip(margin.column_names, level, strict=True)
    return find_declared_levels(labels)


def _fit_groups(
    groups: Sequence[Group],
    terms: Terms,
    templates: Sequence[FactTemplate],
    options: ReweightOptions,
) -> list[Fit]:
    """A tolerance must suit every group, so the error raised is that with the largest one."""
    fits, errors = [], []
    is_large = sum(group.size.row_count for group in groups) > _MIN_THREADED_ROWS
    with limit_blas_threads() if is_large else nullcontext():
        for group in groups:
            try:
                with prefix_messages(group.name):
                    fits.append(fit_group(group, terms, templates, options))
                    emit_notes(iter_fit_notes(fits[-1]))
            except Unbalanced as error:
                if math.isnan(error.tolerance):
                    raise
                errors.append(error)
    if errors:
        raise max(errors, key=lambda error: error.tolerance)
    return fits


def _list_input_paths(rows: RowSet, match_rows: RowSet | None, margins: Any) -> tuple[str, ...]:
    """Return the files that no output may replace."""
    paths = list(rows.source.tables.paths)
    if match_rows is not None:
        paths += match_rows.source.tables.paths
    for source in margins if isinstance(margins, list | tuple) else [margins]:
        if isinstance(source, str | os.PathLike):
            paths.append(os.fspath(source))
    return tuple(map(os.path.abspath, paths))
