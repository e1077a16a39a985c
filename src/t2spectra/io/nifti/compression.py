"""A gzip file whose blocks are made and compressed on several threads."""

import struct
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from isal import isal_zlib

from t2spectra.core.parallel import in_threads

Block = Callable[[], Any]
"""Makes the next bytes of the content, as any contiguous buffer."""

_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"  # no name and no date, so equal content gives equal files
_LAST_BLOCK = b"\x03\x00"
_LEVEL = 1


def write_gzip(path: Path, blocks: Iterable[Block], threads: int | None = None) -> None:
    """Write one gzip member, as some viewers stop after the first. Only a few blocks are in memory at once."""
    checksum = length = 0
    with path.open("wb") as file:
        file.write(_HEADER)
        for packed, block_checksum, block_length in in_threads(_deflate, blocks, threads):
            file.write(packed)
            checksum = isal_zlib.crc32_combine(checksum, block_checksum, block_length)
            length += block_length
        file.write(_LAST_BLOCK + struct.pack("<II", checksum, length % 2**32))


def _deflate(block: Block) -> tuple[bytes, int, int]:
    content = memoryview(block()).cast("B")
    compressor = isal_zlib.compressobj(_LEVEL, wbits=-isal_zlib.MAX_WBITS)
    # A sync flush ends on a byte without ending the stream, so that blocks can be joined.
    packed = compressor.compress(content) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    return packed, isal_zlib.crc32(content), len(content)
