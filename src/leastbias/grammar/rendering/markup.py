"""Tableaux as LaTeX, HTML and Markdown, with every label escaped."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

from leastbias.report import escape_controls

POINTING_HAND = "☞"
# Beyond this many characters, padding included, names are rotated to fit across a page.
_MAX_HEADER_WIDTH, _CELL_PADDING = 60, 2
# A longer tableau is split, since a LaTeX tabular cannot break across pages.
_MAX_LATEX_ROWS = 32
# Every tableau repeats the constraints' names, which are then escaped only once.
_ESCAPE_CACHE_SIZE = 10_000


class CandidateView(NamedTuple):
    """One row of a tableau, as text."""

    is_winner: bool
    candidate: str
    violations: Sequence[str]
    statistics: Sequence[str]

    @property
    def hand(self) -> str:
        return POINTING_HAND if self.is_winner else ""


class TableauView(NamedTuple):
    """One tableau, as text. `statistic_names` heads the columns after the constraints."""

    input: str
    constraints: Sequence[str]
    weights: Sequence[str]
    statistic_names: Sequence[str]
    rows: Sequence[CandidateView]

    @property
    def weight_row(self) -> list[str]:
        return [*self.weights, *[""] * len(self.statistic_names)]

    @property
    def needs_rotated_names(self) -> bool:
        return sum(len(name) + _CELL_PADDING for name in self.constraints) > _MAX_HEADER_WIDTH

    def drop_last_statistic(self) -> "TableauView":
        rows = [row._replace(statistics=row.statistics[:-1]) for row in self.rows]
        return self._replace(statistic_names=self.statistic_names[:-1], rows=rows)

    def drop_unviolated_constraints(self) -> "TableauView":
        mask = list(map(any, zip(*(row.violations for row in self.rows), strict=True)))
        rows = [row._replace(violations=list(compress(row.violations, mask))) for row in self.rows]
        return self._replace(
            constraints=list(compress(self.constraints, mask)),
            weights=list(compress(self.weights, mask)),
            rows=rows,
        )


# The hand is drawn, since neither Charis nor a small TeX installation has one.
_LATEX_PREAMBLE = r"""\usepackage{fontspec,adjustbox,pict2e}
\providecommand{\pointinghand}{{\setlength{\unitlength}{1ex}\begin{picture}(3,1.5)
  \linethickness{.3ex}\put(.15,.05){\line(0,1){1.3}}\roundcap
  \polygon*(.45,.15)(.45,1.2)(1,1.55)(1.5,1.25)(1.4,0)(.9,0)
  \Line(1,1.2)(2.85,1.2)\Line(1,.84)(1.95,.84)\Line(1,.49)(1.85,.49)\Line(1,.14)(1.7,.14)
\end{picture}}}"""
_LATEX_FONT = r"""\IfFontExistsTF{Charis SIL}{\setmainfont{Charis SIL}[Ligatures=TeXOff]}
  {\setmainfont{Charis}[Ligatures=TeXOff]}"""
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\textquotedbl{}",
    }
)
_HTML_STYLE = """<style>
.tableau{border-collapse:collapse;margin:1em 0;font-family:"Charis SIL",Charis,"Noto Serif",serif}
.tableau th,.tableau td{border:1px solid;padding:.15em .5em;text-align:center;font-weight:normal}
.tableau .form{text-align:left;white-space:pre;border-left:0;border-right:3px double}
.tableau .hand{border-right:0;padding-right:0}.tableau thead{border-bottom:3px double}
.tableau thead th{vertical-align:bottom}.tableau .figure{text-align:right}
.tableau .upright span{writing-mode:vertical-rl;transform:rotate(180deg);white-space:nowrap}
</style>"""


def render_latex(views: Iterable[TableauView], *, fragment: bool) -> str:
    tables = "\n".join(
        _render_latex_table(view._replace(rows=view.rows[start : start + _MAX_LATEX_ROWS]))
        for view in views
        for start in range(0, len(view.rows), _MAX_LATEX_ROWS)
    )
    if fragment:
        preamble = "".join(f"% {line}\n" for line in _LATEX_PREAMBLE.splitlines())
        return f"% Put this in the preamble, with a font that has IPA:\n{preamble}\n{tables}"
    return (
        "% Compile with xelatex or lualatex.\n\\documentclass{article}\n"
        f"\\usepackage[margin=2cm]{{geometry}}\n{_LATEX_PREAMBLE}\n{_LATEX_FONT}\n"
        f"\\pagestyle{{empty}}\n\\begin{{document}}\n\n{tables}\n\\end{{document}}\n"
    )


def _render_latex_table(view: TableauView) -> str:
    def render_row(labels: str, numbers: Iterable[str]) -> str:
        return f"{labels} & {' & '.join(numbers).replace('-', '−')} \\\\"

    names = list(map(_escape_latex, view.constraints))
    if view.needs_rotated_names:
        names = [rf"\rotatebox{{90}}{{{name}\,}}" for name in names]
    statistic_names = [r"$\mathcal{H}$" if name == "H" else name for name in view.statistic_names]
    constraint_columns = "c|" * len(names) + "|" if names else ""
    columns = r"|r@{\ }l||" + constraint_columns + "r|" * len(statistic_names)
    input_cell = rf"\multicolumn{{2}}{{|l||}}{{{_escape_latex(view.input)}}}"
    lines = [
        r"\noindent\begin{adjustbox}{max width=\linewidth}",
        r"\renewcommand{\arraystretch}{1.2}%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
        " & ".join([input_cell, *names, *statistic_names]) + r" \\",
        render_row(" &", view.weight_row) + r" \hline\hline",
    ]
    for row in view.rows:
        hand = r"\pointinghand" if row.is_winner else ""
        labels = f"{hand} & {_escape_latex(row.candidate)}"
        lines.append(render_row(labels, [*row.violations, *row.statistics]) + r" \hline")
    lines += [r"\end{tabular}", r"\end{adjustbox}\par\bigskip"]
    return "\n".join(lines) + "\n"


def render_html(views: Iterable[TableauView], *, fragment: bool) -> str:
    content = _HTML_STYLE + "\n" + "".join(map(_render_html_table, views))
    if fragment:
        return content
    return '<!doctype html>\n<meta charset="utf-8">\n<title>Tableaux</title>\n' + content


def _render_html_table(view: TableauView) -> str:
    def render_cells(tag: str, texts: Iterable[str], css_class: str = "") -> str:
        return "".join([_render_html_cell(tag, css_class, text) for text in texts])

    header_rows = [
        render_cells("th", [""], "hand")
        + render_cells("th", [view.input], "form")
        + render_cells("th", view.constraints, "upright" if view.needs_rotated_names else "")
        + render_cells("th", view.statistic_names),
        render_cells("td", [""], "hand")
        + render_cells("td", [""], "form")
        + render_cells("td", view.weight_row),
    ]
    body_rows = [
        render_cells("td", [row.hand], "hand")
        + render_cells("th", [row.candidate], "form")
        + render_cells("td", row.violations)
        + render_cells("td", row.statistics, "figure")
        for row in view.rows
    ]
    head, body = ("".join(f"<tr>{row}</tr>\n" for row in rows) for rows in (header_rows, body_rows))
    return (
        '<table class="tableau tex2jax_ignore mathjax_ignore">\n'
        f"<thead>\n{head}</thead>\n<tbody>\n{body}</tbody>\n</table>\n"
    )


@lru_cache(_ESCAPE_CACHE_SIZE)
def _render_html_cell(tag: str, css_class: str, text: str) -> str:
    from html import escape

    opening = f'<{tag} class="{css_class}">' if css_class else f"<{tag}>"
    return f"{opening}<span>{escape(_to_single_line(text))}</span></{tag}>"


def render_markdown(views: Iterable[TableauView]) -> str:
    return "\n".join(map(_render_markdown_table, views))


def _render_markdown_table(view: TableauView) -> str:
    def render_row(labels: Iterable[str], numbers: Iterable[str] = ()) -> str:
        return "| " + " | ".join([*map(_escape_markdown, labels), *numbers]) + " |\n"

    lines = [
        render_row(["", view.input, *view.constraints, *view.statistic_names]),
        f"|---|:--|{':-:|' * len(view.constraints)}{'--:|' * len(view.statistic_names)}\n",
        render_row(["", ""], view.weight_row),
    ]
    for row in view.rows:
        lines.append(render_row([row.hand, row.candidate], [*row.violations, *row.statistics]))
    return "".join(lines)


@lru_cache(_ESCAPE_CACHE_SIZE)
def _escape_latex(text: str) -> str:
    return _to_single_line(text).translate(_LATEX_ESCAPES).replace("  ", r"\quad{}")


@lru_cache(_ESCAPE_CACHE_SIZE)
def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$^@]", r"\\\g<0>", _to_single_line(text))


def _to_single_line(text: str) -> str:
    return text if text.isprintable() else escape_controls(re.sub(r"[\t\r\n]", " ", text))
