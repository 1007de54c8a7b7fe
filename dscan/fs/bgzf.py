"""BGZF: gzip in small blocks, which can be inflated side by side and found by an index."""

import os
from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path

from isal import igzip, isal_zlib

from dscan.machine.threads import Pool
from dscan.messages.errors import InputError

Span = tuple[int, int]
"""Two virtual offsets. Each is a block's file offset times 65,536, plus an offset in its text."""

# The empty block with which every BGZF file ends.
_END_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_HEADER_BYTES = 18


def is_block(head: bytes) -> bool:
    """Tell whether some bytes begin with the header of a BGZF block."""
    return len(head) >= _HEADER_BYTES and head[:4] == _END_BLOCK[:4] and head[12:14] == b"BC"


def check_end(path: Path, file: BufferedReader) -> None:
    """Refuse a BGZF file that lacks its end-of-file block, and rewind any other."""
    # Cut between two blocks, a BGZF file is still valid gzip and may end on a whole record.
    file.seek(max(0, file.seek(0, os.SEEK_END) - len(_END_BLOCK)))
    if file.read() != _END_BLOCK:
        raise InputError(
            f"{path} is truncated: it lacks BGZF's end-of-file block. Copy or download it again. "
            "If you know that it is whole, decompress it and give that."
        )
    file.seek(0)


def content(file: BufferedReader, pool: Pool, size: int) -> Iterator[bytes]:
    """Yield the rest of the file decompressed, in pieces of about `size` bytes."""
    yield from pool.map(
        _inflate, _in_batches(((block, slice(None)) for block in _read_blocks(file)), size)
    )
    # Ordinary gzip may have been joined on, and if this is damage it will say so.
    with igzip.IGzipFile(fileobj=file, mode="rb") as rest:
        while piece := rest.read(size):
            yield piece


def spans(file: BufferedReader, wanted: Iterable[Span], pool: Pool, size: int) -> Iterator[bytes]:
    """Yield the decompressed content of the `wanted` spans, end to end."""

    def blocks_with_slices() -> Iterator[tuple[bytes, slice]]:
        """Yield each compressed block in the spans, with the slice of its content that is in it."""
        for start, stop in wanted:
            file_offset = file.seek(start >> 16)
            skipped = start & 0xFFFF
            blocks = _read_blocks(file)
            while file_offset << 16 < stop:
                block = next(blocks, None)
                if block is None:
                    raise EOFError(f"no block begins at byte {file_offset:,}")
                is_last = file_offset == stop >> 16
                yield block, slice(skipped, stop & 0xFFFF if is_last else None)
                file_offset += len(block)
                skipped = 0

    return pool.map(_inflate, _in_batches(blocks_with_slices(), size))


def ends_at(file: BufferedReader, offset: int) -> bool:
    """Tell whether the file's content ends at this virtual offset."""
    file.seek(offset >> 16)
    left = offset & 0xFFFF
    is_in_block = False
    for block in _read_blocks(file):
        left -= _inflated_size(block)
        is_in_block = True
        if left < 0:
            return False
    return is_in_block and left == 0 and not file.read(1)


def _read_blocks(file: BufferedReader) -> Iterator[bytes]:
    """Yield compressed blocks up to the file's end, or up to the first thing that is no block."""
    while is_block(head := file.read(_HEADER_BYTES)):
        size = int.from_bytes(head[16:], "little") + 1
        yield head + file.read(max(0, size - _HEADER_BYTES))
    file.seek(-len(head), os.SEEK_CUR)


def _inflated_size(block: bytes) -> int:
    """Return the size of a block's content, from its gzip trailer."""
    return int.from_bytes(block[-4:], "little")


def _in_batches(
    parts: Iterable[tuple[bytes, slice]], size: int
) -> Iterator[list[tuple[bytes, slice]]]:
    """Gather blocks into lists whose content is about `size` bytes."""
    batch = []
    total = 0
    for part in parts:
        batch.append(part)
        total += max(len(part[0]), _inflated_size(part[0]))
        if total >= size:
            yield batch
            batch = []
            total = 0
    if batch:
        yield batch


def _inflate(batch: list[tuple[bytes, slice]]) -> bytes:
    """Decompress a batch of blocks, and join the wanted slice of each."""
    # 31 asks for gzip's framing, with its checksum.
    return b"".join(isal_zlib.decompress(block, 31, 1 << 16)[kept] for block, kept in batch)
