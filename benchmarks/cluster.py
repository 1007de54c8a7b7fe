"""`dscan submit` on a real scheduler, with stand-ins for workers."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import zarr
from numpy.typing import NDArray

import dscan
from benchmarks.standins import StandIn
from benchmarks.timing import Word, row
from dscan.api import open_either
from dscan.arrays import pack
from dscan.genotypes.store import layout
from dscan.genotypes.store.arrays import Appender

SAMPLES = 500_000
BLOCK = 256
# Pairs x samples a second: the target for an H100, and about what an AVX-512 core does.
GPU_RATE = 1e14
CORE_RATE = 5e11
# `biobank` runs so many times as fast as the real scan would.
COMPRESSION = 200


def _store_without_calls(path: Path, variants: int) -> Path:
    """Make a store with the labels of `variants` variants and no genotypes, unless it exists."""
    if not (path / "zarr.json").exists():
        group = zarr.create_group(path, zarr_format=3)
        columns: dict[str, NDArray[Any]] = {
            "variant_contig": (np.arange(variants) * 22 // variants).astype(np.int32),
            "variant_position": np.arange(variants) * 100,
            "contig_id": np.arange(1, 23).astype(str),
            "contig_is_autosome": np.ones(22, np.bool_),
            "sample_id": np.arange(SAMPLES).astype(str),
            "sample_phenotype": (1 + np.arange(SAMPLES) % 2).astype(str),
        }
        for name, column in columns.items():
            kind = str if column.dtype.kind == "U" else column.dtype
            array = Appender(group, name, kind, (layout.LABEL_CHUNK,), (name.split("_")[0],))
            array.append(column)
            array.close()
        group.attrs[layout.ATTRIBUTE] = {
            "format_version": layout.FORMAT_VERSION,
            "fingerprint": "none",
            "variants": variants,
            "samples": SAMPLES,
            "arrays": list(columns),
            "notes": {},
            "source": {},
        }
    return path


def _stored_block_bytes(folder: Path) -> int:
    """Return a block's compressed size, with MAF uniform on 0.05 to 0.5 and 0.5% missing."""
    rng = np.random.default_rng(0)
    variants = layout.plane_chunk(SAMPLES)
    maf = np.linspace(0.05, 0.5, variants)[:, None]
    genotypes = rng.binomial(2, maf, (variants, SAMPLES))
    genotypes[rng.random(genotypes.shape) < 0.005] = 3
    group = zarr.create_group(folder, zarr_format=3, overwrite=True)
    for level in (1, 2, 3):
        bits = pack(genotypes == level)
        array = Appender(group, str(level), np.uint8, bits.shape, ("variants", "bytes"))
        array.append(bits)
        array.close()
    return sum(chunk.stat().st_size for chunk in folder.glob("*/c.*")) * BLOCK // variants


def _start(stack: ExitStack, *command: Word, **how: Any) -> "subprocess.Popen[bytes]":
    """Start a program, which is killed when `stack` closes."""
    process = stack.enter_context(subprocess.Popen(list(map(str, command)), **how))
    stack.callback(process.kill)
    return process


class _StandInCluster:
    """A running scheduler with stand-ins, and a job file for it."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        """Use the job file and logs in `folder`. What is started ends with `stack`."""
        self.folder = folder
        self._stack = stack

    def submit(self) -> "subprocess.Popen[bytes]":
        """Start `dscan submit` on the job file."""
        command = Path(sys.executable).with_name("dscan")
        return _start(self._stack, command, "submit", self.folder / "job.toml", "--quiet")

    def info(self) -> dict[str, Any]:
        """Return the result's summary so far; an empty one if it cannot be opened yet."""
        with suppress(dscan.DscanError):
            return open_either(self.folder / "out").info()
        return {}

    def tasks(self) -> NDArray[np.float64]:
        """Return a row for each task so far: its start, its end, its tiles and its reads."""
        return np.loadtxt(self.folder / "tasks.log", ndmin=2)

    def counting_seconds(self) -> float:
        """Return the time from the first counting task's start to the last one's end."""
        return float(np.ptp(np.loadtxt(self.folder / "tasks.log.counting")))


@contextmanager
def start_cluster(
    folder: Path, variants: int, stand_ins: list[StandIn]
) -> Iterator[_StandInCluster]:
    """Start a scheduler and `stand_ins`, and write a job file that scans so many variants."""
    store = _store_without_calls(folder / f"no-calls-{variants}.zarr", variants)
    folder = folder / "cluster"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    file = folder / "scheduler.json"
    (folder / "job.toml").write_text(
        f'[cluster]\nscheduler_file = "{file.name}"\n'
        f'[[scan]]\nkind = "epistasis"\ninput = "../{store.name}"\noutput = "out"\n'
    )
    with ExitStack() as stack:
        scheduler: list[Word] = [Path(sys.executable).with_name("dask"), "scheduler"]
        scheduler += ["--scheduler-file", file, "--host", "127.0.0.1", "--port", 0]
        _start(stack, *scheduler, "--dashboard-address", "127.0.0.1:0", stderr=subprocess.DEVNULL)
        while not file.exists() or not file.read_text().endswith("}"):
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        arguments = [address, folder / "tasks.log", json.dumps(stand_ins)]
        workers = _start(
            stack, sys.executable, "-m", "benchmarks.standins", *arguments, stdout=subprocess.PIPE
        )
        if not workers.stdout or not workers.stdout.readline():
            raise RuntimeError("the stand-ins did not start")
        yield _StandInCluster(folder, stack)


def _scan_for_a_minute(folder: Path, speeds: list[float]) -> tuple[float, float, float]:
    """Run a minute's tiles on workers of `speeds`. Return the real, ideal and busy seconds."""
    blocks = round((2 * 60 * sum(speeds)) ** 0.5)
    with start_cluster(folder, blocks * BLOCK, [StandIn(speed) for speed in speeds]) as bench:
        if bench.submit().wait():
            raise RuntimeError("dscan submit failed")
        info = bench.info()
    busy = sum(worker["seconds"] for worker in info["workers"])
    return info["seconds"], blocks * (blocks + 1) / 2 / sum(speeds), busy


def balance(folder: Path) -> None:
    """Measure how well tasks are shared among unequal workers, and among 64 equal ones."""
    seconds, ideal, _ = _scan_for_a_minute(folder, [50.0] + [5.0] * 5)
    figure = f"{seconds / ideal:.3f} ({seconds:.1f} s, {ideal:.1f} s)"
    row("balance", "one worker 10 times as fast as five: time against the ideal", figure, "1.1")
    seconds, ideal, _ = _scan_for_a_minute(folder, [100] + [0.5] * 5)
    alone = ideal * 102.5 / 100
    figure = f"{seconds / alone:.3f} ({seconds:.1f} s, {alone:.1f} s)"
    row("balance", "one 200 times as fast as five: time against its own, alone", figure, "1")
    seconds, _, busy = _scan_for_a_minute(folder, [5] * 64)
    row("balance", "64 equal workers: share of the time busy", f"{busy / 64 / seconds:.3f}", "0.9")


def _submit_and_watch(
    bench: _StandInCluster, until_done: float
) -> tuple[float, list[tuple[float, int, int]]]:
    """Submit the job, and kill the submitter once the share `until_done` of the pairs is done.

    Return when it began, and (share done, hits, the submitter's memory) every half second.
    """
    began = time.time()
    submitter = bench.submit()
    trace = []
    done_before = bench.info().get("pairs_done", 0)
    while submitter.poll() is None:
        info = bench.info()
        if info.get("pairs_done", 0) > done_before:
            share = info["pairs_done"] / info["pairs_tested"]
            with suppress(psutil.Error):
                trace.append((share, info["hits"], psutil.Process(submitter.pid).memory_info().rss))
            if share >= until_done:
                submitter.kill()
        time.sleep(0.5)
    return began, trace


def biobank(folder: Path) -> None:
    """Measure a scan of 10 million variants on 8 GPUs and 100 cores, which is killed halfway."""
    tile_work = BLOCK * BLOCK * SAMPLES / COMPRESSION
    gpu = StandIn(GPU_RATE / tile_work, gpu_memory=80 * 10**9, hits_a_task=1000)
    nodes = [
        StandIn(CORE_RATE / tile_work, threads, hits_a_task=1000) for threads in [14] * 5 + [15] * 2
    ]
    with start_cluster(folder, 10_000_000, [gpu] * 8 + nodes) as bench:
        started, first_half = _submit_and_watch(bench, 0.5)
        restarted, second_half = _submit_and_watch(bench, np.inf)
        info = bench.info()
        tasks = bench.tasks()
        counting = bench.counting_seconds()
        parts = [part.stat().st_size for part in (bench.folder / "out").glob("*.parquet")]
    if not info["complete"]:
        raise RuntimeError("the scan did not complete")
    halves = [tasks[tasks[:, 0] < restarted], tasks[tasks[:, 0] >= restarted]]
    waits = [half[:, 0].min() - at for half, at in zip(halves, (started, restarted), strict=True)]
    figure = f"{waits[0] - counting:.1f} s, and {counting:.1f} s of counting"
    row("biobank", "from the command to the first tile", figure, "5 s, counting aside")
    row("biobank", "the same after SIGKILL halfway", f"{waits[1]:.1f} s", "30 s")

    blocks = -(-10_000_000 // BLOCK)
    ideal = blocks * (blocks + 1) / 2 / ((8 * GPU_RATE + 100 * CORE_RATE) / tile_work)
    seconds = sum(half[:, 1].max() - half[:, 0].min() for half in halves)
    hours = f"{seconds:.0f} s, which stand for {seconds * COMPRESSION / 3600:.1f} h"
    row("biobank", "time on tiles against the ideal", f"{seconds / ideal:.2f} ({hours})")

    gigabytes = _stored_block_bytes(folder / "chunks.zarr") / 1e9 / COMPRESSION
    peaks = []
    for half in halves:
        reads, edges = np.histogram((half[:, 0] + half[:, 1]) / 2, 10, weights=half[:, 3])
        peaks.append(reads.max() / (edges[1] - edges[0]) * gigabytes)
    mean = tasks[:, 3].sum() / seconds * gigabytes
    figure = f"{mean:.2f} GB/s; {max(peaks):.2f} in the worst twentieth"
    row("biobank", "reads from the store", figure, "under 2 GB/s")

    thirds = np.array_split(np.array(first_half), 3)
    figure = ", ".join(f"{third[:, 2].max() / 1e6:,.0f} MB" for third in thirds)
    figure += f" at {', '.join(f'{third[-1, 1] / 1e6:.1f}' for third in thirds)} million hits"
    figure += f"; {max(rss for _, _, rss in second_half) / 1e6:,.0f} MB in the second run"
    row("biobank", "the submitter's memory in each third of its first run", figure, "flat")
    row("biobank", "parts", f"{len(parts)} for {info['hits']:,} hits from {len(tasks):,} tasks")
