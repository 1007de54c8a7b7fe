"""One launch of an engine over several tiles."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dscan.arrays import Counts
from dscan.kernels.contract import BATCH, SCREEN_SHAPES, CandidateBatch, Pairing, Screen
from dscan.kernels.cuda.device import Device, Queue
from dscan.kernels.cuda.engines import ALIGNMENT, ENGINES, MOST_SHARED
from dscan.kernels.cuda.program import scan_program
from dscan.kernels.packing import Packing

CAPACITY = 1 << 18
"""Candidates that one launch can return. It is at least the pairs of the smallest piece."""

# The sizes of tile.cuh's Plan and Tile, in words of 8 bytes.
_PLAN_WORDS = 34
_TILE_WORDS = 20


def candidate_bytes(packing: Packing) -> int:
    """Return the bytes of a launch's buffer for candidates."""
    return 4 * CAPACITY * (3 + (len(packing.sizes) + bool(packing.trait)) * packing.levels**2)


class TilePiece(NamedTuple):
    """A rectangle of a tile.

    With a mask, its ranges are of the variants as given. Otherwise they are of the operands' rows,
    which may be sorted by frequency.
    """

    tile: Pairing
    first_a: int
    stop_a: int
    first_b: int
    stop_b: int

    @property
    def pairs(self) -> int:
        return (self.stop_a - self.first_a) * (self.stop_b - self.first_b)

    def cut(self, pairs: int) -> list["TilePiece"]:
        """Halve the piece until its parts have at most `pairs`, or cannot be cut further."""
        height = self.stop_a - self.first_a
        width = self.stop_b - self.first_b
        if self.pairs <= pairs or max(height, width) <= ALIGNMENT:
            return [self]
        half = -(-max(height, width) // (2 * ALIGNMENT)) * ALIGNMENT
        if height >= width:
            middle = self.first_a + half
            halves = self._replace(stop_a=middle), self._replace(first_a=middle)
        else:
            middle = self.first_b + half
            halves = self._replace(stop_b=middle), self._replace(first_b=middle)
        return [piece for part in halves for piece in part.cut(pairs)]


class LaunchLane:
    """A queue with its own buffer for candidates. It runs one launch at a time."""

    def __init__(self, device: Device, queue: Queue, engine: str, screen: Screen) -> None:
        self._device = device
        self._engine = engine
        self._screen = screen
        groups, levels = SCREEN_SHAPES[screen.name]
        self._table = groups, levels, levels
        self._queue = queue
        self._records = queue.empty((CAPACITY, 3 + groups * levels * levels))
        self._plan: Any = None
        self.pieces: list[TilePiece] = []
        """The current launch's pieces, which keep its operands on the card while it runs."""

    def start(self, pieces: list[TilePiece]) -> None:
        """Queue one launch of the engine over these pieces, without waiting for it."""
        missing = any(piece.tile.a.has_missing or piece.tile.b.has_missing for piece in pieces)
        _, sizes, steps = pieces[0].tile.a.shape
        engine = ENGINES[self._engine]
        form = engine.form(self._screen.name, missing, sum(sizes))
        shape = engine.launch(form, sum(steps))
        program = scan_program(self._engine, form)
        thread_blocks = max(
            -(-(stop_a - first_a) // shape.a) * -(-(stop_b - first_b) // shape.b)
            for _, first_a, stop_a, first_b, stop_b in pieces
        )
        self.pieces = pieces
        self._plan = self._queue.upload(_encode_plan(pieces))
        self._queue.launch(
            self._device.function(program, "scan", MOST_SHARED if shape.shared else 0),
            (thread_blocks, len(pieces)),
            shape.threads,
            self._plan,
            self._records,
            np.uint32(len(self._records)),
            *map(np.int32, (steps[0], sum(steps), sizes[0], sizes[-1])),
            np.float64(self._screen.threshold),
            *map(np.int32, shape.arguments),
            shared=shape.shared,
        )

    def finish(self) -> tuple[int, Counts | None]:
        """Wait for the launch, and return its number of candidates and their records.

        The records are None if they overflowed the buffer.
        """
        self._queue.wait()
        count = int(self._queue.download(self._plan[:1])[0])
        if count > len(self._records):
            return count, None
        if not count:
            return 0, np.empty((0, 3), np.int32)
        return count, self._queue.download(self._records[:count])

    def by_tile(
        self, pieces: list[TilePiece], records: Counts
    ) -> Iterator[tuple[Pairing, CandidateBatch]]:
        """Split a launch's records, (piece, a, b, counts), into batches of one tile each."""
        records = records[np.argsort(records[:, 0], kind="stable")]
        numbers, starts = np.unique(records[:, 0], return_index=True)
        for number, of_piece in zip(numbers.tolist(), np.split(records, starts)[1:], strict=True):
            for start in range(0, len(of_piece), BATCH):
                batch = of_piece[start : start + BATCH]
                counts = batch[:, 3:].reshape(-1, *self._table)
                yield pieces[number].tile, CandidateBatch(batch[:, 1], batch[:, 2], counts)


def _encode_plan(pieces: list[TilePiece]) -> Counts:
    """Encode pieces as tile.cuh's Plan: a header, a Tile for each piece, and then the masks."""
    words = [0] * _PLAN_WORDS
    masks = []
    end = (_PLAN_WORDS + len(pieces) * _TILE_WORDS) // 2
    for tile, first_a, stop_a, first_b, stop_b in pieces:
        mask = 0
        if tile.mask is not None:
            # The kernel adds a variant's offset in its operand, not in the piece.
            mask = end - first_a
            end += stop_a - first_a
            masks.append(tile.mask[first_a:stop_a].ravel())
        has_mask = tile.mask is not None
        words += (*tile.a.side, first_a, stop_a, *tile.b.side, first_b, stop_b, has_mask, mask)
    return np.concatenate([np.array(words, np.int64).view(np.int32), *masks], dtype=np.int32)
