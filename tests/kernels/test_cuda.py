"""The host's side of the CUDA kernels, on the emulation."""

import itertools
import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from dscan import DscanError
from dscan.kernels import CpuKernel, Pairing, Screen
from dscan.kernels.cuda import CudaKernel, check
from dscan.kernels.trial import random_block
from tests.emulation.gpu import ROOT

WRONG_FRAGMENTS = ("row.x, row8.x, row.y, row8.y", "row.x, row.y, row8.x, row8.y")


def candidates(kernel, blocks, threshold):
    operands = list(enumerate(map(kernel.prepare, blocks)))
    tiles = [
        Pairing(a, b, None, (i, j)) for (i, a), (j, b) in itertools.product(operands, repeat=2)
    ]
    return sorted(
        (*tile.tag, *row)
        for tile, batch in kernel.scan(tiles, Screen("r2_haplotype", threshold))
        for row in np.column_stack([batch.a, batch.b, batch.counts.reshape(-1, 4)]).tolist()
    )


@pytest.fixture
def blocks():
    rng = np.random.default_rng(0)
    return [random_block(rng, n, (300,), 2, rate) for n, rate in [(300, 0), (7, 0.1), (140, 0)]]


def test_many_tiles_share_a_launch(emulator, blocks):
    device, cupy = emulator.device()
    assert candidates(CudaKernel(device, "tensor"), blocks, 0.9) == candidates(
        CpuKernel(), blocks, 0.9
    )
    assert cupy.usage.launches == 1


def test_candidates_that_overflow_the_buffer_are_all_found_again(emulator, blocks, monkeypatch):
    monkeypatch.setattr("dscan.kernels.cuda.launch.CAPACITY", 128 * 128)
    device, cupy = emulator.device()
    found = candidates(CudaKernel(device, "tensor"), blocks, 0)
    assert len(found) == 447**2
    assert found == candidates(CpuKernel(), blocks, 0)
    assert 447**2 / 128**2 < cupy.usage.launches < 40
    assert cupy.usage.now == 0


def test_a_launch_is_under_way_while_tiles_are_fetched_and_candidates_used(
    emulator, blocks, monkeypatch
):
    monkeypatch.setattr("dscan.kernels.cuda.LAUNCH_WORK", 7 * 7 * 300)
    device, _ = emulator.device()
    queues, make = [], device.queue
    monkeypatch.setattr(device, "queue", lambda: queues.append(make()) or queues[-1])
    kernel, fetching, using = CudaKernel(device, "popc"), [], []

    def is_busy():
        return any(queue._stream.work for queue in queues)

    def tiles():
        for _ in range(8):
            fetching.append(is_busy())
            # Only the launch keeps these alive.
            yield Pairing(kernel.prepare(blocks[1]), kernel.prepare(blocks[1]), None)

    for _, batch in kernel.scan(tiles(), Screen("r2_haplotype", 0.9)):
        using.append(is_busy())
        assert sorted(batch.a) == sorted(batch.b) == list(range(7))
    assert (fetching, using) == ([False] * 2 + [True] * 6, [True] * 7 + [False])


@pytest.fixture
def best_kernel(emulator, monkeypatch):
    def choose(**settings):
        device, _ = emulator.device(**settings)
        monkeypatch.setattr(check, "device", lambda: device)
        monkeypatch.setattr(check, "_settled", {})
        monkeypatch.setattr(check, "try_engine", lambda e, s, _: [check.try_here(e, *s)])
        kernel, warnings = check.best_kernel("r2_haplotype")
        return kernel.device, warnings

    return choose


def test_a_card_that_was_full_is_tried_again(best_kernel, emulator, monkeypatch):
    with pytest.raises(DscanError, match="the card is full"):
        best_kernel(memory=1000)
    device, _ = emulator.device()
    monkeypatch.setattr(check, "device", lambda: device)
    assert check.best_kernel("r2_haplotype")[1] == []


@pytest.mark.parametrize("fastest", ["tensor", "popc"])
def test_the_fastest_kernel_that_passes_is_used(best_kernel, monkeypatch, fastest):
    monkeypatch.setattr(check, "measure", lambda kernel, _: 1 + (fastest in kernel.device))
    assert best_kernel() == (f"Emulated GPU ({fastest})", [])
    assert best_kernel(sm=75) == ("Emulated GPU (popc)", [])


@pytest.mark.parametrize(
    "fault", [WRONG_FRAGMENTS, ("#define DSCAN_TENSOR 1", "#error a compiler that fails")]
)
def test_a_kernel_that_fails_is_reported_and_not_used(best_kernel, fault):
    device, (warning,) = best_kernel(sabotage=[fault])
    assert device == "Emulated GPU (popc)"
    assert "The tensor kernel FAILED its check" in warning


@pytest.mark.parametrize(
    "fault",
    [
        ("wait_for_copies<kStages - 2>", "wait_for_copies<kStages - 1>"),
        ("      __syncthreads();", ""),
        ("if (screen(cells, sizes) < 0)", "if (screen(cells, sizes) < 1e9f)"),
    ],
    ids=["a copy is not waited for", "a barrier is left out", "the screen drops hits"],
)
def test_the_emulation_and_the_check_catch_a_mistake_in_the_source(best_kernel, fault):
    # The last copy is waited for, since the emulation would otherwise end the process.
    drain = ("  if (!has_pairs) return;", "  wait_for_copies<0>(); if (!has_pairs) return;")
    with pytest.raises(DscanError, match=r"tensor kernel FAILED.*popc kernel FAILED.*doctor"):
        best_kernel(sabotage=[fault, drain])


@pytest.mark.parametrize(
    "fault",
    [
        ("r2 * least_major_a", "1.1f * r2 * least_major_a"),
        ("tile.b.runs[b / kRun]", "tile.b.runs[first_b / kRun]"),
    ],
    ids=["the bound is too tight", "the wrong run is read"],
)
def test_the_check_catches_a_patch_that_is_wrongly_skipped(emulator, monkeypatch, fault):
    device, _ = emulator.device(sabotage=[fault])
    monkeypatch.setattr(check, "device", lambda: device)
    assert "differ from the CPU's" in check.try_here("popc", "r2_haplotype").fault


@pytest.mark.cuda
@pytest.mark.parametrize("engine", ["tensor", "popc"])
def test_the_suite_passes_under_sanitizers_and_without_dask_or_zarr(program, emulator, engine):
    def library(name):
        command = [program("g++"), f"-print-file-name={name}"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    if platform.system() != "Linux":
        pytest.skip("preloading the sanitizer needs Linux")
    absent = ["dask", "distributed", "zarr", "pyarrow", "pandas", "psutil", "typer", "rich"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import pytest;"
    code += "sys.exit(pytest.main(['-q', '-s', '-x', '-p', 'no:cacheprovider', *sys.argv[1:]]))"
    files = ["tests/kernels/test_suite.py", "tests/kernels/test_bounds.py"]
    done = subprocess.run(
        [sys.executable, "-c", code, *files, "-k", f"emulated and {engine}"],
        cwd=ROOT,
        env=os.environ
        | {
            "DSCAN_TEST_SANITIZE": "1",
            "LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so')}",
            "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        },
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert " passed" in done.stdout
