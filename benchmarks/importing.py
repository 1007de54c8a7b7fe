"""Import: beside PLINK 2, at ten times the variants, and at a biobank's width."""

import gzip
import shutil
from pathlib import Path

import numpy as np

from benchmarks.commands import THREADS
from benchmarks.timing import Run, Word, dscan, row, timed
from dscan.simulation.files import BGZF_END, bgzf_blocks

_TURNS = 5


def run(folder: Path, vcf: Path) -> None:
    header, records = _split(vcf)
    first = records[: records.index(b"\n") + 1]
    tiny = _write_bgzf(folder / "import-tiny.vcf.gz", header, first, 1)
    job: list[Word] = ["--vcf", vcf, "--make-pgen", "--threads", THREADS, "--out", folder / "plink"]
    starts, wholes, peers = [], [], []
    # In turns, so that a drift in the machine's speed falls on all.
    for _ in range(_TURNS):
        starts.append(_import(folder, tiny))
        wholes.append(_import(folder, vcf))
        if shutil.which("plink2"):
            peers.append(timed("plink2", *job))
    start = _median(starts)
    ours = _median(wholes) - start
    figure = f"{ours:.2f} s; plink2 is not installed"
    if peers:
        peer = _median(peers)
        figure = f"{ours / peer:.1f} ({ours:.2f} s after {start:.2f} s to start, {peer:.2f} s)"
    row("import", "time against `plink2 --make-pgen`, start-up aside", figure, "at most 2")

    once, tenfold = (
        _import(folder, _write_bgzf(folder / f"import-x{n}.vcf.gz", header, records, n), repeats=3)
        for n in (1, 10)
    )
    short, long = once.seconds - start, tenfold.seconds - start
    figure = f"{long / short:.1f} ({long:.1f} s, {short:.2f} s)"
    row("import", "time at ten times the variants, start-up aside", figure, "about 10")
    figure = f"{tenfold.megabytes:.0f} MB ({once.megabytes:.0f} MB at a tenth)"
    row("import", "peak memory at ten times the variants", figure, "flat")


def biobank(folder: Path, samples: int = 500_000, variants: int = 50_000) -> None:
    """It needs 13 GB of disk while it runs."""
    work = folder / "import-biobank"
    work.mkdir(exist_ok=True)
    try:
        bed = _write_bed(work / "study.bed", samples, variants)
        done = dscan("import", bed, "-o", work / "study.zarr", "--memory", "4GB")
        # A window, since all pairs would take two cores an hour. It fills the cache just the same.
        window: list[Word] = ["--window-variants", 100, "--threads", THREADS, "--memory", "4GB"]
        scanned = dscan("ld", work / "study.zarr", "-o", work / "ld", *window)
    finally:
        shutil.rmtree(work)
    for name, one in (("import", done), ("scan", scanned)):
        measure = f"{name} of {samples:,} samples and {variants:,} variants: peak memory"
        figure = f"{one.megabytes:,.0f} MB ({one.seconds:.0f} s)"
        row("import-biobank", measure, figure, "under 4,000 MB")


def _import(folder: Path, vcf: Path, repeats: int = 1) -> Run:
    store = folder / f"{vcf.name}.zarr"
    return dscan("import", vcf, "-o", store, "--threads", THREADS, repeats=repeats)


def _median(runs: list[Run]) -> float:
    return sorted(run.seconds for run in runs)[len(runs) // 2]


def _split(vcf: Path) -> tuple[bytes, bytes]:
    text = vcf.read_bytes()
    text = gzip.decompress(text) if text.startswith(b"\x1f\x8b") else text
    end = text.index(b"\n", text.index(b"#CHROM")) + 1
    return text[:end], text[end:]


def _write_bgzf(path: Path, header: bytes, records: bytes, copies: int) -> Path:
    """Each copy of the records is on a contig of its own."""
    if not path.exists():
        contig = b"\n" + records[: records.index(b"\t") + 1]
        draft = path.with_suffix(".tmp")
        with draft.open("wb") as file:
            for copy in range(copies + 1):
                text = (b"\n" + records).replace(contig, b"\n%d\t" % copy)[1:] if copy else header
                file.writelines(bgzf_blocks(text))
            file.write(BGZF_END)
        draft.rename(path)
    return path


def _write_bed(path: Path, samples: int, variants: int) -> Path:
    """Rotations of a few variants, with MAF uniform on 0.05 to 0.5 and 0.5% missing."""
    rng, rows = np.random.default_rng(5), []
    for frequency in np.linspace(0.05, 0.5, 101):
        codes = np.array([3, 2, 0], np.uint8)[rng.binomial(2, frequency, samples)]
        codes[rng.random(samples) < 0.005] = 1
        rows.append((codes.reshape(-1, 4) << np.arange(0, 8, 2)).sum(axis=1).astype(np.uint8))
    with path.open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for variant in range(variants):
            bed.write(np.roll(rows[variant % len(rows)], variant).data)
    path.with_suffix(".bim").write_text(
        "".join(f"1 v{v} 0 {1000 * (v + 1)} G A\n" for v in range(variants))
    )
    path.with_suffix(".fam").write_text(
        "".join(f"s{s} s{s} 0 0 1 {1 + s % 2}\n" for s in range(samples))
    )
    return path
