"""What whole stores say of phase and ploidy, so that it does not depend on a scan's regions."""

from collections.abc import Iterator, Sequence

import numpy as np

from dscan.arrays import Bits, Ints, row_bytes
from dscan.genotypes.store.layout import plane_chunk
from dscan.study import Stores


def is_haploid(stores: Stores, samples: Bits) -> bool:
    """Tell whether none of `samples` has a diploid call."""
    if not stores.has("haploid"):
        return False
    for _, calls in _read_chunks(stores, ("haploid", "missing"), sought="diploid"):
        if (~(calls["haploid"] | calls["missing"]) & samples).any():
            return False
    return True


def first_unphased(stores: Stores, samples: Bits) -> int | None:
    """Return the row of the first variant with an unphased heterozygote among `samples`, if any."""
    for rows, calls in _read_chunks(stores, ("het", "phased"), sought="unphased"):
        has_unphased = ((calls["het"] ^ calls["phased"]) & samples).any(axis=1)
        if has_unphased.any():
            return int(rows[has_unphased.argmax()])
    return None


def ploidies(stores: Stores, samples: Bits) -> tuple[Bits, Bits]:
    """Return those of `samples` that have a diploid call, and those that have a haploid one."""
    diploid, haploid = np.zeros((2, len(samples)), np.uint8)
    if not stores.has("haploid"):
        return samples, haploid
    for _, calls in _read_chunks(stores, ("haploid", "missing")):
        diploid |= ~np.bitwise_and.reduce(calls["haploid"] | calls["missing"])
        haploid |= np.bitwise_or.reduce(calls["haploid"])
    return diploid & samples, haploid & samples


def _read_chunks(
    stores: Stores, planes: Sequence[str], sought: str = ""
) -> Iterator[tuple[Ints, dict[str, Bits]]]:
    """Yield rows and `planes` chunk by chunk, skipping stores known to have no `sought` call."""
    for number, reader in enumerate(stores.readers):
        if reader.description.get("has_calls", {}).get(sought, True):
            span = stores.span(number)
            step = plane_chunk(reader.n_samples)
            for first in span[::step]:
                rows = np.arange(first, min(first + step, span.stop))
                empty = np.zeros((len(rows), row_bytes(stores.n_samples)), np.uint8)
                yield rows, dict.fromkeys(planes, empty) | stores.calls(planes, rows)
