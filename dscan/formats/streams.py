"""Opening input files, whatever their compression and encoding."""

import codecs
import gzip
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader
from pathlib import Path

from dscan.errors import InputError

# The empty block with which every BGZF file ends.
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def open_file(path: Path) -> BufferedReader:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


@contextmanager
def decompressed(path: Path) -> Iterator[tuple[BufferedIOBase, BufferedReader]]:
    """The file's content, and the file itself, whose position tells how much has been read."""
    with open_file(path) as file:
        head = file.peek(16)[:16]
        stream: BufferedIOBase = file
        if head.startswith(b"\x1f\x8b"):
            if head[:4] == _BGZF_END[:4] and head[12:14] == b"BC":
                _check_bgzf_end(path, file)
            stream = gzip.GzipFile(fileobj=file)
        elif head.startswith(b"\xfd7zXZ"):
            stream = lzma.LZMAFile(file)  # noqa: SIM115 (closed below)
        try:
            with stream:
                yield stream, file
        except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError) as error:
            raise InputError(
                f"{path} is truncated or damaged ({error}). Copy or download it again."
            ) from error


def _check_bgzf_end(path: Path, file: BufferedReader) -> None:
    # Cut between two blocks, a BGZF file is still valid gzip and may end on a whole record.
    file.seek(max(0, file.seek(0, os.SEEK_END) - len(_BGZF_END)))
    if file.read() != _BGZF_END:
        raise InputError(
            f"{path} is truncated: it lacks BGZF's end-of-file block. Copy or download it again. "
            "If you know that it is whole, decompress it and give that."
        )
    file.seek(0)


def decode(raw: bytes) -> str:
    """Text from UTF-8, or failing that from what Windows writes."""
    try:
        return raw.decode("utf-8")
    except UnicodeDecodeError:
        pass
    try:
        return raw.decode("cp1252")
    except UnicodeDecodeError:
        return raw.decode("latin-1")


def utf16_codec(head: bytes) -> str | None:
    """The codec for text that starts with `head`, if that is UTF-16."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if len(head) >= 4 and (head[0:4:2] == b"\0\0") != (head[1:4:2] == b"\0\0"):
        return "utf-16-le" if head[0] else "utf-16-be"
    return None


def whole_lines(stream: BufferedIOBase, size: int = 4 << 20) -> Iterator[bytes]:
    """Text in pieces of about `size` bytes that end with a newline, but for the last.

    A byte order mark is dropped, UTF-16 becomes UTF-8, and a lone CR that ends lines becomes LF.
    """
    piece = stream.read(size)
    codec = utf16_codec(piece)
    utf16 = codecs.getincrementaldecoder(codec)("replace") if codec else None
    piece = piece.removeprefix(codecs.BOM_UTF8)
    lone_cr = b"\n" not in piece and b"\r" in piece[:-2]
    unended: list[bytes] = []
    while piece:
        if utf16:
            piece = utf16.decode(piece).encode()
        if lone_cr:
            piece = piece.replace(b"\r", b"\n")
        if end := piece.rfind(b"\n") + 1:
            yield b"".join([*unended, memoryview(piece)[:end]])
            unended.clear()
        unended.append(piece[end:])
        piece = stream.read(size)
    if last := b"".join(unended):
        yield last


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines of a text file that are not blank, numbered from 1."""
    number = 0
    with decompressed(path) as (stream, _):
        for piece in whole_lines(stream):
            for line in piece.removesuffix(b"\n").split(b"\n"):
                number += 1
                if line.strip():
                    yield number, decode(line).rstrip("\r")
