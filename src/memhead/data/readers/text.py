"""A file's bytes as text."""

from __future__ import annotations

import contextlib
import io
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from memhead.data.readers.base import MOST_LINE_CHARACTERS
from memhead.errors import MemheadError

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SAMPLE_BYTES = 1 << 16
_log = logging.getLogger("memhead")


class TextFile:
    """Read in one encoding: the caller's, or else the one that chardet finds."""

    def __init__(self, path: Path, name: str, encoding: str | None) -> None:
        self.path, self.name, self._size = path, name, max(1, path.stat().st_size)
        self.encoding = encoding or self._detected()

    @contextlib.contextmanager
    def open(self, encoding: str | None = None, offset: int = 0) -> Iterator[TextIO]:
        """With an `encoding`, the caller decodes in the file's own. `offset` is in bytes."""
        try:
            with self.path.open(encoding=encoding or self.encoding, newline="") as file:
                cast(BinaryIO, file.buffer).seek(offset)
                yield file
        except UnicodeError as error:
            raise self._undecodable(self.encoding) from error

    def block(self, file: TextIO, size: int = 0) -> str:
        """Read so many characters, and on to the end of a line."""
        start, rest = file.read(size), file.readline(MOST_LINE_CHARACTERS)
        if len(rest) == MOST_LINE_CHARACTERS:
            raise MemheadError(
                f"{self.name} has a line of over {MOST_LINE_CHARACTERS:,} characters, which is "
                "the limit. Check that it is a table, with one row on each line."
            )
        return start + rest

    def lines(self, file: TextIO) -> Iterator[str]:
        """Each line with its end, less the marks that joined files have at their seams."""
        return (line.replace("\ufeff", "") for line in iter(lambda: self.block(file), ""))

    def share_read(self, file: TextIO) -> float:
        return file.buffer.tell() / self._size

    def _detected(self) -> str:
        # ASCII says nothing of the encoding, so the sample skips it, however much there is.
        with self.path.open("rb") as file:
            blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES), b"")
            telling = (block for block in blocks if not block.isascii() or b"\0" in block)
            sample = b"".join(itertools.islice(telling, 16))
        if not sample:
            return "utf-8"
        import chardet

        found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample))
        if (encoding := found["encoding"]) is None:
            raise MemheadError(
                f"{self.name} is not a kind of file that memhead reads. Give a CSV, TSV, JSON, "
                "Parquet, XLSX or .npz file, uncompressed, or a folder of images. If it is text, "
                "name its `encoding`."
            )
        if not encoding.lower().startswith("utf"):
            # Read so, a UTF-8 file with a stray byte would have all its accents turn to nonsense.
            text = sample.decode(errors="replace")
            if sample.isascii():
                return "utf-8"
            if 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):
                raise self._undecodable("utf-8")
        if not encoding.lower().startswith("utf-8"):
            note = "%s is not UTF-8, and is read as %s. If that is wrong, name its `encoding`."
            _log.warning(note, self.name, encoding)
        return encoding

    def _undecodable(self, encoding: str) -> MemheadError:
        number = 1
        with contextlib.ExitStack() as stack, contextlib.suppress(UnicodeError):
            # The two readings part at the first bad byte.
            files = (self.path.open(encoding=encoding, errors=it) for it in ("replace", "ignore"))
            first, second = (stack.enter_context(file) for file in files)
            size = io.DEFAULT_BUFFER_SIZE
            while (line := first.readline(size)) and line == second.readline(size):
                number += line.endswith("\n")
        return MemheadError(
            f"{self.name}, line {number}, is not valid {encoding}. Mend that line, or name the "
            "file's encoding with `encoding`."
        )
