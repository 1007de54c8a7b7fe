"""Writes format-1-from-files.tar.xz: scans of files that later releases read in another way.

It must be run by the dscan of commit 721f0da, in an empty folder.
"""

import socket
import tarfile
from pathlib import Path

import numpy as np

import dscan
from tests.studies import make_study

FILES = ("star.vcf", "dashes.ped")


def write_files():
    study = make_study(7, 40, 120)
    study.write_phenotypes("status.tsv")
    lines = study.write_vcf("star.vcf").read_text().splitlines()
    for number, alts in ((8, "*"), (15, "C,*"), (22, "N")):
        fields = lines[number].split("\t")
        fields[4] = alts
        fields[9:] = ["0|1", "1|1", "0|0", f"0|{1 + alts.count(',')}"] * 30
        lines[number] = "\t".join(fields)
    Path("star.vcf").write_text("\n".join(lines) + "\n")

    calls = np.array(["0 0", "A A", "A C", "C C"])[study.genotypes.T + 1]
    calls[:, 5] = np.char.replace(calls[:, 5], "C", "A")
    calls[::3, 5] = "- -"
    people = (f"f {name} 0 0 0 0" for name in study.samples)
    rows = (" ".join([person, *row]) + "\n" for person, row in zip(people, calls, strict=True))
    Path("dashes.ped").write_text("".join(rows))
    Path("dashes.map").write_text("".join(f"1 v{v} 0 {v + 1}\n" for v in range(40)))


def main():
    socket.gethostname = lambda: "node"
    write_files()
    for file in FILES:
        name = Path(file).stem
        dscan.epistasis(file, name, pheno="status.tsv", top=40, ld_width=0, threads=1)
        dscan.refine(name, f"{name}-refined")
    paths = sorted(Path().iterdir())
    with tarfile.open("format-1-from-files.tar.xz", "w:xz") as archive:
        for path in paths:
            archive.add(path)


if __name__ == "__main__":
    main()
