import threading

import numpy as np
import pytest

from dscan import InputError
from dscan.kernels import Pairing, Screen
from dscan.kernels.cpu import CpuKernel
from dscan.kernels.trial import synthetic_block
from dscan.native import native


def test_the_fastest_instruction_set_is_the_default_and_the_environment_overrides_it(monkeypatch):
    monkeypatch.delenv("DSCAN_ISA", raising=False)
    assert CpuKernel().device == f"cpu ({native.instruction_sets()[0]})"
    monkeypatch.setenv("DSCAN_ISA", "portable")
    assert CpuKernel().device == "cpu (portable)"


def test_an_instruction_set_that_cannot_run_is_an_error_not_a_fallback(monkeypatch):
    monkeypatch.setenv("DSCAN_ISA", "sse9")
    with pytest.raises(InputError, match=r"sse9.*portable"):
        CpuKernel()


def operand(kernel, variants, samples):
    calls = np.random.default_rng(variants).integers(0, 2, (variants, samples), np.int8)
    return synthetic_block(calls, (samples,), 2).operand(kernel)


def test_blocks_that_do_not_match_are_refused():
    kernel = CpuKernel()
    mask = np.zeros((4, 4), np.int32)
    a = operand(kernel, 4, 64)
    for b, spans, screen in [
        (operand(kernel, 4, 128), mask, "r2_haplotype"),
        (a, mask[:3], "r2_haplotype"),
        (a, mask, "chi8_paper"),
    ]:
        with pytest.raises(ValueError, match=r"samples|mask|screen"):
            list(kernel.scan([Pairing(a, b, spans)], Screen(screen, 0)))


def test_python_runs_while_a_kernel_does():
    kernel = CpuKernel("portable")
    a = operand(kernel, 1024, 32_768)
    room = 8192
    pairs = np.full((2, room), -1, np.int32)
    counts = np.empty((room, 1, 2, 2), np.int32)
    mask = np.tile(np.int32([0, 0, 0, 1024]), (1024, 1))
    scanner = native.Scanner("portable", native.Counting.DENSE)
    scanner.start("r2_haplotype", 0.9, a.packed, a.packed, mask)
    thread = threading.Thread(target=scanner.next, args=(0.9, pairs, counts))
    thread.start()
    # Each variant matches itself. Only without the GIL can a part of those be seen.
    seen = set()
    while thread.is_alive():
        seen.add(int(np.count_nonzero(pairs[0] >= 0)))
    assert seen - {0, 1024}


@pytest.mark.parametrize("samples", [1, 8, 63, 64, 65, 1000])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_selecting_bits_equals_indexing(samples, share):
    rng = np.random.default_rng(samples)
    flags = rng.random((5, samples)) < 0.5
    chosen = rng.random(samples) < share
    rows, mask, expected = (
        np.ascontiguousarray(np.packbits(x, axis=-1, bitorder="little"))
        for x in (flags, chosen, flags[:, chosen])
    )
    out = np.full_like(expected, 255)
    native.select_bits(rows, mask, out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("counting", [native.Counting.DENSE, native.Counting.SPARSE])
def test_a_scanner_needs_its_mask_only_to_start(counting):
    kernel = CpuKernel()
    mask = np.tile(np.int32([0, 0, 0, 40]), (40, 1))
    scanner = native.Scanner(kernel.instruction_set, counting)
    block = operand(kernel, 40, 64)
    scanner.start("r2_haplotype", 0, block.packed, block.packed, mask)
    mask[:] = 0
    pairs = np.empty((2, 1 << 16), np.int32)
    counts = np.empty((1 << 16, 1, 2, 2), np.int32)
    assert scanner.next(0, pairs, counts) == (40 * 40, True)
