from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

class Operand:
    def __init__(self, bits: Sequence[NDArray[np.uint8]], sizes: Sequence[int]) -> None: ...
    @property
    def nbytes(self) -> int: ...

class VcfRecords:
    labels: bytes
    positions: bytes
    facts: bytes
    bits: bytes
    error: bytes
    lines: int

def instruction_sets() -> list[str]: ...
def scan(
    instruction_set: str,
    screen: str,
    a: Operand,
    b: Operand,
    spans: NDArray[np.int32],
    threshold: float,
    cursor: int,
    pairs: NDArray[np.int32],
    counts: NDArray[np.int32],
) -> tuple[int, int]: ...
def select_bits(
    rows: NDArray[np.uint8], mask: NDArray[np.uint8], out: NDArray[np.uint8]
) -> None: ...
def parse_vcf(text: bytes, samples: int, keep_half_calls: bool) -> VcfRecords: ...
