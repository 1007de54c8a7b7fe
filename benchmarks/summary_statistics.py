"""Reading and matching ten million rows of gzipped statistics, against parsing them with Arrow."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip
from pyarrow import csv

import dscan as library
from benchmarks.timing import dscan, row, timed
from dscan.fs import folder_at
from dscan.genotypes.store.reader import StoreReader
from dscan.options import ClumpOptions
from dscan.study.association import match_p
from dscan.study.variant_index import VariantIndex

ROWS = 10_000_000
_SAMPLES = 16
# The program's layout, and every how many of its rows the genotypes have a variant.
CASES = [("GWAS-SSF", 10), ("GWAS-SSF", 1), ("REGENIE", 1), ("FinnGen", 10), ("METAL", 1)]


def run(folder: Path) -> None:
    """Report the time of each case as a ratio to `pyarrow.csv`'s, and its peak memory."""
    folder = folder / "statistics"
    folder.mkdir(parents=True, exist_ok=True)
    for layout, step in CASES:
        stats = folder / f"{layout}.gz"
        store = folder / f"every{step}.zarr"
        # In a process of its own, whose memory the measured ones do not inherit.
        timed(sys.executable, "-m", __name__, "write", layout, stats, store, step)
        seconds = {}
        for task in ("parse", "match"):
            measured = timed(sys.executable, "-m", __name__, task, layout, stats, store, step)
            seconds[task] = json.loads(stats.with_suffix(".json").read_text())
        name = f"{layout}, {ROWS // step:,} variants"
        parse, match = seconds.values()
        figure = f"{match / parse:.2f} ({match:.1f} s against {parse:.1f})"
        row(name, "time to read and match, against pyarrow.csv", figure, "at most 2")
        row(name, "peak memory", f"{measured.megabytes / 1000:.2f} GB", "under 2 GB")
        whole = dscan("clump", store, "--stats", stats, "--p1", "1e-6", "-o", folder / "clumps")
        row(name, "dscan clump", f"{whole.seconds:.1f} s, {whole.megabytes / 1000:.2f} GB")


def _variants() -> dict[str, pa.Array]:
    """Make up the variants of 22 chromosomes, of which a tenth are indels."""
    rng = np.random.default_rng(0)
    numbers = np.arange(ROWS)
    alleles = pa.array([*"ACGT", "AT", "CAG", "GTTTA", "TC"])
    ref = rng.integers(0, 4, ROWS)
    alt = np.where(rng.random(ROWS) < 0.1, ref + 4, (ref + rng.integers(1, 4, ROWS)) % 4)
    return {
        "id": pc.binary_join_element_wise(
            "rs", pa.array(rng.permutation(ROWS) * 97).cast("str"), ""
        ),
        "contig": pa.array(1 + numbers * 22 // ROWS).cast("str"),
        "position": pa.array(1 + numbers % (ROWS // 22 + 1) * 280 + rng.integers(0, 280, ROWS)),
        "ref": alleles.take(ref),
        "alt": alleles.take(alt),
    }


def _write(layout: str, stats: Path, store: Path, step: int) -> None:
    """Write the statistics and the genotypes, unless they are there."""
    if stats.exists() and store.exists():
        return
    rng = np.random.default_rng(1)
    ids, contigs, positions, ref, alt = _variants().values()
    if not store.exists():
        labels = {"ids": ids, "contigs": contigs, "positions": positions, "ref": ref, "alt": alt}
        counts = rng.integers(0, 3, (ROWS // step, _SAMPLES), np.int8)
        chosen: Any = {
            name: np.array(column[::step].to_pylist()) for name, column in labels.items()
        }
        library.from_array(counts, store, **chosen)
    beta, se, frequency = (rng.random(ROWS).round(5) for _ in range(3))
    p = pa.array(rng.random(ROWS), pa.float32())
    spelt = pc.binary_join_element_wise(contigs, positions.cast("str"), ref, alt, ":")
    headings, columns = {
        "GWAS-SSF": (
            "chromosome base_pair_location effect_allele other_allele beta standard_error "
            "effect_allele_frequency p_value rsid",
            [contigs, positions, alt, ref, beta, se, frequency, p, ids],
        ),
        "REGENIE": (
            "CHROM GENPOS ID ALLELE0 ALLELE1 A1FREQ TEST BETA SE LOG10P",
            [contigs, positions, spelt, ref, alt, frequency, pa.repeat("ADD", ROWS), beta, se, p],
        ),
        "FinnGen": (
            "#chrom pos ref alt rsids pval mlogp beta sebeta af_alt",
            [contigs, positions, ref, alt, ids, p, -np.log10(p).round(4), beta, se, frequency],
        ),
        "METAL": (
            "MarkerName Allele1 Allele2 Effect StdErr P-value",
            [ids, pc.ascii_lower(alt), pc.ascii_lower(ref), beta, se, p],
        ),
    }[layout]
    table = pa.table(columns, headings.split())
    if layout == "METAL":
        table = table.take(rng.permutation(ROWS))
    separator = _separator(layout)
    with igzip.open(stats, "wb") as file:
        file.write(f"{separator.join(headings.split())}\n".encode())
        style = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
        csv.write_csv(table, file, style)


def _separator(layout: str) -> str:
    """Return what a program puts between cells."""
    return " " if layout == "REGENIE" else "\t"


def _measure(task: str, layout: str, stats: Path, store: Path, step: int) -> None:
    """Parse the statistics, or read and match them, and save the seconds beside them."""
    started = time.perf_counter()
    if task == "parse":
        csv.read_csv(stats, parse_options=csv.ParseOptions(delimiter=_separator(layout)))
    else:
        index = VariantIndex.of_store(StoreReader(folder_at(store)))
        is_absent = match_p(index, ClumpOptions(stats=str(stats))).is_absent
        assert np.count_nonzero(~is_absent) == ROWS // step
    stats.with_suffix(".json").write_text(json.dumps(time.perf_counter() - started))


if __name__ == "__main__":
    task, layout, stats, store, step = sys.argv[1:]
    arguments = layout, Path(stats), Path(store), int(step)
    if task == "write":
        _write(*arguments)
    else:
        _measure(task, *arguments)
