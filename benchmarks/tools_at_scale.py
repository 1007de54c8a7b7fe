"""The LD tools where nearly all pairs are in LD, and on a cluster of stand-ins for workers."""

import json
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import zarr
from numpy.typing import NDArray

from benchmarks.cluster import CORE_RATE, start_cluster
from benchmarks.commands import THREADS
from benchmarks.standins import StandIn
from benchmarks.timing import Word, dscan, row
from dscan import from_array
from dscan.genotypes.store import layout
from dscan.genotypes.store.arrays import Appender
from dscan.study.pairs import block_size_for

VARIANTS = 10_000_000
SAMPLES = 100_000
WORKERS = 64
_BASES_APART = 300
_TOOL_OPTIONS: dict[str, dict[str, Any]] = {
    "prune": {},
    "clump": {"stats": "../stats.tsv"},
    "ld-blocks": {},
    "ld-score": {"window_kb": 500},
}


def _report_peak(folder: Path, tool: str, subject: str, *arguments: Word) -> None:
    """Run a tool as a whole command, and report its peak memory."""
    done = dscan(tool, *arguments, "-o", folder / f"linked-{tool}", "--threads", THREADS)
    figure = f"{done.megabytes:.0f} MB in {done.seconds:.1f} s"
    row("dense-ld", f"{tool} of {subject}: peak memory", figure, "400 MB")


def linked_genotypes(folder: Path, vcf: Path) -> None:
    """Measure prune on real genotypes of few samples, of which most pairs are in LD."""
    if vcf.exists():
        _report_peak(folder, "prune", vcf.name, vcf)
    else:
        row("prune-memory", "not run", f"{vcf} does not exist; see --linked-vcf")


def dense_blocks(folder: Path, sizes: tuple[int, ...] = (7_000, 14_000)) -> None:
    """Measure the tools on one block of significant variants, of which every pair is in LD."""
    for variants in sizes:
        store = folder / f"one-block-{variants}.zarr"
        stats = folder / f"one-block-{variants}.tsv"
        if not stats.exists():
            rng = np.random.default_rng(0)
            is_switched = rng.random((variants, 2, 500)) < 0.002
            genotypes = (is_switched ^ (rng.random((2, 500)) < 0.4)).sum(axis=1)
            ids = [f"v{number}" for number in range(variants)]
            shutil.rmtree(store, ignore_errors=True)
            from_array(genotypes, store, ids=ids, positions=10 * np.arange(1, variants + 1))
            _write_statistics(stats, ids, rng.random(variants) * 1e-8)
        subject = f"one block of {variants:,} variants"
        _report_peak(folder, "prune", subject, store)
        _report_peak(folder, "clump", subject, store, "--stats", stats)
        _report_peak(folder, "ld-blocks", subject, store)


def _write_statistics(path: Path, ids: Any, p: NDArray[np.float64]) -> None:
    """Write a file of summary statistics."""
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as file:
        file.write(b"SNP\tP\n")
        pyarrow.csv.write_csv(pa.table({"SNP": ids, "P": p.astype(np.float32)}), file, options)


def _write_biobank(folder: Path) -> None:
    """Write a store without calls where the cluster looks for one, and its statistics."""
    if (folder / "stats.tsv").exists():
        return
    numbers = np.arange(VARIANTS)
    ids = numbers.astype(np.dtypes.StringDType())
    columns: dict[str, NDArray[Any]] = {
        "variant_contig": (numbers * 22 // VARIANTS).astype(np.int32),
        "variant_position": 1 + numbers * _BASES_APART,
        "variant_id": np.strings.add("rs", ids),
        "contig_id": np.arange(1, 23).astype(str),
        "contig_is_autosome": np.ones(22, np.bool_),
        "sample_id": np.arange(SAMPLES).astype(str),
    }
    group = zarr.create_group(folder / f"no-calls-{VARIANTS}.zarr", zarr_format=3, overwrite=True)
    for name, column in columns.items():
        kind = str if column.dtype.kind in "UT" else column.dtype
        array = Appender(group, name, kind, (layout.LABEL_CHUNK,), (name.split("_")[0],))
        array.append(column)
        array.close()
    group.attrs[layout.ATTRIBUTE] = {
        "format_version": layout.FORMAT_VERSION,
        "fingerprint": "none",
        "variants": VARIANTS,
        "samples": SAMPLES,
        "arrays": list(columns),
        "notes": {},
        "source": {},
    }
    # As for a polygenic trait, 2% of the variants are significant.
    p = np.random.default_rng(0).random(VARIANTS) ** 2.4
    _write_statistics(folder / "stats.tsv", columns["variant_id"].tolist(), p)


def run(folder: Path, tools: tuple[str, ...] = tuple(_TOOL_OPTIONS)) -> None:
    """Measure how busy each tool keeps 64 stand-ins of one core each, on 10 million variants.

    `dscan submit`, its reducer and commits, and Dask are real, and so is the time of a tile. The
    figure is the tiles' time for each worker, over the time from the first task to the last.
    """
    folder = folder / "tools-at-scale"
    folder.mkdir(exist_ok=True)
    _write_biobank(folder)
    tile_seconds = block_size_for(2 * SAMPLES, SAMPLES, VARIANTS) ** 2 * SAMPLES / CORE_RATE
    for tool in tools:
        tasks, tiles, peak = _run_on_stand_ins(folder, tool, StandIn(1 / tile_seconds))
        seconds = tasks[:, 1].max() - tasks[:, 0].min()
        figure = f"{tiles * tile_seconds / WORKERS / seconds:.2f} ({tiles:,} tiles in "
        figure += f"{seconds:.0f} s; the submitter peaks at {peak / 1e6:,.0f} MB)"
        row("ld-tools-cluster", f"{tool}: share of the time that workers are busy", figure, "0.8")


def _run_on_stand_ins(
    folder: Path, tool: str, stand_in: StandIn
) -> tuple[NDArray[np.float64], int, int]:
    """Run a tool to its last tile. Return its tasks, its tiles and the submitter's peak bytes."""
    with start_cluster(folder, VARIANTS, [stand_in] * WORKERS) as cluster:
        job = cluster.folder / "job.toml"
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in _TOOL_OPTIONS[tool].items()]
        job.write_text(job.read_text().replace("epistasis", tool) + "".join(lines))
        submitter = cluster.submit()
        log = cluster.folder / "tasks.log"
        peak = 0
        while submitter.poll() is None:
            peak = max(peak, psutil.Process(submitter.pid).memory_info().rss)
            time.sleep(0.5)
            if log.exists() and log.stat().st_size:
                tiles = int(Path(f"{log}.tiles").read_text() or -1)
                # A late task may be run twice, so the pass is over only once the log is quiet.
                is_quiet = time.time() - log.stat().st_mtime > 3
                if is_quiet and 0 <= tiles <= cluster.tasks()[:, 2].sum():
                    return cluster.tasks(), tiles, peak
        if submitter.returncode:
            raise RuntimeError(f"dscan submit failed for {tool}")
        return cluster.tasks(), int(Path(f"{log}.tiles").read_text()), peak
