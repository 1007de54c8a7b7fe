"""prune, clump, ld-blocks and ld-score on a chromosome's worth of variants, beside their peers."""

import shutil
import sys
from pathlib import Path

import numpy as np

from benchmarks import data, peers
from benchmarks.commands import THREADS
from benchmarks.timing import Run, Word, dscan, row, timed
from dscan.fs import folder_at
from dscan.genotypes.store.reader import StoreReader

# It multiplies blocks of 2,048 variants, as many as the window's pairs fill, and nothing else.
_PRODUCT = """
import sys, time, numpy
a, b = numpy.random.default_rng(0).random((2, 2048, 2504), "f")
a @ b.T
start = time.perf_counter()
for _ in range(20): a @ b.T
open(sys.argv[1], "w").write(str((time.perf_counter() - start) / 20 / 2048**2))
"""


def _flags_by_tool(study: data.Study, score_kilobases: int = 1000) -> dict[str, list[Word]]:
    """Return the flags with which each tool is run, and write the statistics that clump needs."""
    stats = study.folder / "stats.txt"
    if not stats.exists():
        ids = StoreReader(folder_at(study.store)).column("variant_id").tolist()
        values = (np.random.default_rng(0).random(len(ids)) ** 2.4).tolist()
        stats.write_text(
            "SNP P\n" + "".join(f"{name} {p:.6g}\n" for name, p in zip(ids, values, strict=True))
        )
    return {
        "prune": [],
        "clump": ["--stats", stats],
        "ld-blocks": [],
        "ld-score": ["--window-kb", score_kilobases],
    }


def _time_tool(study: data.Study, name: str, flags: list[Word], repeats: int = 1) -> Run:
    """Time one of dscan's tools as a whole command."""
    out = study.folder / f"ours-{name}"
    return dscan(name, study.store, "-o", out, *flags, "--threads", THREADS, repeats=repeats)


def speed(folder: Path, vcf: Path) -> None:
    """Time prune, clump and ld-blocks against PLINK, and ld-score against a matrix product."""
    study = data.chr20(folder, vcf, copies=10, all_for_peer=True)
    flags = _flags_by_tool(study)
    peer_jobs: dict[str, tuple[str, list[Word], str]] = {
        "prune": ("plink2", ["--indep-pairwise", "500kb", 0.2], "1.5"),
        "clump": ("plink1.9", ["--clump", flags["clump"][1]], "4"),
        "ld-blocks": ("plink1.9", ["--blocks", "no-pheno-req"], "2"),
    }
    for name, (peer, job, target) in peer_jobs.items():
        ours = _time_tool(study, name, flags[name], repeats=3)
        row("ld-tools", name, f"{ours.seconds:.1f} s, {ours.megabytes:.0f} MB")
        job += ["--bfile", study.bfile, "--threads", THREADS, "--out", study.folder / "plink"]
        for program in filter(None, (shutil.which(peer), peers.paths.get(peer))):
            seconds = timed(str(program), *job).seconds
            figure = f"{seconds / ours.seconds:.1f} (PLINK {seconds:.1f} s)"
            row("ld-tools", f"{name}: times as fast as {program}", figure, target)
    clumps = len((study.folder / "ours-clump").read_text().splitlines()) - 1
    row("ld-tools", "clumps", f"{clumps:,}")
    _compare_scores_with_product(folder, study, flags["ld-score"])


def _compare_scores_with_product(folder: Path, study: data.Study, flags: list[Word]) -> None:
    """Time ld-score within 1 Mb against the time that BLAS takes for as many pairs."""
    ours = _time_tool(study, "ld-score", flags)
    position = StoreReader(folder_at(study.store)).position
    later = position.searchsorted(position + 10**6, "right") - np.arange(len(position)) - 1
    pairs = int(later.sum())
    timed(
        "env", f"OPENBLAS_NUM_THREADS={THREADS}", sys.executable, "-c", _PRODUCT, folder / "product"
    )
    product = pairs * float((folder / "product").read_text())
    details = f"dscan {ours.seconds:.1f} s, {ours.megabytes:.0f} MB"
    details += f"; BLAS {product:.0f} s for {pairs:.3g} pairs"
    figure = f"{product / ours.seconds:.1f} ({details})"
    row("ld-tools", "ld-score: times as fast as a float32 product", figure, "5")


def memory(folder: Path, vcf: Path) -> None:
    """Measure each tool's peak memory on 250,000 variants, and on ten times as many."""
    studies = [data.chr20(folder, vcf, copies, all_for_peer=copies == 10) for copies in (10, 100)]
    for name in _flags_by_tool(studies[0]):
        few, many = (
            _time_tool(study, name, _flags_by_tool(study, score_kilobases=100)[name]).megabytes
            for study in studies
        )
        measure = f"{name}: peak memory at 250,000 and 2.5 million variants"
        row("ld-tools", measure, f"{few:.0f} MB and {many:.0f} MB", "1,000 MB")
