"""File access: reading bytes, decoding text, and writing atomically."""

import codecs
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple

from leastbias.errors import InputError
from leastbias.notes import emit_note
from leastbias.types import PathLike

MAX_FILE_BYTES = 2 * 10**9
_READ_CHUNK_BYTES = 2**24
_GZIP_SIGNATURE = b"\x1f\x8b"
# The encodings that spreadsheets save in. Unrestricted, chardet picks rare ones for short files.
_DETECTED_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16"),
    *("cp1252", "mac-roman", "cp1250", "cp1251", "cp932", "gb18030"),
)
# A few accented letters fit several encodings about equally, and this one is by far the commonest.
_PRIOR_WEIGHTS: dict[str | None, float] = {"Windows-1252": 1.6}
_CONTEXT_BYTES, _SAMPLE_BYTES = 1000, 400_000
# A sheet has at most this many rows, and a longer range of row numbers is a typing error.
_MAX_ROW_RANGE = 2**20

RowNumbers = int | str | Iterable[int]


@dataclass(frozen=True, init=False)
class InputFile(os.PathLike[str]):
    """A path together with the options for reading it. It is accepted wherever a path is.

    Parameters
    ----------
    path : str or os.PathLike
        The file. If it is an `InputFile`, its options are kept unless they are given again.
    encoding : str, optional
        The text encoding, such as ``"cp1252"``. By default it is detected.
    sheet : str, optional
        The sheet of a workbook. By default, the first visible sheet that holds a table.
    skip_rows, keep_rows : int, str or iterable of int, optional
        Rows to skip, and rows to read as data although they resemble a title, a footnote or a
        total. Rows are numbered from 1, as in a spreadsheet; text such as ``"1-3,9"`` is accepted.

    Examples
    --------
    >>> InputFile("census.csv", encoding="cp1250", skip_rows="1-2").skip_rows
    frozenset({1, 2})
    """

    path: str
    encoding: str | None
    sheet: str | None
    skip_rows: frozenset[int]
    keep_rows: frozenset[int]

    def __init__(
        self,
        path: PathLike,
        *,
        encoding: str | None = None,
        sheet: str | None = None,
        skip_rows: RowNumbers | None = None,
        keep_rows: RowNumbers | None = None,
    ) -> None:
        fields = {
            "path": os.fspath(path),
            "encoding": encoding,
            "sheet": sheet,
            "skip_rows": _parse_row_numbers("skip_rows", skip_rows),
            "keep_rows": _parse_row_numbers("keep_rows", keep_rows),
        }
        for name, value in fields.items():
            inherits = not value and isinstance(path, InputFile)
            object.__setattr__(self, name, getattr(path, name) if inherits else value)
        if overlap := self.skip_rows & self.keep_rows:
            raise InputError(
                f"Row {min(overlap)} of {self.path} is both in `skip_rows` and among the rows to "
                "keep.",
                parameter="skip_rows",
            )

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path


def _parse_row_numbers(parameter: str, rows: RowNumbers | None) -> frozenset[int]:
    if rows is None:
        return frozenset()
    items = rows.split(",") if isinstance(rows, str) else rows
    numbers: set[int] = set()
    for item in items if isinstance(items, Iterable) else [items]:
        match = re.fullmatch(r"\s*([1-9]\d{0,11})(?:\s*(?:-|\.\.)\s*(\d{1,12}))?\s*", str(item))
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not 0 <= last - first < _MAX_ROW_RANGE:
            raise InputError(
                f"`{parameter}` takes row numbers from 1, or ranges such as 1-3; got {item!r}.",
                parameter=parameter,
            )
        numbers.update(range(first, last + 1))
    return frozenset(numbers)


def read_bytes(path: PathLike) -> bytes:
    """Return the content of a non-empty file, decompressed if it is in gzip format."""
    try:
        with open(path, "rb") as file:
            data = _read_limited(file, os.fstat(file.fileno()).st_size, path)
    except (OSError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        reason = getattr(error, "strerror", error)
        raise InputError(f"Cannot read {path}: {reason}.", location=str(path)) from None
    if data.startswith(_GZIP_SIGNATURE):
        data = _decompress_gzip(data, path)
    if not data or data.isspace():
        raise InputError(f"{path} is empty.", location=str(path))
    return data


def _read_limited(file: IO[bytes], size: int, path: PathLike) -> bytes:
    """Read up to `MAX_FILE_BYTES`. `size` is 0 for a stream, whose length is not known."""
    chunks: list[bytes] = []
    total = 0
    while max(size, total) <= MAX_FILE_BYTES:
        if not (chunk := file.read(size - total if size > total else _READ_CHUNK_BYTES)):
            return b"".join(chunks)
        chunks.append(chunk)
        total += len(chunk)
    raise InputError(
        f"{path} exceeds the limit of {MAX_FILE_BYTES / 10**9:g} GB for one file.",
        location=str(path),
    )


def _decompress_gzip(data: bytes, path: PathLike) -> bytes:
    import gzip
    import zlib

    try:
        with gzip.open(BytesIO(data)) as file:
            return _read_limited(file, 0, path)  # type: ignore[arg-type]
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}.", location=str(path)) from None


class DecodedText(NamedTuple):
    """Text as UTF-8 bytes with no byte-order mark, and whether the file had such a mark."""

    utf8: bytes
    has_bom: bool


def decode_text(data: bytes, path: PathLike) -> DecodedText:
    """Decode strictly, with the encoding of an `InputFile` or else the detected one."""
    encoding = InputFile(path).encoding
    if encoding is None and data.isascii():
        _reject_nul_bytes(data, path)
        return DecodedText(data, has_bom=False)
    is_detected = encoding is None
    if encoding is None:
        import chardet

        # chardet examines only the start of its input, and ASCII tells it nothing.
        start = re.match(rb"[\x00-\x7f]*", data).end()  # type: ignore[union-attr]
        sample = data[max(0, start - _CONTEXT_BYTES) : start + _SAMPLE_BYTES]
        detection = max(
            chardet.detect_all(
                sample, ignore_threshold=True, include_encodings=_DETECTED_ENCODINGS
            ),
            key=lambda found: found["confidence"] * _PRIOR_WEIGHTS.get(found["encoding"], 1),
        )
        if (encoding := detection["encoding"]) is None:
            raise create_unsupported_format_error(path)
    try:
        text = data.decode(encoding)
        is_utf8 = codecs.lookup(encoding).name.startswith("utf-8")
        utf8 = data if is_utf8 else text.encode()
    except UnicodeDecodeError as error:
        line_number = data[: error.start].decode(encoding, "ignore").count("\n") + 1
        location = f"{path}, line {line_number}"
        raise InputError(
            f"{location}: the byte 0x{data[error.start]:02X} is not valid {encoding}. Correct the "
            "file, or give its encoding as `encoding`.",
            parameter="encoding",
            location=location,
        ) from None
    except (LookupError, UnicodeError):
        raise InputError(
            f"`encoding` must name a text encoding, such as utf-8 or cp1252; got {encoding!r}.",
            parameter="encoding",
        ) from None
    _reject_nul_bytes(utf8, path)
    if is_detected and not is_utf8:
        emit_note(_describe_encoding(text, encoding, path))
    has_bom = data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return DecodedText(utf8.removeprefix(codecs.BOM_UTF8), has_bom)


def _describe_encoding(text: str, encoding: str, path: PathLike) -> str:
    """Quote a decoded word, by which the user can tell whether the detection is right."""
    example = ""
    if match := re.search(r"[^\x00-\x7f]", text):
        before = re.split(r"\W", text[max(0, match.start() - 20) : match.start()])[-1]
        after = re.split(r"\W", text[match.end() : match.end() + 20])[0]
        example = f", as in {before + match[0] + after!r}"
    return (
        f"{path} is not UTF-8, and was decoded as {encoding}{example}. To use another encoding, "
        "pass --encoding (encoding= in Python)."
    )


def _reject_nul_bytes(data: bytes, path: PathLike) -> None:
    if b"\0" in data:
        raise create_unsupported_format_error(path)


def create_unsupported_format_error(path: PathLike) -> InputError:
    return InputError(
        f"{path} is a binary file in an unsupported format. Tables are read from delimited text, "
        "workbooks, Parquet, SPSS, Stata and SAS transport files.",
        location=str(path),
    )


def read_text(path: PathLike) -> str:
    """Return the text of a file, with LF for every line end."""
    text = decode_text(read_bytes(path), path).utf8.decode()
    return text.replace("\r\n", "\n").replace("\r", "\n")


def validate_output_path(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Raise `InputError` if `path` cannot be written or is an input. Call it before long work."""
    try:
        _validate_output_path(Path(path), inputs)
    except (OSError, ValueError) as error:
        raise _create_write_error(path, error) from None


def _validate_output_path(path: Path, inputs: Iterable[PathLike | None]) -> None:
    if not path.parent.is_dir():
        raise OSError(f"there is no directory {path.parent}")
    try:
        status = path.stat()
    except FileNotFoundError:
        return
    if stat.S_ISDIR(status.st_mode):
        raise OSError("it is a directory")
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    for source in inputs:
        if source and os.path.exists(source) and path.samefile(source):
            raise OSError("it is also an input, and would be lost. Choose another name")
    # Renaming would succeed regardless of the file's mode, and so does any access by root.
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):
        raise OSError("it is read-only")


def _create_write_error(path: PathLike, error: Exception) -> InputError:
    reason = getattr(error, "strerror", None) or error
    return InputError(f"Cannot write {path}: {reason}.", location=str(path))


@contextmanager
def atomic_write(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    validate_output_path(path, inputs)
    target = Path(os.path.realpath(path))
    temporary_path = target.with_name(f".{os.urandom(6).hex()}{Path(path).suffix}")
    try:
        # A file that was private stays private.
        temporary_path.touch(target.stat().st_mode & 0o777 | 0o200 if target.exists() else 0o666)
        yield temporary_path
        temporary_path.replace(target)
    except OSError as error:
        raise _create_write_error(path, error) from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()
