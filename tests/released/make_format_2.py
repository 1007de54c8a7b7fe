"""Writes format-2.tar.xz. It must be run by the dscan of commit 2ebbaf7, in an empty folder."""

import socket
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np

import dscan
from tests.studies import make_study

TRAIT = {"pheno": "traits.tsv", "pheno_name": "height", "covar": "traits.tsv", "covar_name": "age"}
# By output: the function, its input and its options.
SCANS = {
    "chi8": ("epistasis", "store", {"max_p": 0.02, "ld_width": 0}),
    "shuffled": ("epistasis", "store", {"top": 30, "permutations": 5, "ld_width": 0}),
    "height": ("epistasis", "study.bed", {"top": 40, "ld_width": 0, "pcs": 2, **TRAIT}),
    "ld": ("ld", "study.bed", {"min_r2": 0.05}),
    "adjusted": ("ld", "store", {"min_r2": 0.05, "pcs": 1}),
}
JOB = """
[[scan]]
kind = "ld-score"
input = "study.bed"
output = "public/scores"
window_kb = 5

[[scan]]
kind = "ld-matrix"
input = "study.bed"
output = "public/r.zarr"
region = "1:1-8000"
"""


def write_study():
    study = make_study(5, 120, 150, contigs=("1", "2"))
    study.write_bed("study.bed")
    heights, ages = np.random.default_rng(0).normal([[170], [50]], 10, (2, 150))
    rows = map("{}\t{:.2f}\t{:.2f}\n".format, study.samples, heights, ages)
    Path("traits.tsv").write_text("IID\theight\tage\n" + "".join(rows))


def interrupt(now):
    if now.stage in ("scan", "ld-score") and now.done:
        raise KeyboardInterrupt


def main():
    socket.gethostname = lambda: "node"
    dscan.seams.block_size = 32
    dscan.seams.task_tiles = 1
    write_study()
    dscan.import_genotypes("study.bed", "store")
    for name, (kind, input, options) in SCANS.items():
        scan = getattr(dscan, kind)
        scan(input, name, threads=1, **options)
        with suppress(KeyboardInterrupt):
            scan(input, f"{name}-unfinished", threads=1, progress=interrupt, **options)
    for name in ("chi8", "height"):
        dscan.refine(name, f"{name}-refined")
    for name in (*SCANS, "chi8-refined", "height-refined"):
        dscan.open_result(name).export(f"{name}.tsv")
    Path("job.toml").write_text(JOB)
    dscan.submit("job.toml")
    with suppress(KeyboardInterrupt):
        dscan.ld_score("study.bed", "unfinished/scores", window_kb=5, threads=1, progress=interrupt)
    paths = sorted(Path().iterdir())
    with tarfile.open("format-2.tar.xz", "w:xz") as archive:
        for path in paths:
            archive.add(path)


if __name__ == "__main__":
    import dscan.seams

    main()
