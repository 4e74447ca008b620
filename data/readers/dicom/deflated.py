"""Reading a deflated file (PS3.5 A.5) as it inflates, which pydicom would first do whole.

Deflate packs zeros a thousand to one, so what is held must follow from what is needed.
"""

import io
import zlib
from typing import IO, Any

from pydicom import Dataset, FileMetaDataset
from pydicom.filereader import read_dataset as read_elements
from pydicom.filereader import read_preamble
from pydicom.tag import BaseTag
from pydicom.uid import DeflatedExplicitVRLittleEndian

from candidscan.data.errors import UnreadableError
from candidscan.data.limits import MAX_BYTES

MAX_INFLATED_BYTES = MAX_BYTES // 4
BULK_BYTES = 512 * 1024
"""No reader needs a larger value, unless it is the pixels or a standard sequence."""
HEADER_BYTES, HEADER_BYTES_PER_PACKED_BYTE = 1024**2, 16
"""Together, the limit on a header. Parsing takes up to a hundred times its size."""
PACKED_PIECE_BYTES, INFLATED_PIECE_BYTES = 64 * 1024, 1024**2
PIXEL_TAGS = (0x7FE00008, 0x7FE00009, 0x7FE00010)
UNDEFINED_LENGTH = 0xFFFFFFFF


def read_if_deflated(source: str, stream: IO[bytes], *, pixels: bool) -> Dataset | None:
    """Return a deflated file's dataset without its bulk values, or None for any other file.

    Raises UnreadableError past a limit, and nearly anything for a damaged file.
    """
    packed: Any = stream
    read_preamble(packed, force=True)
    meta = read_elements(packed, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") != DeflatedExplicitVRLittleEndian:
        return None
    inflating: Any = _Inflating(source, stream)
    bulk: set[BaseTag] = set()

    def is_enough(tag: BaseTag, vr: str | None, length: int) -> bool:
        if length == UNDEFINED_LENGTH:
            return tag in PIXEL_TAGS and not pixels
        if tag in PIXEL_TAGS:
            inflating.allow(length)
            return not pixels
        if length > BULK_BYTES and (tag.is_private or vr not in ("SQ", "UN", None)):
            bulk.add(tag)
            inflating.passes_over_next = True
        return False

    dataset = read_elements(inflating, False, True, stop_when=is_enough)
    for tag in bulk:
        del dataset[tag]
    dataset.file_meta = FileMetaDataset(meta)
    return dataset


class _Inflating:
    """As much of a file as pydicom's parser needs. It can seek back by one piece."""

    def __init__(self, source: str, packed: IO[bytes]) -> None:
        self._source, self._packed = source, packed
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._held, self._start, self._at = bytearray(), 0, 0
        first = packed.tell()
        packed_bytes = packed.seek(0, io.SEEK_END) - first
        packed.seek(first)
        self._readable_bytes = HEADER_BYTES + HEADER_BYTES_PER_PACKED_BYTE * packed_bytes
        self.passes_over_next = False
        """The next read moves on by its size, and returns nothing."""

    def allow(self, size: int) -> None:
        """Let the next so many bytes be read, beyond the limit on the header."""
        self._check_total(self._at + size)
        self._readable_bytes += size

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        at = offset + self._at * (whence == io.SEEK_CUR)
        if at < self._start or whence == io.SEEK_END:
            raise io.UnsupportedOperation("that part is not held")
        self._at = at
        return at

    def read(self, size: int) -> bytes:
        end = self._at + size
        self._check_total(end)
        if self.passes_over_next:
            self._at, self.passes_over_next = end, False
            return b""
        self._readable_bytes -= size
        if self._readable_bytes < 0:
            raise UnreadableError(self._source, "its header inflates out of all proportion")
        while self._start + len(self._held) < end and not self._inflater.eof:
            self._inflate_piece()
        with memoryview(self._held) as held:
            content = bytes(held[self._at - self._start : end - self._start])
        self._at += len(content)
        return content

    def _inflate_piece(self) -> None:
        behind = min(max(self._at - self._start - INFLATED_PIECE_BYTES, 0), len(self._held))
        del self._held[:behind]
        self._start += behind
        packed = self._inflater.unconsumed_tail or self._packed.read(PACKED_PIECE_BYTES)
        piece = self._inflater.decompress(packed, INFLATED_PIECE_BYTES)
        if not (packed or piece or self._inflater.eof):
            raise zlib.error("the stream is cut short")
        self._held += piece

    def _check_total(self, size: int) -> None:
        if size > MAX_INFLATED_BYTES:
            limit = f"{MAX_INFLATED_BYTES >> 20} MB"
            raise UnreadableError(self._source, f"it inflates to more than {limit}")
