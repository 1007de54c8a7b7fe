"""BGZF: gzip in small blocks, which can be inflated side by side and found by an index."""

import os
from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path

from isal import igzip, isal_zlib

from dscan.machine.threads import Pool
from dscan.messages.errors import InputError

Span = tuple[int, int]
"""Two virtual offsets: a block's place in the file times 65,536, plus a place in its content."""

# The empty block with which every BGZF file ends.
_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_HEADER_BYTES = 18


def is_block(head: bytes) -> bool:
    return len(head) >= _HEADER_BYTES and head[:4] == _END[:4] and head[12:14] == b"BC"


def check_end(path: Path, file: BufferedReader) -> None:
    # Cut between two blocks, a BGZF file is still valid gzip and may end on a whole record.
    file.seek(max(0, file.seek(0, os.SEEK_END) - len(_END)))
    if file.read() != _END:
        raise InputError(
            f"{path} is truncated: it lacks BGZF's end-of-file block. Copy or download it again. "
            "If you know that it is whole, decompress it and give that."
        )
    file.seek(0)


def content(file: BufferedReader, pool: Pool, size: int) -> Iterator[bytes]:
    """The rest of the file, in pieces of about `size` bytes."""
    yield from pool.map(_inflate, _grouped(((block, slice(None)) for block in _blocks(file)), size))
    # Ordinary gzip may have been joined on, and if this is damage it will say so.
    with igzip.IGzipFile(fileobj=file, mode="rb") as rest:
        while piece := rest.read(size):
            yield piece


def spans(file: BufferedReader, wanted: Iterable[Span], pool: Pool, size: int) -> Iterator[bytes]:
    """The content of the `wanted` spans, end to end."""

    def parts() -> Iterator[tuple[bytes, slice]]:
        for start, stop in wanted:
            at, skipped = file.seek(start >> 16), start & 0xFFFF
            blocks = _blocks(file)
            while at << 16 < stop:
                if (block := next(blocks, None)) is None:
                    raise EOFError(f"no block begins at byte {at:,}")
                yield block, slice(skipped, stop & 0xFFFF if at == stop >> 16 else None)
                at, skipped = at + len(block), 0

    return pool.map(_inflate, _grouped(parts(), size))


def ends_at(file: BufferedReader, offset: int) -> bool:
    """Whether the content ends at this virtual offset."""
    file.seek(offset >> 16)
    left, is_in_block = offset & 0xFFFF, False
    for block in _blocks(file):
        left, is_in_block = left - _inflated_size(block), True
        if left < 0:
            return False
    return is_in_block and left == 0 and not file.read(1)


def _blocks(file: BufferedReader) -> Iterator[bytes]:
    """Stops at the end, or before the first thing that is no block."""
    while is_block(head := file.read(_HEADER_BYTES)):
        size = int.from_bytes(head[16:], "little") + 1
        yield head + file.read(max(0, size - _HEADER_BYTES))
    file.seek(-len(head), os.SEEK_CUR)


def _inflated_size(block: bytes) -> int:
    return int.from_bytes(block[-4:], "little")


def _grouped(
    parts: Iterable[tuple[bytes, slice]], size: int
) -> Iterator[list[tuple[bytes, slice]]]:
    group, total = [], 0
    for part in parts:
        group.append(part)
        total += max(len(part[0]), _inflated_size(part[0]))
        if total >= size:
            yield group
            group, total = [], 0
    if group:
        yield group


def _inflate(group: list[tuple[bytes, slice]]) -> bytes:
    # 31 asks for gzip's framing, with its checksum.
    return b"".join(isal_zlib.decompress(block, 31, 1 << 16)[kept] for block, kept in group)
