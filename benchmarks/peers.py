"""The programs that dscan's LD scans race, beside PLINK 1.9. Each is timed if its path is given."""

import shutil
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.data import Study
from benchmarks.timing import Run, Word, row, timed
from dscan.arrays import Ints
from dscan.fs import folder_at
from dscan.genotypes.calls import PLANES, VariantBatch
from dscan.genotypes.store.reader import StoreReader
from dscan.simulation.files import write_vcf

paths: dict[str, Path] = {}
"""Of `plink2`, of the folder of `quickld`'s programs, and of the Python of an earlier `release`."""


def race(name: str, ours: Run, study: Study, min_r2: float, kb: int | None, threads: int) -> None:
    """They count the same haplotypes. Conversion to their own formats is not timed."""
    if plink := paths.get("plink2"):
        pairs: list[Word] = ["inter-chr"] if kb is None else ["--ld-window-kb", kb]
        job: list[Word] = ["--r2-phased", *pairs, "--ld-window-r2", min_r2, "--threads", threads]
        out = study.folder / "plink"
        job += ["--pfile", _pgen(study, plink), "--out", out]
        seconds = timed(plink, *job, repeats=repeats_of(study)).seconds
        for report in study.folder.glob("plink.*"):
            report.unlink()
        compare(name, "PLINK 2", ours, study, seconds, "over 1")
    if (folder := paths.get("quickld")) and kb is None:
        (out := study.folder / "quickld").mkdir(exist_ok=True)
        job = ["-mdf", "-blis", "-ploidy", "phased_diploid", "-r2limit", min_r2, "-threads", 1]
        files: list[Word] = ["-input", _mdf(study, folder), "-output", out / "report"]
        # It leaves logs where it is run.
        seconds = timed(folder / "qLD-compute", *files, *job, cwd=out).seconds
        shutil.rmtree(out)
        # It cannot split one region, so it is given the best case.
        peer = f"quickLD, whose time on one thread is divided by {threads}"
        compare(name, peer, ours, study, seconds / threads, "over 1")


def repeats_of(study: Study) -> int:
    """A peer that does the whole job is quick enough to be run as often as dscan."""
    return 3 if study.peer_scale == 1 else 1


def compare(name: str, peer: str, ours: Run, study: Study, seconds: float, target: str) -> None:
    scaled, how = seconds * study.peer_scale, f"{seconds:.1f} s"
    if study.peer_scale != 1:
        how += f" on {study.peer_variants:,} variants, scaled by pairs to {scaled:.1f} s"
    figure = f"{scaled / ours.seconds:.1f} (dscan {ours.seconds:.1f} s; the peer {how})"
    row(name, f"times as fast as {peer}", figure, target)


def _run(study: Study, *command: Word, check: bool = True) -> None:
    subprocess.run([*map(str, command)], check=check, capture_output=True, cwd=study.folder)


def _vcf(study: Study) -> Path:
    """The peer's variants, with their phase."""
    if not (path := study.folder / "peer.vcf.gz").exists():
        store = StoreReader(folder_at(study.store))

        def batch(rows: Ints) -> VariantBatch:
            calls = store.calls(PLANES, rows)
            planes = {name: calls.get(name, 0 * calls["het"]) for name in PLANES}
            ref, alt = store.rows("variant_allele", rows).T.tolist()
            return VariantBatch(
                contig=[store.contigs[code] for code in store.contig[rows].tolist()],
                position=store.position[rows],
                id=store.rows("variant_id", rows).tolist(),
                ref=ref,
                alt=alt,
                planes=planes,
            )

        batches = map(batch, np.array_split(np.arange(study.peer_variants), 50))
        write_vcf(
            draft := path.with_name("draft.vcf.gz"), store.samples.names, store.contigs, batches
        )
        draft.rename(path)
    return path


def _pgen(study: Study, plink: Path) -> Path:
    if not (stem := study.folder / "peer").with_suffix(".pgen").exists():
        _run(study, plink, "--vcf", _vcf(study), "--make-pgen", "--out", stem)
    return stem


def _mdf(study: Study, programs: Path) -> Path:
    if not (mdf := study.folder / "mdf").exists():
        parts, contig = study.folder / "parts", StoreReader(folder_at(study.store)).contigs[0]
        shutil.rmtree(parts, ignore_errors=True)
        files: list[Word] = ["-input", _vcf(study), "-output", parts]
        # It exits with 1 when it has succeeded. If it has not, the next step fails.
        _run(study, programs / "qLD-parse-VCF", *files, "-chrom", contig, "-size", 100, check=False)
        files = ["-input", parts, "-output", mdf]
        _run(study, programs / "qLD-parse-2MDF", *files, "-ploidy", "phased_diploid")
        shutil.rmtree(parts)
    return mdf
