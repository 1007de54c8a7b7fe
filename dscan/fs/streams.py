"""Opening input files, whatever their compression and encoding."""

import codecs
import gzip
import lzma
import sys
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase, BufferedReader
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from isal import igzip, isal_zlib

from dscan.fs import bgzf
from dscan.fs.text_limits import BeyondLimit, TextMeter
from dscan.machine.threads import Pool
from dscan.messages.errors import InputError
from dscan.options.limits import GENOTYPE_TEXT, VCF, TextLimits

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Small enough to stay in a core's cache from one stage to the next.
PIECE_BYTES = 1 << 20
# What a line has beyond this is held compressed until it ends, since it may never do so.
_PLAIN_LINE_BYTES = 32 << 20
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "windows-1252")

# isal's stubs declare its error as an instance.
_DAMAGE_ERRORS: Any = (
    EOFError,
    zlib.error,
    isal_zlib.error,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zstd.ZstdError,
)


class PieceStream(BufferedIOBase):
    """A stream that gives the next piece at each read, whatever size is asked for."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = filter(None, pieces)

    def read(self, size: int | None = -1, /) -> bytes:
        """Return the next piece, ignoring `size`, or no bytes at the end."""
        return next(self._pieces, b"")


def open_file(path: Path) -> BufferedReader:
    """Open an input file for reading bytes, or raise an InputError that says why it cannot be."""
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


@contextmanager
def decompressed(
    path: Path, pool: Pool | None = None
) -> Iterator[tuple[BufferedIOBase, BufferedReader]]:
    """Yield a stream of a file's decompressed content, and the file, which tells the progress.

    With a `pool`, BGZF is inflated on its threads, and the stream is for `whole_lines` alone.
    """
    with open_file(path) as file:
        head = file.peek(32)[:32]
        stream: BufferedIOBase = file
        if bgzf.is_block(head):
            bgzf.check_end(path, file)
        if pool and bgzf.is_block(head):
            stream = PieceStream(bgzf.content(file, pool, PIECE_BYTES))
        elif head.startswith(b"\x1f\x8b"):
            stream = igzip.IGzipFile(fileobj=file, mode="rb")
        elif head.startswith(b"\xfd7zXZ"):
            stream = lzma.LZMAFile(file)  # noqa: SIM115 (closed below)
        # The second is a skippable frame, with which pzstd begins.
        elif head.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")):
            stream = zstd.ZstdFile(file)
        try:
            with stream:
                yield stream, file
        except _DAMAGE_ERRORS as error:
            raise InputError(
                f"{path} is truncated or damaged ({error}). Copy or download it again."
            ) from error
        except BeyondLimit as finding:
            raise InputError(f"{path} {finding}") from None


def head_of(path: Path) -> bytes:
    """Return the first 64 KiB of a file's decompressed content."""
    with decompressed(path) as (stream, _):
        return stream.read(1 << 16)


def text_head_of(path: Path) -> bytes:
    """Return the start of a file as UTF-8, from its first visible character; empty if no text."""
    try:
        return b"".join(_as_utf8(iter([head_of(path)]))).lstrip()
    except BeyondLimit:
        return b""


def decode(raw: bytes) -> str:
    """Convert part of a text that is already UTF-8, and may be cut within a character."""
    return raw.decode(errors="replace")


def whole_lines(
    stream: BufferedIOBase, limits: TextLimits, size: int | None = None
) -> Iterator[bytes]:
    """Yield text in pieces of about `size` bytes that end with a newline, but for the last.

    The text is UTF-8 without a byte order mark, and a lone CR that ends lines becomes LF.
    """
    return _cut_at_line_ends(_text_pieces(stream, size or PIECE_BYTES), limits)


def check_limits(path: Path, limits: TextLimits, *, any_cr_ends_line: bool = False) -> None:
    """Refuse a file that is beyond `limits`, in one quick pass that parses nothing."""
    with decompressed(path) as (stream, _):
        pieces = _text_pieces(stream, PIECE_BYTES)
        if any_cr_ends_line:
            pieces = map(with_newlines, pieces)
        for _piece in _cut_at_line_ends(pieces, limits):
            pass


def with_newlines(piece: bytes) -> bytes:
    """Turn each CR and CR LF into LF."""
    return piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in piece else piece


def _text_pieces(stream: BufferedIOBase, size: int) -> Iterator[bytes]:
    """Yield a stream's text in pieces as UTF-8, with LF if its lines end in CR."""
    pieces = _as_utf8(iter(partial(stream.read, size), b""))
    first = next(pieces, b"")
    lone_cr = b"\n" not in first and b"\r" in first[:-1]
    for piece in chain([first], pieces):
        yield piece.replace(b"\r", b"\n") if lone_cr else piece


def _as_utf8(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the pieces of a text as UTF-8, from the one encoding that chardet finds for it."""
    for piece in pieces:
        # Plain ASCII needs no decoding, and says nothing about the rest.
        if piece.isascii() and b"\0" not in piece:
            yield piece
            continue
        import chardet

        found = chardet.detect(piece, max_bytes=len(piece), include_encodings=_ENCODINGS)
        if not found["encoding"]:
            raise BeyondLimit("holds bytes that are no text. Save it as text, or copy it again.")
        texts = codecs.iterdecode(chain([piece], pieces), found["encoding"], "replace")
        yield from map(str.encode, texts)


def _cut_at_line_ends(
    pieces: Iterator[bytes], limits: TextLimits, keep: int | None = None
) -> Iterator[bytes]:
    """Yield the text in pieces that end at line ends, and check it against `limits`.

    With `keep`, only so many bytes at the start of each line are sure to be there.
    """
    meter = TextMeter(limits)
    unended = _UnendedLine(keep)
    for piece in pieces:
        end = piece.rfind(b"\n") + 1
        meter.check_line_length(unended.length + (piece.find(b"\n") if end else len(piece)))
        if end:
            lines = unended.ended_by(memoryview(piece)[:end])
            unended = _UnendedLine(keep)
            meter.add(lines)
            yield lines
        unended.extend(piece[end:])
    if last := unended.ended_by(b""):
        meter.add(last)
        yield last


class _UnendedLine:
    """The start of a line whose end has not been read yet, or at least `keep` bytes of it."""

    def __init__(self, keep: int | None) -> None:
        self.length = 0
        self._keep = keep
        self._plain: list[bytes] = []
        self._compressed: list[bytes] = []

    def extend(self, text: bytes) -> None:
        """Add more of the line, which is compressed once the line is very long."""
        has_enough = self._keep is not None and self.length >= self._keep
        self.length += len(text)
        if has_enough:
            return
        if self.length > _PLAIN_LINE_BYTES:
            self._compressed.append(isal_zlib.compress(text, 1))
        else:
            self._plain.append(text)

    def ended_by(self, text: bytes | memoryview) -> bytes:
        """Return the line so far, followed by `text`."""
        return b"".join([*self._plain, *map(isal_zlib.decompress, self._compressed), text])


def raw_lines(
    stream: BufferedIOBase, limits: TextLimits = GENOTYPE_TEXT
) -> Iterator[tuple[int, bytes]]:
    """Yield the lines that are not blank, numbered from 1 and without their ends."""
    # Measuring stays a piece ahead, since it is far quicker than what callers do with a line.
    with_next = pairwise(chain(whole_lines(stream, limits), [b""]))
    pieces = (piece.removesuffix(b"\n").split(b"\n") for piece, _ in with_next)
    lines = enumerate(chain.from_iterable(pieces), 1)
    return ((number, line.rstrip(b"\r")) for number, line in lines if line.strip())


def lines_of(path: Path, limits: TextLimits = GENOTYPE_TEXT) -> Generator[tuple[int, bytes]]:
    """Yield the `raw_lines` of a file, and check its limits on the way."""
    with decompressed(path) as (stream, _):
        yield from raw_lines(stream, limits)


def line_starts(path: Path, length: int) -> Generator[bytes]:
    """Yield the first `length` bytes of each line of genotypes, and never hold a longer line."""
    with decompressed(path) as (stream, _):
        for piece in _cut_at_line_ends(_text_pieces(stream, PIECE_BYTES), GENOTYPE_TEXT, length):
            yield from (line[:length] for line in piece.splitlines())


def numbered_lines(path: Path) -> Generator[tuple[int, str]]:
    """Yield the decoded `raw_lines` of a side file, which has passed `check_limits`."""
    # No kind of side file has wider limits than these.
    return ((number, decode(line)) for number, line in lines_of(path, VCF))
