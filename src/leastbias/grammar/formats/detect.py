"""Detection of a file's format from its content, and dispatch to its reader."""

import codecs
from pathlib import Path

from leastbias.errors import InputError
from leastbias.grammar.data import TableauData
from leastbias.grammar.formats import praat
from leastbias.grammar.formats.counts import join_counts, parse_count_table
from leastbias.grammar.formats.grammar_tool import is_tool_output, parse_tool_output
from leastbias.grammar.formats.tabular import parse_frame, parse_grids
from leastbias.io.files import InputFile, decode_text, read_bytes
from leastbias.io.tables import iter_grids
from leastbias.io.tables.readers import parse_table_bytes, parse_typed_table
from leastbias.io.tables.workbooks import is_workbook
from leastbias.types import PathLike

_PREVIEW_BYTES = 100_000
_COMPANION_SUFFIXES = {".otgrammar": ".PairDistribution", ".pairdistribution": ".OTGrammar"}


def find_companion(path: PathLike) -> Path | None:
    """Return the other of Praat's two files, if it differs from `path` only in the suffix."""
    suffix = _COMPANION_SUFFIXES.get(Path(path).suffix.lower())
    if suffix is None:
        return None
    for spelling in (suffix, suffix.lower(), suffix.upper()):
        if (companion := Path(path).with_suffix(spelling)).is_file():
            return companion
    return None


def read_tableau_file(
    file: InputFile, counts: PathLike | None
) -> tuple[TableauData, list[PathLike], PathLike | None]:
    """Return the tableaux, the files that they are read from, and the file of their counts."""
    content = read_bytes(file)
    if (table := parse_typed_table(content, file)) is not None:
        return parse_frame(table, {}), [file], counts
    preview = _decode_preview(content, file)
    object_class = praat.detect_object_class(preview)
    if object_class is None:
        if is_tool_output(preview):
            return parse_tool_output(_decode_lines(content, file), file.path), [file], counts
        return parse_grids(iter_grids(content, file)), [file], counts
    companion_path = find_companion(file)
    companion = InputFile(companion_path, encoding=file.encoding) if companion_path else None
    if object_class.startswith(praat.GRAMMAR_CLASS):
        data = praat.parse_grammar(_decode_lines(content, file), file.path)
        return data, [file], counts or companion
    if object_class != praat.DISTRIBUTION_CLASS:
        message = f"{file} holds a Praat {object_class}, where an OTGrammar is needed."
        raise InputError(message, location=file.path)
    if companion is None or file.path.lower().endswith(".otgrammar"):
        message = f"{file} holds only counts. Name its OTGrammar, and pass this file as `counts`."
        raise InputError(message, parameter="counts", location=file.path)
    data, sources, _ = read_tableau_file(companion, None)
    return data, [file, *sources], counts or file


def apply_count_file(data: TableauData, path: PathLike, language: str | int | None) -> TableauData:
    """Replace the counts by those of a PairDistribution or a table."""
    file, content = InputFile(path), read_bytes(path)
    object_class = praat.detect_object_class(_decode_preview(content, file))
    if object_class is None:
        # A row named "sum" is a candidate if the tableaux have it, so `join_counts` decides.
        table = parse_table_bytes(content, file, has_summary_rows=False)
        return join_counts(data, parse_count_table(table, language))
    if object_class != praat.DISTRIBUTION_CLASS:
        message = f"{file} holds a Praat {object_class}, and `counts` takes a PairDistribution."
        raise InputError(message, parameter="counts", location=file.path)
    if language is not None:
        message = f"{file} is a PairDistribution, which has no column for `language`."
        raise InputError(message, parameter="language", location=file.path)
    return join_counts(data, praat.parse_pairs(_decode_lines(content, file), file.path))


def _decode_preview(content: bytes, file: InputFile) -> str:
    """Return the ASCII characters of the first lines, which identify a format in any encoding."""
    if is_workbook(content):
        return ""
    start = content[:_PREVIEW_BYTES].removeprefix(codecs.BOM_UTF8)
    start = start.removeprefix(codecs.BOM_UTF16_LE).removeprefix(codecs.BOM_UTF16_BE)
    return _clear_skipped_lines(start.replace(b"\0", b"").decode("ascii", "replace"), file)


def _decode_lines(content: bytes, file: InputFile) -> str:
    if file.sheet is not None:
        raise InputError(f"{file} is not a workbook, so it has no `sheet`.", parameter="sheet")
    return _clear_skipped_lines(decode_text(content, file).utf8.decode(), file)


def _clear_skipped_lines(text: str, file: InputFile) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not file.skip_rows:
        return text
    lines = enumerate(text.split("\n"), 1)
    return "\n".join("" if number in file.skip_rows else line for number, line in lines)
