"""Locating the records of a large CSV file with bit masks, without splitting it.

Each mask has one bit for each byte of the file, packed in 64-bit words. The bytes inside quoted
cells are the prefix XOR of the mask of quotation marks (Langdale and Lemire, "Parsing gigabytes of
JSON per second", 2019).
"""

import csv
import io
from collections.abc import Sequence
from functools import cached_property
from typing import overload

import numpy as np
from numpy.typing import NDArray

from leastbias.io.tables.text import unescape_formula
from leastbias.parallel import map_parallel
from leastbias.types import IndexArray

BitMask = NDArray[np.uint64]

_WORD_BITS = 64
_CHUNK_BYTES = 1 << 20  # so that a comparison's result stays in the cache


class IndexedRecords(Sequence[list[str]]):
    """The records of a file, which are split on demand.

    Attributes
    ----------
    is_standard : bool
        Whether `csv` and Polars split the file alike: every quotation mark opens or closes a cell
        or is doubled, lines end in LF or CRLF, and no record is near the size limit of a cell.
    """

    def __init__(self, content: bytes, delimiter: str) -> None:
        self.content, self.delimiter, self.has_quotes = content, delimiter, b'"' in content
        self._line_feeds = self._find_character("\n")
        self._is_quoted = np.zeros_like(self._line_feeds)
        line_ends, self.is_standard = self._line_feeds, True
        if b"\r" in content:
            returns = self._find_character("\r")
            self.is_standard = not (_shift_forward(returns) & ~self._line_feeds).any()
            line_ends = line_ends | returns
        if self.has_quotes:
            self._locate_quoted_cells(line_ends)
        self._record_ends = self._line_feeds & ~self._is_quoted
        self._end_counts = np.bitwise_count(self._record_ends).cumsum(dtype=np.intp)
        counts = self._end_counts[:: csv.field_size_limit() // (2 * _WORD_BITS)]
        self.is_standard &= bool(np.diff(counts).all())

    def _find_character(self, character: str) -> BitMask:
        codes = np.frombuffer(self.content, np.uint8)
        mask = np.zeros(len(codes) // _WORD_BITS + 1, "<u8")

        def fill_chunk(start: int) -> None:
            is_match = codes[start : start + _CHUNK_BYTES] == ord(character)
            bits = np.packbits(is_match, bitorder="little")
            mask.view(np.uint8)[start // 8 : start // 8 + len(bits)] = bits

        map_parallel(fill_chunk, range(0, len(codes), _CHUNK_BYTES))
        return mask

    def _locate_quoted_cells(self, line_ends: BitMask) -> None:
        quotes = self._find_character('"')
        self._is_quoted = _compute_prefix_xor(quotes)
        # A doubled mark closes the cell and opens it again, so a mark is a boundary too.
        boundaries = quotes | line_ends | self._delimiters
        boundaries[-1] |= np.uint64(1 << len(self.content) % _WORD_BITS)
        opens_inside_cell = quotes & self._is_quoted & _shift_forward(~boundaries)
        closes_inside_cell = _shift_forward(quotes & ~self._is_quoted) & ~boundaries
        is_unclosed = self._is_quoted[-1] >> (_WORD_BITS - 1)
        self.is_standard &= not (is_unclosed or opens_inside_cell.any() or closes_inside_cell.any())

    @cached_property
    def _delimiters(self) -> BitMask:
        return self._find_character(self.delimiter)

    def __len__(self) -> int:
        has_unterminated_record = bool(self.content) and not self.content.endswith(b"\n")
        return int(self._end_counts[-1]) + has_unterminated_record

    @overload
    def __getitem__(self, index: int) -> list[str]: ...
    @overload
    def __getitem__(self, index: slice) -> list[list[str]]: ...
    def __getitem__(self, index: int | slice) -> list[str] | list[list[str]]:
        if not isinstance(index, slice):
            return self[index : index + 1][0]
        start, stop, _ = index.indices(len(self))
        text = self.get_bytes(start, stop).decode()
        records = csv.reader(io.StringIO(text, newline=""), delimiter=self.delimiter)
        if "'" in text:
            return [list(map(unescape_formula, cells)) for cells in records]
        return list(records)

    def get_bytes(self, start: int, stop: int) -> bytes:
        return self.content[self._find_offset(start) : self._find_offset(stop)]

    def _find_offset(self, record_index: int) -> int:
        """Return the offset of the byte after the end of the record before `record_index`."""
        if record_index == 0:
            return 0
        if record_index > self._end_counts[-1]:
            return len(self.content)
        word_index = int(self._end_counts.searchsorted(record_index))
        word = int(self._record_ends[word_index])
        for _ in range(self._end_counts[word_index] - record_index):
            word ^= 1 << (word.bit_length() - 1)
        return word_index * _WORD_BITS + word.bit_length()

    def find_row_numbers(self, offsets: IndexArray | int) -> IndexArray:
        """Return the number, from 1, of the record that holds each byte."""
        return _count_bits_before(self._record_ends, np.atleast_1d(offsets)) + 1

    def find_multiline_rows(self) -> list[int]:
        quoted_line_feeds = self._line_feeds & self._is_quoted
        if not quoted_line_feeds.any():
            return []
        return np.unique(self.find_row_numbers(_list_set_bits(quoted_line_feeds))).tolist()

    def count_delimiters(self, start: int, stop: int) -> int:
        """Count the unquoted delimiters in a range of records."""
        offsets = np.array([self._find_offset(start), self._find_offset(stop)])
        return int(np.diff(_count_bits_before(self._delimiters & ~self._is_quoted, offsets))[0])

    def count_cells(self) -> IndexArray:
        """Return the number of cells in each record."""
        ends = np.append(_list_set_bits(self._record_ends), len(self.content))[: len(self)]
        return np.diff(_count_bits_before(self._delimiters & ~self._is_quoted, ends), prepend=0) + 1


def _shift_forward(mask: BitMask) -> BitMask:
    """Move each bit to the next byte of the file."""
    shifted = mask << np.uint64(1)
    shifted[1:] |= mask[:-1] >> (_WORD_BITS - 1)
    return shifted


def _compute_prefix_xor(mask: BitMask) -> BitMask:
    parities = mask.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        parities ^= parities << shift
    carries = np.bitwise_xor.accumulate(parities >> (_WORD_BITS - 1))
    parities[1:] ^= -carries[:-1]  # unsigned negation turns 1 into a word of ones
    return parities


def _count_bits_before(mask: BitMask, offsets: IndexArray) -> IndexArray:
    word_indices, bit_indices = np.divmod(offsets, _WORD_BITS)
    later_bits = mask[word_indices] >> bit_indices.astype(np.uint64)
    return np.bitwise_count(mask).cumsum(dtype=np.intp)[word_indices] - np.bitwise_count(later_bits)


def _list_set_bits(mask: BitMask) -> IndexArray:
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little").view(bool))
