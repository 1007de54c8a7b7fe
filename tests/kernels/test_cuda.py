"""The host's side of the CUDA kernels, on the emulation."""

import itertools
import os
import platform
import re
import subprocess
import sys

import numpy as np
import pytest

from dscan.kernels import CpuKernel, Pairing, Screen
from dscan.kernels.cuda.check import check_all
from dscan.kernels.cuda.engines import ENGINES, MOST_SHARED
from dscan.kernels.cuda.kernel import CudaKernel
from dscan.kernels.trial import random_calls, synthetic_block
from tests.emulation.gpu import ROOT


def candidates(kernel, blocks, threshold):
    operands = list(enumerate(block.operand(kernel) for block in blocks))
    tiles = [
        Pairing(a, b, None, (i, j)) for (i, a), (j, b) in itertools.product(operands, repeat=2)
    ]
    batches = [
        np.column_stack([np.tile(tile.tag, (len(a), 1)), a, b, counts.reshape(-1, 4)])
        for tile, (a, b, counts) in kernel.scan(tiles, Screen("r2_haplotype", threshold))
    ]
    rows = np.concatenate(batches)
    return rows[np.lexsort(rows.T[3::-1])].tolist()


@pytest.fixture
def blocks():
    rng = np.random.default_rng(0)
    shapes = [(300, 0), (7, 0.1), (140, 0)]
    return [synthetic_block(random_calls(rng, n, 300, 2, rate), (300,), 2) for n, rate in shapes]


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
    assert cupy.usage.now < 10_000


def test_a_launch_is_under_way_while_tiles_are_fetched_and_candidates_used(
    emulator, blocks, monkeypatch
):
    monkeypatch.setattr("dscan.kernels.cuda.kernel.LAUNCH_WORK", 7 * 7 * 300)
    device, cupy = emulator.device()
    streams = []
    make = cupy.cuda.Stream
    monkeypatch.setattr(
        cupy.cuda, "Stream", lambda **how: streams.append(make(**how)) or streams[-1]
    )
    kernel = CudaKernel(device, "popc")
    fetching = []
    using = []

    def is_busy():
        return any(stream.work for stream in streams)

    def tiles():
        for _ in range(8):
            fetching.append(is_busy())
            # Only the launch keeps these alive.
            yield Pairing(blocks[1].operand(kernel), blocks[1].operand(kernel), None)

    for _, batch in kernel.scan(tiles(), Screen("r2_haplotype", 0.9)):
        using.append(is_busy())
        assert sorted(batch.a) == sorted(batch.b) == list(range(7))
    assert (fetching, using) == ([False] * 2 + [True] * 6, [True] * 7 + [False])


@pytest.mark.parametrize(("sm", "architectures"), [(107, [75, 90, 120]), (130, [75, 90])])
def test_a_card_that_the_compiler_does_not_know_gets_code_for_the_driver_to_finish(
    emulator, blocks, sm, architectures
):
    device, cupy = emulator.device(sm=sm, architectures=architectures)
    found = candidates(CudaKernel(device, "tensor"), blocks[1:], 0.9)
    assert found == candidates(CpuKernel(), blocks[1:], 0.9)
    assert "cuda.nvrtc.getPTX" in {name for name, _, _ in cupy.calls}


def test_a_card_that_is_too_old_for_the_compiler_is_told_of_cu12(emulator):
    fault = verdict_on(emulator, "popc", "r2_haplotype", sm=70).fault
    assert re.search(r"sm_70 is too old for NVRTC 13.*pip install '\.\[cu12\]'", fault)


def test_the_cards_memory_comes_from_a_pool_of_dscans_own(emulator, blocks):
    device, cupy = emulator.device()
    free = device.free_memory()
    assert candidates(CudaKernel(device, "popc"), blocks[1:], 0.9)
    assert (cupy.usage.foreign, cupy.usage.pooled > 10**6) == (0, True)
    assert device.free_memory() == free - cupy.usage.now
    device.release()
    assert cupy.usage.pooled == 0


def test_wgmma_fits_shared_memory_and_cannot_block_itself_with_any_number_of_samples():
    wgmma = ENGINES["wgmma"]
    for steps, missing in itertools.product([*range(2, 300), 10**5], (False, True)):
        launch = wgmma.launch(wgmma.form("boost", missing, 256 * steps - 300), steps)
        patches, slots, _, lead = launch.arguments
        assert launch.shared <= MOST_SHARED
        assert min(steps, 6) <= slots <= min(steps, 32)
        assert 0 <= lead <= slots - 2
        assert 1 <= patches <= 64


def verdict_on(emulator, engine, screen, **settings):
    (verdict,) = filter(None, check_all(emulator.device(**settings)[0], [(engine, screen)]))
    return verdict


@pytest.mark.parametrize("engine", ENGINES)
def test_a_sound_engine_passes_the_check_and_is_timed(emulator, engine):
    verdict = verdict_on(emulator, engine, "chi8_paper")
    assert (verdict.fault, verdict.speed > 0) == ("", True)


def test_a_full_card_settles_nothing_and_a_compilers_refusal_does(emulator):
    full = verdict_on(emulator, "popc", "r2_haplotype", memory=1000)
    assert (full.fault.startswith("the card is full"), full.is_settled) == (True, False)
    refused = verdict_on(emulator, "wgmma", "chi8_paper", failures={"wgmma": "compile_error"})
    assert refused.fault == "it does not compile: it is not supported"
    assert refused.is_settled


@pytest.mark.parametrize(
    ("engine", "screen", "fault"),
    [
        ("tensor", "r2_haplotype", "wrong_mma"),
        ("tensor", "r2_haplotype", "short_wait_for_copies"),
        ("popc", "r2_haplotype", "idle_syncthreads"),
        ("popc", "r2_haplotype", "strict_screen"),
        ("popc", "r2_haplotype", "tight_bound"),
        ("popc", "r2_haplotype", "wrong_run"),
        ("popc", "r2_haplotype", "phase_ignored"),
        ("popc", "r2_haplotype", "wrong_samples"),
        pytest.param("wgmma", "chi8_paper", "wrong_wgmma", marks=pytest.mark.cuda),
        pytest.param("wgmma", "chi8_paper", "narrow_counts_wrap", marks=pytest.mark.cuda),
        pytest.param("wgmma", "chi8_paper", "wide_counts_lost", marks=pytest.mark.cuda),
    ],
)
def test_the_check_catches_a_fault(emulator, engine, screen, fault):
    assert "differ from the CPU's" in verdict_on(emulator, engine, screen, faults=[fault]).fault


def test_a_fault_stays_with_its_card_though_another_runs_the_same_code(emulator, blocks):
    faulty, sound = (emulator.device(faults=faults)[0] for faults in (["wrong_mma"], []))
    expected = candidates(CpuKernel(), blocks[1:], 0)
    assert candidates(CudaKernel(faulty, "tensor"), blocks[1:], 0) != expected
    assert candidates(CudaKernel(sound, "tensor"), blocks[1:], 0) == expected


def test_a_fault_that_the_emulation_lacks_is_an_error(emulator):
    with pytest.raises(ValueError, match=r"no such faults.*wrong_nma"):
        emulator.environment(faults=["wrong_nma"])


@pytest.mark.cuda
@pytest.mark.parametrize("engine", ENGINES)
def test_the_suite_passes_under_sanitizers_and_without_dask_or_zarr(program, emulator, engine):
    def library(name):
        command = [program("g++"), f"-print-file-name={name}"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    if platform.system() != "Linux":
        pytest.skip("preloading the sanitizer needs Linux")
    absent = ["dask", "distributed", "zarr", "pyarrow", "pandas", "psutil", "click", "rich"]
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
