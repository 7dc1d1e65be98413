"""Reports: a result lists paragraphs and tables, which are rendered as text or HTML; and JSON."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

# A control character in a user's label could move the cursor or recolour the terminal.
_CONTROL_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}
_MAX_JSON_INTEGER = 2**63  # orjson rejects integers beyond 64 bits


class ReportTable(NamedTuple):
    """Formatted cells. `align` has an ``l`` or an ``r`` for each column."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str


Report = Sequence[str | ReportTable]


class Reportable(ABC):
    """A result that displays as its report, in a terminal and in a notebook."""

    @abstractmethod
    def build_report(self) -> Report: ...

    def __repr__(self) -> str:
        return render_text(self.build_report())

    def _repr_html_(self) -> str:
        return render_html(self.build_report())


def render_text(report: Report) -> str:
    return "\n\n".join(
        _render_text_table(part) if isinstance(part, ReportTable) else escape_controls(part)
        for part in report
    )


def render_html(report: Report) -> str:
    from html import escape

    def render_row(tag: str, cells: Sequence[str], align: str) -> str:
        sides = ["left" if side == "l" else "right" for side in align]
        return "<tr>{}</tr>".format(
            "".join(
                f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
        )

    def render_part(part: str | ReportTable) -> str:
        if isinstance(part, str):
            return f'<p style="white-space:pre-wrap">{escape(part)}</p>'
        body = "".join(render_row("td", cells, part.align) for cells in part.rows)
        return f"<table>{render_row('th', part.header, part.align)}{body}</table>"

    # The classes keep a notebook from reading a label's dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(render_part, report))}</div>'


def render_json(value: object) -> str:
    """Return strict JSON, in which infinities and NaN are null."""
    import orjson

    return orjson.dumps(_to_json_value(value), option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _to_json_value(value: Any) -> Any:
    if hasattr(value, "tolist"):
        if getattr(value, "ndim", 0) and value.dtype.kind == "f":
            return value.astype(float, order="C", subok=False, copy=False)
        value = value.tolist()
    if isinstance(value, str):  # a file name may hold undecodable bytes
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, list | tuple):
        is_numeric = bool(value) and set(map(type, value)) <= {int, float}
        if is_numeric and max(map(abs, value)) < _MAX_JSON_INTEGER:
            return list(value)
        return [_to_json_value(item) for item in value]
    if isinstance(value, Mapping):
        return {_to_json_value(str(key)): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, int) and abs(value) >= _MAX_JSON_INTEGER:
        return float(value)
    return value


def escape_controls(text: str) -> str:
    """Return `text` with every control character except the line feed escaped."""
    return "\n".join(line.translate(_CONTROL_ESCAPES) for line in text.split("\n"))


def format_list(items: Sequence[object], max_items: int = 12) -> str:
    """Return "a, b and c", or "a, b and 7 more" beyond `max_items`."""
    texts = [str(item) for item in items[:max_items]]
    if len(items) > max_items:
        texts.append(f"{len(items) - max_items:,} more")
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def format_count(count: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _render_text_table(table: ReportTable) -> str:
    rows = [
        [cell.translate(_CONTROL_ESCAPES) for cell in row] for row in (table.header, *table.rows)
    ]
    widths = [max(map(_measure_width, column)) for column in zip(*rows, strict=True)]

    def pad_cell(cell: str, width: int, side: str) -> str:
        padding = " " * (width - _measure_width(cell))
        return cell + padding if side == "l" else padding + cell

    return "\n".join("  ".join(map(pad_cell, row, widths, table.align)).rstrip() for row in rows)


def _measure_width(text: str) -> int:
    # The report's own symbols are one cell wide, which saves importing rich.
    if text.isascii() or all(c.isascii() or "▀" <= c <= "▟" or c in "≤≥±λ" for c in text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
