"""The CUDA kernels, behind the kernel contract."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from copy import copy

import numpy as np

from dscan.arrays import Bits, Counts, Offsets
from dscan.kernels.contract import SCREEN_SHAPES, CandidateBatch, Pairing, Screen, Workload
from dscan.kernels.cuda import launch
from dscan.kernels.cuda.budget import LAUNCH_SHARE, budget_for
from dscan.kernels.cuda.device import Device
from dscan.kernels.cuda.launch import LaunchLane, TilePiece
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
    """The kernel for GPUs, on one of `ENGINES`. `cards.best_kernel` chooses which."""

    def __init__(self, device: Device, engine: str, speed: float = 0.0) -> None:
        self.device = f"{device.card.name} ({engine})"
        self.speed = speed
        self._device = device
        self._engine = engine
        self._packer = Packer(device)
        self._free = device.card.memory

    def fit(
        self, work: Workload, threads: int, memory: int, cached: int
    ) -> tuple["CudaKernel", Budget]:
        """Return a copy of the kernel that knows the card's free memory, and the scan's budget."""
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
        """Count the samples by [group, genotype, variant], on the card."""
        totals = self._packer.totals(calls, packing).transpose(1, 2, 0)
        hom_ref = np.array(packing.sizes)[:, None, None] - totals.sum(axis=1, keepdims=True)
        return np.concatenate([hom_ref, totals[:, :-1]], axis=1, dtype=np.int32)

    def prepare(
        self, calls: CudaCalls, packing: Packing, variants: Offsets | None = None
    ) -> CudaOperand:
        """Pack all variants of `calls`, or those at these offsets, into an operand on the card."""
        return self._packer.pack(calls, packing, variants)

    def release(self) -> None:
        self._device.release()

    def scan(
        self, tiles: Iterable[Pairing], screen: Screen
    ) -> Iterator[tuple[Pairing, CandidateBatch]]:
        """Yield the tiles' candidates in batches.

        Two launches take turns, so one runs while tiles are fetched and candidates are used.
        """
        planner = _LaunchPlanner(iter(tiles), screen, self._free * LAUNCH_SHARE)
        with ExitStack() as stack:
            queues = [stack.enter_context(self._device.queue()) for _ in range(2)]
            idle = [LaunchLane(self._device, queue, self._engine, screen) for queue in queues]
            busy: deque[LaunchLane] = deque()

            def start_idle_lanes() -> None:
                """Start a launch on each idle lane, as long as tiles remain."""
                while idle and (pieces := planner.take()):
                    busy.append(idle.pop())
                    busy[-1].start(pieces)

            start_idle_lanes()
            while busy:
                lane = busy.popleft()
                pieces = lane.pieces
                count, records = lane.finish()
                planner.record_outcome(pieces, count, overflowed=records is None)
                idle.append(lane)
                start_idle_lanes()
                if records is not None and count:
                    yield from lane.by_tile(pieces, records)


class _LaunchPlanner:
    """Gathers tiles into launches, and cuts them where candidates are too many for one."""

    def __init__(self, tiles: Iterator[Pairing], screen: Screen, memory: float) -> None:
        self._tiles = tiles
        self._screen = screen
        self._memory = memory
        self._waiting: deque[TilePiece] = deque()
        self._shape: object = None
        self._most_pairs = _MOST_PAIRS
        self._target_pairs = _MOST_PAIRS

    def take(self) -> list[TilePiece]:
        """Return the pieces of the next launch, within the limits on its pairs and memory."""
        pieces: list[TilePiece] = []
        operands: set[CudaOperand] = set()
        pairs = 0
        memory = 0
        while len(pieces) < _MOST_PIECES and (piece := self._next_piece()):
            new_operands = {piece.tile.a, piece.tile.b} - operands
            pairs += piece.pairs
            memory += sum(operand.nbytes for operand in new_operands)
            if pieces and (pairs > self._target_pairs or memory > self._memory):
                self._waiting.appendleft(piece)
                break
            if piece.pairs > self._target_pairs:
                piece, *rest = piece.cut(self._target_pairs)
                self._waiting.extendleft(reversed(rest))
                pairs = piece.pairs
            pieces.append(piece)
            operands |= new_operands
        return pieces

    def record_outcome(self, pieces: list[TilePiece], candidates: int, overflowed: bool) -> None:
        """Size later launches to half fill the buffer, and requeue a launch that overflowed it."""
        pairs = sum(piece.pairs for piece in pieces)
        fitting = pairs * launch.CAPACITY // (2 * candidates) if candidates else self._most_pairs
        self._target_pairs = max(1, min(fitting, 4 * self._target_pairs, self._most_pairs))
        if overflowed:
            self._waiting.extendleft(reversed(pieces))

    def _next_piece(self) -> TilePiece | None:
        """Return a waiting piece, or else the whole of the next tile, or None at the end."""
        if self._waiting:
            return self._waiting.popleft()
        tile = next(self._tiles, None)
        if tile is None:
            return None
        a = tile.a
        b = tile.b
        if self._shape is None:
            self._shape = a.shape
            levels, sizes, _ = a.shape
            if (len(sizes), levels) != SCREEN_SHAPES[self._screen.name]:
                raise ValueError("the screen does not fit the blocks")
            self._most_pairs = min(_MOST_PAIRS, LAUNCH_WORK // max(1, sum(sizes)))
            self._target_pairs = self._most_pairs
        if not a.shape == b.shape == self._shape:
            raise ValueError("the blocks differ in their samples")
        if tile.mask is not None and tile.mask.shape != (a.variants, 4):
            raise ValueError("the mask needs a row for each variant")
        return TilePiece(tile, 0, a.variants, 0, b.variants)
