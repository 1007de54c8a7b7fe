"""How a GPU's worker divides the card's memory and the host's."""

from dscan.kernels.contract import Workload
from dscan.kernels.cuda.launch import candidate_bytes
from dscan.kernels.cuda.operand import operand_bytes
from dscan.machine.memory import Budget, Needs
from dscan.messages.display import size
from dscan.messages.errors import InputError

# CuPy, the compiler and CUDA's context, on the host. This is an allowance, not a measurement.
_HOST_BYTES = 700_000_000
_CACHE_SHARE = 0.7
LAUNCH_SHARE = 1 / 32
"""The share of the card's free memory for a launch's blocks, which outlast the cache's hold."""
# A card is as fast as hundreds of cores, and with such a panel it reads as little for each pair.
_PANEL_VARIANTS = 200 * 32_768
_READERS = 2
_TILES_IN_A_LAUNCH = 128


def budget_for(work: Workload, threads: int, memory: int, free: int) -> Budget:
    """Divide the host's `memory` and the card's `free` bytes between threads and the cache.

    The cache lies on the card, and readers load blocks ahead of each thread.
    """
    on_host = work.block_size * work.variant
    # CuPy rounds pinned memory up to a power of two.
    loading = work.loading + 3 * work.calls
    host = Needs(
        base=work.base + _HOST_BYTES, thread=work.thread + (1 + _READERS) * loading, block=on_host
    )
    block = operand_bytes(work.packing, work.block_size) + on_host
    blocks = work.blocks * work.packings
    # A thread has two launches, a tile that waits for the next, and blocks on their way.
    launch = candidate_bytes(work.packing) + max(int(free * LAUNCH_SHARE), 2 * block)
    working = 2 * launch + 2 * block + (1 + _READERS) * (work.calls + block)
    threads = min(host.fit(threads, memory).threads, (free - 2 * block) // working)
    if threads < 1:
        raise InputError(
            f"The GPU has {size(free)} free, and this scan needs {size(working + 2 * block)}. "
            "Free it, or give --gpus none."
        )
    fixed = host.base + threads * host.thread
    room = min(int(free * _CACHE_SHARE), free - threads * working)
    # Reloading evicted calls would push the operands out of the cache, so all are kept or none.
    all_calls = work.blocks * work.calls
    keeps_calls = work.is_repacked and all_calls + blocks * block <= room
    cached = min(blocks, room // block, (memory - fixed) // on_host)
    in_transit = 0 if cached == blocks else threads * (_READERS + 2)
    return Budget(
        threads,
        height=max(1, min(_PANEL_VARIANTS // work.block_size, cached - in_transit)),
        cache=cached * block + (all_calls if keeps_calls else 0),
        total=fixed + cached * on_host,
        readers=_READERS,
        side_by_side=False,
        tiles_at_once=_TILES_IN_A_LAUNCH,
        keeps_calls=keeps_calls,
        gives_back=True,
    )
