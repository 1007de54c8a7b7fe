"""The optional parts of a `PairSpec`, which analyses supply: an evaluator, and variant classes."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

from dscan.arrays import Array, Columns
from dscan.engine.pairs import Pairs
from dscan.kernels import Calls, Kernel, Packing, Screen, Workload
from dscan.study import Stores

NOT_SCANNED = -1
"""The class of variants whose pairs count as tested, but are never candidates."""


class BlockCalls(NamedTuple):
    """A block that a worker has read and is about to pack."""

    stores: Stores
    variants: Columns
    """The variants' `row`, `rank` and any `status`, with the analysis's own columns."""
    packing: Packing
    kernel: Kernel
    calls: Calls
    """In the kernel's memory."""


class Evaluator(Protocol):
    """Computes figures of pairs that need more than the kernel's counts, such as regressions."""

    def add_memory(self, workload: Workload) -> Workload:
        """Return `workload` with the memory that evaluating takes."""

    def prepare(self, stores: Stores, variants: Columns) -> Columns:
        """Return the arrays to keep with a block of these variants, as its `evaluator_data`."""

    def evaluate(
        self, batches: Iterable[Pairs], packing: Packing, checkpoint: Callable[[], None]
    ) -> Iterator[Pairs]:
        """Yield the pairs with their `figures`. It may leave out those that cannot matter."""


class VariantClasses(Protocol):
    """Sorts variants into classes, whose pairs have screens of their own.

    Each class is packed apart. Pairs within class 0 have the fold's screen.
    """

    @property
    def count(self) -> int:
        """Return the number of classes that are scanned."""

    def classify(self, block: BlockCalls) -> Array:
        """Return the class of each of a block's variants, or `NOT_SCANNED`."""

    def screen(self, usual: Screen, class_a: int, class_b: int) -> Screen:
        """Return the screen for pairs of these two classes, given the fold's `usual` one."""
