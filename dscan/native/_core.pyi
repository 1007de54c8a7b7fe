from collections.abc import Sequence
from enum import Enum

import numpy as np
from numpy.typing import NDArray

class Operand:
    def __init__(
        self,
        bits: Sequence[NDArray[np.uint8]],
        sizes: Sequence[int],
        weights: NDArray[np.int32] | None = None,
    ) -> None: ...
    @property
    def nbytes(self) -> int: ...

class Counting(Enum):
    CHEAPER = 0
    DENSE = 1
    SPARSE = 2

class Scanner:
    def __init__(self, instruction_set: str, counting: Counting) -> None: ...
    # The caller keeps the operands and the spans until the tile is done.
    def start(
        self, screen: str, threshold: float, a: Operand, b: Operand, spans: NDArray[np.int32]
    ) -> Counting: ...
    def next(
        self, threshold: float, pairs: NDArray[np.int32], counts: NDArray[np.int32]
    ) -> tuple[int, bool]: ...
    def sum_r2(
        self,
        a: Operand,
        b: Operand,
        spans: NDArray[np.int32],
        of_a: NDArray[np.int64],
        of_b: NDArray[np.int64],
    ) -> bool: ...

class VcfRecords:
    labels: bytes
    positions: bytes
    facts: bytes
    bits: bytes
    error: bytes
    lines: int

def instruction_sets() -> list[str]: ...
def select_bits(
    rows: NDArray[np.uint8], mask: NDArray[np.uint8], out: NDArray[np.uint8]
) -> None: ...
def permute_bits(
    rows: NDArray[np.uint8], order: NDArray[np.int32], out: NDArray[np.uint8]
) -> None: ...
def cell_sums(
    of_a: NDArray[np.uint64],
    of_b: NDArray[np.uint64],
    a: NDArray[np.int64],
    b: NDArray[np.int64],
    used: NDArray[np.uint64],
    values: NDArray[np.float64],
    factors: NDArray[np.float64],
    totals: NDArray[np.float64],
    cells: NDArray[np.float64],
    lost: NDArray[np.float64],
) -> None: ...
def count_among(
    rows: NDArray[np.uint8], mask: NDArray[np.uint8], out: NDArray[np.int32]
) -> None: ...
def hardy_weinberg_p(genotypes: NDArray[np.int64], out: NDArray[np.float64]) -> None: ...
def code_rows(
    rows: NDArray[np.int32], codes: NDArray[np.int32], distinct: NDArray[np.int32]
) -> int: ...
def pack_codes(
    places: NDArray[np.int32],
    table: NDArray[np.int32],
    width: int,
    out: NDArray[np.uint8],
    bits_so_far: int,
) -> None: ...
def mark_places(places: NDArray[np.int32], used: NDArray[np.bool_]) -> None: ...
def haplotype_linkage(
    tables: NDArray[np.int32], n: NDArray[np.int64], out: NDArray[np.float64]
) -> None: ...
def ml_linkage(
    tables: NDArray[np.int32], n: NDArray[np.int64], out: NDArray[np.float64]
) -> None: ...
def count_below(
    keys: NDArray[np.int64], values: NDArray[np.int64], out: NDArray[np.int64]
) -> None: ...
def trim_heap() -> None:
    """Give freed memory back to the system, where the C library would keep it."""

def pick_texts(chunk: bytes, places: NDArray[np.int64], ends: NDArray[np.int32]) -> bytes: ...
def fill_key_table(
    keys: NDArray[np.uint64], slots: NDArray[np.uint32], next_rows: NDArray[np.uint32]
) -> None: ...
def find_keys(
    keys: NDArray[np.uint64],
    slots: NDArray[np.uint32],
    wanted: NDArray[np.uint64],
    first_rows: NDArray[np.uint32],
) -> None: ...
def hash_texts(
    bytes: NDArray[np.int8], starts: NDArray[np.int32], hashes: NDArray[np.uint64]
) -> None: ...
def split_variant_names(
    bytes: NDArray[np.int8],
    starts: NDArray[np.int32],
    positions: NDArray[np.int64],
    cuts: NDArray[np.int32],
) -> None: ...

# Each pair's offset in a block, and the block's moments and loadings, as correlate.h has them.
_Side = tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.float64]]
_Scores = tuple[NDArray[np.float64], NDArray[np.int64]]

def fill_correlations(
    counts: NDArray[np.int32],
    a: _Side,
    b: _Side,
    samples: int,
    first_a: int,
    first_b: int,
    is_symmetric: bool,
    out: NDArray[np.float32] | NDArray[np.float64],
) -> None: ...
def correlate(
    counts: NDArray[np.int32], a: _Side, b: _Side, samples: int, out: NDArray[np.float64]
) -> None: ...
def add_scores(
    counts: NDArray[np.int32],
    a: _Side,
    b: _Side,
    samples: int,
    to_a: _Scores,
    to_b: _Scores,
) -> None: ...
def likeliest_linkage(counts: NDArray[np.int32], out: NDArray[np.float64]) -> None: ...
def block_evidence(counts: NDArray[np.int32], out: NDArray[np.uint8]) -> None: ...

# Each word's variant, first partner and bits, as links.h has them.
_Links = tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.uint64]]

def find_pruning_turns(keys: NDArray[np.int64], reach: int, out: NDArray[np.int32]) -> None: ...
def prune(links: _Links, major: NDArray[np.float64], kept: NDArray[np.bool_]) -> None: ...
def take_clumps(
    links: _Links,
    turn: NDArray[np.int32],
    complete_below: int,
    clump: NDArray[np.int32],
    must_wait: NDArray[np.bool_],
) -> None: ...

class BlockFinder:
    def __init__(self, positions: NDArray[np.int64]) -> None: ...
    @property
    def added(self) -> int:
        """Return the number of variants so far."""

    def add(self, partners: NDArray[np.int32], evidence: NDArray[np.uint8], origin: int) -> None:
        """Add the next variants, each of which has so many `partners` just before it.

        `evidence` has a row for each, and a column for each variant from the offset `origin` on.
        """

    def finish(self) -> None:
        """Choose the remaining blocks, since the genome ends here."""

    def save(self) -> tuple[int, int, bytes, bytes, bytes]:
        """Return the fields of `State` in blocks.h."""

    def restore(
        self, added: int, settled: int, tallies: bytes, candidates: bytes, blocks: bytes, /
    ) -> None:
        """Continue from what `save` has returned."""

# A row of `out` is the members of logistic_sums.h's Sums, end to end.
def logistic_sums(
    by_covariate: NDArray[np.float64],
    by_sample: NDArray[np.float64],
    cells: NDArray[np.uint8],
    times: NDArray[np.float64] | None,
    pairs: NDArray[np.intp],
    coefficients: NDArray[np.float64],
    effects: NDArray[np.float64],
    kept: NDArray[np.bool_],
    least_weight: float,
    portable: bool,
    out: NDArray[np.float64],
) -> None: ...
def parse_vcf(
    text: bytes,
    samples: int,
    keep_half_calls: bool,
    missing_is_ref: bool,
    prefer_dosages: bool,
    dosage_reach: float,
    min_depth: float,
    min_quality: float,
) -> VcfRecords: ...
