"""Writes format-1-same-rules.tar.xz: unfinished scans whose rules have not changed since.

It must be run by the dscan of commit 721f0da, in an empty folder.
"""

import socket
import tarfile
from contextlib import suppress
from pathlib import Path

import dscan
from tests.released.make_format_1 import interrupt
from tests.studies import make_study

SCANS = {
    "boost": ("epistasis", {"test": "boost", "max_p": 0.02, "ld_width": 3}),
    "shuffled": ("epistasis", {"test": "boost", "top": 20, "permutations": 5, "ld_width": 0}),
    "ld": ("ld", {"min_r2": 0.05, "method": "genotype"}),
}


def main():
    socket.gethostname = lambda: "node"
    dscan.scans.pairs.block_size_for = lambda *_: 32
    study = make_study(4, 120, 100, contigs=("1", "2"))
    pheno = study.write_phenotypes(Path("status.tsv"))
    dscan.import_genotypes(study.write_vcf(Path("study.vcf")), "store")
    Path("study.vcf").unlink()
    for name, (kind, options) in SCANS.items():
        options = options | {"threads": 1} | ({"pheno": pheno} if kind == "epistasis" else {})
        getattr(dscan, kind)("store", **options, output=f"../{name}").export(f"{name}.tsv")
        with suppress(KeyboardInterrupt):
            getattr(dscan, kind)("store", name, progress=interrupt, **options)
    paths = sorted(Path().iterdir())
    with tarfile.open("format-1-same-rules.tar.xz", "w:xz") as archive:
        for path in paths:
            archive.add(path)


if __name__ == "__main__":
    import dscan.scans.pairs

    main()
