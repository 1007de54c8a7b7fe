"""Small studies as plain arrays, and the files that hold them. Nothing here comes from dscan."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

VCF_HEADER = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT"


@dataclass
class Study:
    alleles: np.ndarray
    """[variant, sample, copy]; -1 in both copies if missing, and in the second if haploid."""
    contig: list
    position: list
    status: np.ndarray
    """1 for a case, 0 for a control, -1 if unknown."""
    phased: bool = True

    @property
    def samples(self):
        return [f"s{i}" for i in range(self.alleles.shape[1])]

    @property
    def ploidy(self):
        return (self.alleles >= 0).sum(axis=2)

    @property
    def genotypes(self):
        first, second = self.alleles[..., 0], self.alleles[..., 1]
        return np.where(first < 0, -1, first + np.where(second < 0, first, second))

    def write_vcf(self, path):
        bar = "|" if self.phased else "/"
        spelling = np.array(
            ["./.", "?", "?", "0", f"0{bar}0", f"0{bar}1", "1", f"1{bar}0", f"1{bar}1"]
        )
        lines = [
            "##fileformat=VCFv4.2",
            '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
            "\t".join([VCF_HEADER, *self.samples]),
        ]
        for v, alleles in enumerate(self.alleles):
            calls = spelling[3 * (alleles[:, 0] + 1) + alleles[:, 1] + 1].tolist()
            fixed = f"{self.contig[v]}\t{self.position[v]}\tv{v}\tA\tC\t.\t.\t.\tGT"
            lines.append("\t".join([fixed, *calls]))
        Path(path).write_text("\n".join(lines) + "\n")
        return Path(path)

    def write_bed(self, path):
        path = Path(path)
        codes = np.array([1, 3, 2, 0], np.uint8)[self.genotypes + 1]
        codes = np.pad(codes, [(0, 0), (0, -codes.shape[1] % 4)]).reshape(len(codes), -1, 4)
        packed = (codes << np.uint8([0, 2, 4, 6])).sum(axis=2, dtype=np.uint8)
        path.write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
        loci = enumerate(zip(self.contig, self.position, strict=True))
        path.with_suffix(".bim").write_text(
            "".join(f"{c}\tv{v}\t0\t{p}\tC\tA\n" for v, (c, p) in loci)
        )
        people = zip(self.samples, self.status, strict=True)
        path.with_suffix(".fam").write_text(
            "".join(f"f{name} {name} 0 0 0 {-9 if s < 0 else s + 1}\n" for name, s in people)
        )
        return path

    def write_phenotypes(self, path):
        people = zip(self.samples, self.status, strict=True)
        rows = "".join(f"{name}\t{'NA' if s < 0 else s}\n" for name, s in people)
        Path(path).write_text("IID\tstatus\n" + rows)
        return Path(path)


def make_study(
    seed, variants=60, samples=90, *, missing=0.02, contigs=("1",), haploid=0.0, phased=True
):
    """Common, rare, ALT-major and fixed variants, in LD with their neighbours."""
    rng = np.random.default_rng(seed)
    frequency = rng.choice([0, 0.02, 0.1, 0.3, 0.3, 0.5, 0.5, 0.9], variants)
    alleles = (rng.random((variants, samples, 2)) < frequency[:, None, None]).astype(np.int8)
    for v in range(1, variants):
        copied = rng.random((samples, 2)) < rng.choice([0, 0, 0.7, 1])
        alleles[v][copied] = alleles[v - 1][copied]
    alleles[rng.random((variants, samples)) < haploid, 1] = -1
    alleles[rng.random((variants, samples)) < missing] = -1
    contig = [contigs[v * len(contigs) // variants] for v in range(variants)]
    position = np.cumsum(rng.choice([0, 1, 100, 1000], variants)) + 1
    status = rng.permutation(np.arange(samples) % 2)
    return Study(alleles, contig, position.tolist(), status, phased)
