"""The file structure of a PDF, written as a stream so that no page stays in memory."""

import zlib
from typing import IO


class PdfObjectWriter:
    """Writes numbered objects in any order, and then their cross-reference table."""

    def __init__(self, output: IO[bytes]) -> None:
        self._output, self._position = output, 0
        self._offsets: list[int] = []
        self._write_bytes(b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n")

    def reserve_object(self) -> int:
        """Return the number of an object that is referred to now and written later."""
        self._offsets.append(0)
        return len(self._offsets)

    def write_object(self, entries: str, number: int | None = None) -> int:
        """Write a dictionary, and return its object number."""
        return self._write_body(f"<< {entries} >>".encode(), number)

    def write_stream(self, content: bytes, entries: str = "", *, is_jpeg: bool = False) -> int:
        """Write a stream, compressed unless it is a JPEG, and return its object number."""
        content = content if is_jpeg else zlib.compress(content)
        entries += f" /Filter /{'DCTDecode' if is_jpeg else 'FlateDecode'} /Length {len(content)}"
        return self._write_body(b"<< %b >>\nstream\n%b\nendstream" % (entries.encode(), content))

    def write_trailer(self, catalog: int) -> None:
        size, table_offset = len(self._offsets) + 1, self._position
        self._write_bytes(b"xref\n0 %d\n0000000000 65535 f \n" % size)
        for offset in self._offsets:
            self._write_bytes(b"%010d 00000 n \n" % offset)
        trailer = b"trailer\n<< /Size %d /Root %d 0 R >>\nstartxref\n%d\n%%%%EOF\n"
        self._write_bytes(trailer % (size, catalog, table_offset))

    def _write_body(self, body: bytes, number: int | None = None) -> int:
        number = number or self.reserve_object()
        self._offsets[number - 1] = self._position
        self._write_bytes(b"%d 0 obj\n%b\nendobj\n" % (number, body))
        return number

    def _write_bytes(self, content: bytes) -> None:
        self._output.write(content)
        self._position += len(content)
