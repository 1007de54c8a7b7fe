"""The CUDA kernels, behind the kernel contract."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from copy import copy

import numpy as np

from dscan.arrays import Bits, Counts, Places
from dscan.kernels.contract import SCREEN_SHAPES, Candidates, Pairing, Screen, Workload
from dscan.kernels.cuda import launch
from dscan.kernels.cuda.budget import LAUNCH_SHARE, budget_for
from dscan.kernels.cuda.device import Device
from dscan.kernels.cuda.launch import Lane, Piece
from dscan.kernels.cuda.operand import CudaCalls, CudaOperand, Packer
from dscan.kernels.packing import GenotypePacking, Packing
from dscan.machine.memory import Budget
from dscan.messages.errors import DscanError

# Pairs x samples in a launch: enough to fill the largest card many times over, and so few that
# the smallest is done well within a display's watchdog.
LAUNCH_WORK = 1 << 40
_MOST_PAIRS = 1 << 30
_MOST_PIECES = 1024


class CudaKernel:
    """`engine` is one of `ENGINES`. `cards.best_kernel` chooses among them."""

    def __init__(self, device: Device, engine: str, speed: float = 0.0) -> None:
        self._device, self._engine, self._packer = device, engine, Packer(device)
        self.device, self.speed = f"{device.card.name} ({engine})", speed
        self._free = device.card.memory

    def fit(
        self, work: Workload, threads: int, memory: int, cached: int
    ) -> tuple["CudaKernel", Budget]:
        try:
            free = self._device.free_memory()
        except (RuntimeError, MemoryError) as error:
            raise DscanError(
                f"CUDA cannot start on {self._device.card.name} ({error}). See in nvidia-smi "
                "whether another program holds the card, or give --gpus none."
            ) from error
        fitted = copy(self)
        fitted._free = free + cached
        return fitted, budget_for(work, threads, memory, fitted._free)

    def empty(self, shape: tuple[int, ...]) -> Bits:
        return self._device.pinned(shape)

    def load(self, planes: Mapping[str, Bits], variants: int) -> CudaCalls:
        return self._packer.load(planes, variants)

    def count(self, calls: CudaCalls, packing: GenotypePacking) -> Counts:
        totals = self._packer.totals(calls, packing).transpose(1, 2, 0)
        lowest = np.array(packing.sizes)[:, None, None] - totals.sum(axis=1, keepdims=True)
        return np.concatenate([lowest, totals[:, :-1]], axis=1, dtype=np.int32)

    def prepare(
        self, calls: CudaCalls, packing: Packing, variants: Places | None = None
    ) -> CudaOperand:
        return self._packer.pack(calls, packing, variants)

    def release(self) -> None:
        self._device.release()

    def scan(
        self, tiles: Iterable[Pairing], screen: Screen
    ) -> Iterator[tuple[Pairing, Candidates]]:
        """Two launches take turns, so one runs while tiles are fetched and candidates used."""
        batches = _Batches(iter(tiles), screen, self._free * LAUNCH_SHARE)
        with ExitStack() as stack:
            queues = [stack.enter_context(self._device.queue()) for _ in range(2)]
            idle = [Lane(self._device, queue, self._engine, screen) for queue in queues]
            busy: deque[Lane] = deque()

            def fill() -> None:
                while idle and (pieces := batches.take()):
                    busy.append(idle.pop())
                    busy[-1].start(pieces)

            fill()
            while busy:
                lane = busy.popleft()
                pieces, (count, records) = lane.pieces, lane.finish()
                batches.learn(pieces, count, again=records is None)
                idle.append(lane)
                fill()
                if records is not None and count:
                    yield from lane.by_tile(pieces, records)


class _Batches:
    """Gathers tiles into launches, and cuts them where candidates are too many for one."""

    def __init__(self, tiles: Iterator[Pairing], screen: Screen, memory: float) -> None:
        self._tiles, self._screen, self._memory = tiles, screen, memory
        self._waiting: deque[Piece] = deque()
        self._shape: object = None
        self._most = self._pairs = _MOST_PAIRS

    def take(self) -> list[Piece]:
        pieces: list[Piece] = []
        operands: set[CudaOperand] = set()
        pairs = held = 0
        while len(pieces) < _MOST_PIECES and (piece := self._next()):
            size, new = piece.pairs, {piece.tile.a, piece.tile.b} - operands
            pairs, held = pairs + size, held + sum(operand.nbytes for operand in new)
            if pieces and (pairs > self._pairs or held > self._memory):
                self._waiting.appendleft(piece)
                break
            if size > self._pairs:
                piece, *rest = piece.cut(self._pairs)
                self._waiting.extendleft(reversed(rest))
                pairs = piece.pairs
            pieces.append(piece)
            operands |= new
        return pieces

    def learn(self, pieces: list[Piece], candidates: int, again: bool) -> None:
        """Later launches are sized to half fill the buffer."""
        pairs = sum(piece.pairs for piece in pieces)
        fitting = pairs * launch.CAPACITY // (2 * candidates) if candidates else self._most
        self._pairs = max(1, min(fitting, 4 * self._pairs, self._most))
        if again:
            self._waiting.extendleft(reversed(pieces))

    def _next(self) -> Piece | None:
        if self._waiting:
            return self._waiting.popleft()
        tile = next(self._tiles, None)
        if tile is None:
            return None
        a, b = tile.a, tile.b
        if self._shape is None:
            self._shape = levels, sizes, _ = a.shape
            if (len(sizes), levels) != SCREEN_SHAPES[self._screen.name]:
                raise ValueError("the screen does not fit the blocks")
            self._most = self._pairs = min(_MOST_PAIRS, LAUNCH_WORK // max(1, sum(sizes)))
        if not a.shape == b.shape == self._shape:
            raise ValueError("the blocks differ in their samples")
        if tile.mask is not None and tile.mask.shape != (a.variants, 4):
            raise ValueError("the mask needs a row for each variant")
        return Piece(tile, 0, a.variants, 0, b.variants)
