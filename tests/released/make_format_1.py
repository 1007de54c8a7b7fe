"""Writes format-1.tar.xz. It must be run by the dscan of commit 721f0da, in an empty folder."""

import socket
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np

import dscan
from tests.studies import make_study

SCANS = {
    "chi8": ("epistasis", {"max_p": 0.02}),
    "correlation": ("epistasis", {"test": "correlation", "max_p": 0.01, "ld_width": 3}),
    "odds-ratio": ("epistasis", {"test": "odds-ratio", "top": 50, "min_distance_kb": 100}),
    "shuffled": ("epistasis", {"top": 30, "permutations": 5, "ld_width": 0}),
    "ld": ("ld", {"min_r2": 0.05}),
    "window": ("ld", {"min_r2": 0, "window_kb": 60}),
}


def write_study(path):
    """With variants that are unplaced, far apart, significant alone, and ALTs of one record."""
    study = make_study(3, 300, 200, contigs=("1", "2", "0"))
    study.position = [0 if v % 100 < 4 else 50 * p for v, p in enumerate(study.position)]
    study.alleles[50] = (0.2 + study.status / 2 > np.random.default_rng(0).random((200, 2)).T).T
    lines = study.write_vcf(path).read_text().splitlines()
    fields = lines[20].split("\t")
    fields[4], fields[9:] = "C,T", ["0|1", "1|2", "2|0", "0|0"] * 50
    lines[20] = "\t".join(fields)
    path.write_text("\n".join(lines) + "\n")
    return study.write_phenotypes(Path("status.tsv"))


def interrupt(now):
    if now.stage == "scan" and now.done:
        raise KeyboardInterrupt


def main():
    socket.gethostname = lambda: "node"
    dscan.scans.pairs.block_size_for = lambda *_: 32
    pheno = write_study(Path("study.vcf"))
    dscan.import_genotypes("study.vcf", "store")
    for name, (kind, options) in SCANS.items():
        options = options | {"threads": 1} | ({"pheno": pheno} if kind == "epistasis" else {})
        getattr(dscan, kind)("store", name, **options)
        with suppress(KeyboardInterrupt):
            getattr(dscan, kind)("store", f"{name}-unfinished", progress=interrupt, **options)
    dscan.refine("chi8", "refined")
    for name in (*SCANS, "refined"):
        dscan.open_result(name).export(f"{name}.tsv")
    paths = sorted(Path().iterdir())
    with tarfile.open("format-1.tar.xz", "w:xz") as archive:
        for path in paths:
            archive.add(path)


if __name__ == "__main__":
    import dscan.scans.pairs

    main()
