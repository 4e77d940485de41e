"""The lines of a text file, in whatever encoding it was saved."""

from __future__ import annotations

import codecs
import contextlib
import io
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from memhead.data.readers.base import MOST_LINE_CHARACTERS
from memhead.errors import MemheadError

_log = logging.getLogger("memhead")

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class TextFile:
    """Reads UTF-8, UTF-16 and UTF-32. A line that is not valid UTF-8 is read as Windows-1252."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self._told_of_fallback = False
        with path.open("rb") as file:
            self._encoding = self._detect(file.read(4096))

    @contextlib.contextmanager
    def open(self) -> Iterator[tuple[Iterator[str], Callable[[], float]]]:
        """Give the lines with their ends, and a function for the share of the file read."""
        size = max(1, self.path.stat().st_size)
        errors = "surrogateescape" if self._encoding == "utf-8-sig" else "strict"
        with (
            self.path.open("rb") as raw,
            io.TextIOWrapper(raw, self._encoding, errors, newline="") as text,
        ):
            yield self._lines(text), lambda: raw.tell() / size

    def _lines(self, text: io.TextIOBase) -> Iterator[str]:
        try:
            while line := text.readline(MOST_LINE_CHARACTERS):
                if len(line) == MOST_LINE_CHARACTERS:
                    raise MemheadError(
                        f"{self.name} has a line of over {MOST_LINE_CHARACTERS:,} characters, "
                        "which is the limit. Check that it is a table, with one row on each line."
                    )
                yield line if line.isascii() else self._mended(line)
        except UnicodeError as error:
            raise MemheadError(
                f"{self.name} is cut short or is not valid {self._encoding}. Save it as UTF-8."
            ) from error

    def _mended(self, line: str) -> str:
        try:
            line.encode()
        except UnicodeEncodeError:
            if not self._told_of_fallback:
                self._told_of_fallback = True
                _log.warning(
                    "%s is not UTF-8, so it is read as Windows-1252. If it is in another "
                    "encoding, save it as UTF-8.",
                    self.name,
                )
            return line.encode(errors="surrogateescape").decode("cp1252", "replace")
        return line

    def _detect(self, start: bytes) -> str:
        for mark, encoding in _MARKS.items():
            if start.startswith(mark):
                return encoding
        even, odd = start[0::2].count(0), start[1::2].count(0)
        if max(even, odd) > len(start) / 8 and min(even, odd) < max(even, odd) / 8:
            return "utf-16-be" if even > odd else "utf-16-le"
        if sum(byte < 9 or 13 < byte < 26 for byte in start) > len(start) / 50:
            raise MemheadError(
                f"{self.name} is not a kind of file that memhead reads. Give a CSV, TSV, JSONL, "
                "Parquet, XLSX or .npz file, uncompressed, or a folder of images."
            )
        return "utf-8-sig"
