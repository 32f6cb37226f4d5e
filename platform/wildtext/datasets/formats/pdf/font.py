"""A font for invisible text in any script: every character has the same rectangular glyph."""

import struct
from itertools import batched

from wildtext.datasets.formats.pdf.objects import PdfObjectWriter

ADVANCE_EM = 0.5
DESCENT_EM = 0.2
_UNITS_PER_EM = 1000
_ADVANCE, _DESCENT = round(ADVANCE_EM * _UNITS_PER_EM), -round(DESCENT_EM * _UNITS_PER_EM)
_ASCENT = _UNITS_PER_EM + _DESCENT
_BOUNDS = 0, _DESCENT, _ADVANCE, _ASCENT
_MAX_CMAP_BLOCK_SIZE = 100
_CMAP = """/CIDInit /ProcSet findresource begin 12 dict begin begincmap
/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def
/CMapName /Adobe-Identity-UCS def /CMapType 2 def
1 begincodespacerange <0000> <FFFF> endcodespacerange
{blocks}endcmap CMapName currentdict /CMap defineresource pop end end
"""


class InvisibleFont:
    """Assigns character codes as they are used, and maps them back to Unicode for readers."""

    def __init__(self, writer: PdfObjectWriter) -> None:
        self._writer, self.object_number = writer, writer.reserve_object()
        self._codes: dict[str, int] = {}

    def encode_text(self, text: str) -> str:
        """Return a PDF hexadecimal string."""
        codes = (self._codes.setdefault(character, len(self._codes) + 1) for character in text)
        return "<" + "".join(f"{code:04X}" for code in codes) + ">"

    def write_objects(self) -> None:
        """Write the font, after the last call of `encode_text`."""
        writer, program = self._writer, _build_truetype_program()
        program_number = writer.write_stream(program, f"/Length1 {len(program)}")
        descriptor = writer.write_object(
            f"/Type /FontDescriptor /FontName /Invisible /Flags 5 /ItalicAngle 0 /StemV 80 "
            f"/FontBBox [{' '.join(map(str, _BOUNDS))}] /Ascent {_ASCENT} /Descent {_DESCENT} "
            f"/CapHeight {_ASCENT} /FontFile2 {program_number} 0 R"
        )
        glyph_map = writer.write_stream(b"\0\0" + b"\0\1" * len(self._codes))
        descendant = writer.write_object(
            f"/Type /Font /Subtype /CIDFontType2 /BaseFont /Invisible /DW {_ADVANCE} "
            f"/CIDSystemInfo << /Registry (Adobe) /Ordering (Identity) /Supplement 0 >> "
            f"/FontDescriptor {descriptor} 0 R /CIDToGIDMap {glyph_map} 0 R"
        )
        unicode_map = writer.write_stream(self._format_unicode_map().encode())
        writer.write_object(
            f"/Type /Font /Subtype /Type0 /BaseFont /Invisible /Encoding /Identity-H "
            f"/DescendantFonts [{descendant} 0 R] /ToUnicode {unicode_map} 0 R",
            self.object_number,
        )

    def _format_unicode_map(self) -> str:
        entries = (
            f"<{code:04X}> <{character.encode('utf-16-be').hex()}>\n"
            for character, code in self._codes.items()
        )
        blocks = (
            f"{len(block)} beginbfchar\n{''.join(block)}endbfchar\n"
            for block in batched(entries, _MAX_CMAP_BLOCK_SIZE)
        )
        return _CMAP.format(blocks="".join(blocks))


def _build_truetype_program() -> bytes:
    """Return the tables that PDF requires, for an empty glyph 0 and a rectangular glyph 1.

    Readers take the position of extracted text from the glyph's outline.
    """
    x_deltas, y_deltas = (0, 0, _ADVANCE, 0), (_DESCENT, _UNITS_PER_EM, 0, -_UNITS_PER_EM)
    glyph = struct.pack(">5h2H4B8h", 1, *_BOUNDS, 3, 0, *[1] * 4, *x_deltas, *y_deltas)
    version = 0x10000
    tables = {
        b"glyf": glyph,
        b"head": struct.pack(
            ">4I2H16x4h6xhh", version, version, 0, 0x5F0F3CF5, 3, _UNITS_PER_EM, *_BOUNDS, 0, 0
        ),
        b"hhea": struct.pack(
            ">I8h14xH", version, _ASCENT, _DESCENT, 0, _ADVANCE, 0, 0, _ADVANCE, 1, 2
        ),
        b"hmtx": struct.pack(">4h", _ADVANCE, 0, _ADVANCE, 0),
        b"loca": struct.pack(">3H", 0, 0, len(glyph) // 2),
        b"maxp": struct.pack(">I6H16x", version, 2, 4, 1, 0, 0, 1),
    }
    directory, body = struct.pack(">I4H", version, len(tables), 64, 2, 32), b""
    for tag, table in tables.items():
        padded = table + b"\0" * (-len(table) % 4)
        checksum = sum(word for (word,) in struct.iter_unpack(">I", padded)) % 2**32
        offset = 12 + 16 * len(tables) + len(body)
        directory += struct.pack(">4s3I", tag, checksum, offset, len(table))
        body += padded
    return directory + body
