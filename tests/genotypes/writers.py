"""A study in each format that tests.studies does not write. Nothing here comes from dscan."""

import subprocess

import numpy as np
import zarr


def lines(path, rows, separator=" "):
    """Write rows of cells as lines of text, and return the path."""
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return path


def fam_rows(study):
    """Return the rows of a study's .fam."""
    pairs = zip(study.samples, study.status, strict=True)
    return [[f"f{name}", name, 0, 0, 0, status + 1] for name, status in pairs]


def map_rows(study):
    """Return the rows of a study's .map."""
    pairs = enumerate(zip(study.contig, study.position, strict=True))
    return [[contig, f"v{v}", 0, position] for v, (contig, position) in pairs]


def counts(study, missing="NA"):
    """Return a study's counts of ALT as [sample, variant] text."""
    return np.array(["0", "1", "2", missing])[study.genotypes.T].tolist()


def ped(study, path):
    """Write a .ped and its .map."""
    letters = np.array(["A", "C", "0"])[study.alleles]
    lines(path.with_suffix(".map"), map_rows(study))
    rows = [[*person, *letters[:, s].ravel()] for s, person in enumerate(fam_rows(study))]
    return lines(path.with_suffix(".ped"), rows)


def tped(study, path):
    """Write a .tped and its .tfam."""
    letters = np.array(["A", "C", "0"])[study.alleles]
    lines(path.with_suffix(".tfam"), fam_rows(study))
    rows = [[*locus, *letters[v].ravel()] for v, locus in enumerate(map_rows(study))]
    return lines(path.with_suffix(".tped"), rows)


def raw(study, path):
    """Write PLINK's .raw table."""
    header = ["FID IID PAT MAT SEX PHENOTYPE", *(f"v{v}_C(/A)" for v in range(len(study.alleles)))]
    return lines(
        path, [header, *(a + b for a, b in zip(fam_rows(study), counts(study), strict=True))]
    )


def gametes(study, path):
    """Write a GAMETES table, with the status in its last column."""
    header = [*(f"v{v}" for v in range(len(study.alleles))), "Class"]
    rows = [[*calls, status] for calls, status in zip(counts(study), study.status, strict=True)]
    return lines(path, [header, *rows], "\t")


def boost(study, path):
    """Write BOOST's table, with the status in its first column."""
    rows = zip(study.status, counts(study, "-1"), strict=True)
    return lines(path, [[status, *calls] for status, calls in rows])


def chi8(study, path):
    """Write a Chi8 matrix of counts between spaces."""
    return lines(path, counts(study))


def chi8_joined(study, path):
    """Write a Chi8 matrix of counts without separators."""
    return lines(path, counts(study, "9"), "")


def chi8_letters(study, path):
    """Write a Chi8 matrix of pairs of bases, below a header of alleles."""
    pairs = np.array(["AA", "CA", "CC", "NN"])[study.genotypes.T]
    return lines(path, [["A/C"] * len(study.alleles), *pairs])


def fasta(study, path):
    """Write each sample's first haplotype as a FASTA alignment."""
    rows = ["".join(row) for row in np.array(["A", "C", "N"])[study.alleles[..., 0].T]]
    named = zip(study.samples, rows, strict=True)
    return lines(path, [[f">{name} a comment", row[:7], row[7:]] for name, row in named], "\n")


def hapmap(study, path, calls=("AA", "AC", "CC", "NN")):
    """Write a HapMap table, with these `calls` for 0, 1 and 2 copies and for a missing call."""
    header = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode"
    rows = [
        [name, "A/C", contig, position, "+", *["NA"] * 6, *np.array(calls)[study.genotypes[v]]]
        for v, (contig, name, _, position) in enumerate(map_rows(study))
    ]
    return lines(path, [[*header.split(), *study.samples], *rows], "\t")


def hapmap_iupac(study, path):
    return hapmap(study, path, ("A", "M", "C", "N"))


def traw(study, path):
    """Write PLINK's .traw table."""
    header = [
        *["CHR", "SNP", "(C)M", "POS", "COUNTED", "ALT"],
        *(f"f{s}_{s}" for s in study.samples),
    ]
    rows = zip(map_rows(study), zip(*counts(study), strict=True), strict=True)
    return lines(path, [header, *([*locus, "C", "A", *calls] for locus, calls in rows)], "\t")


def _sample_file(study, path):
    """Write the .sample of a .gen or BGEN."""
    rows = ([f"f{s}", s, 0, status] for s, status in zip(study.samples, study.status, strict=True))
    lines(path.with_suffix(".sample"), [["ID_1 ID_2 missing ill"], ["0 0 0 B"], *rows])


def gen(study, path):
    """Write an Oxford .gen and its .sample."""
    _sample_file(study, path)
    probabilities = np.array(["0 0.04 0.96", "0.02 0.97 0.01", "1 0 0", "0 0 0"])[study.genotypes]
    rows = [
        [c, name, at, "C", "A", *probabilities[v]]
        for v, (c, name, _, at) in enumerate(map_rows(study))
    ]
    return lines(path.with_suffix(".gen"), rows)


def bgen(study, path):
    """Write a BGEN and its .sample."""
    from bgen import BgenWriter

    _sample_file(study, path)
    probabilities = np.array([[0, 0.04, 0.96], [0.02, 0.97, 0.01], [1, 0, 0], [np.nan] * 3])
    path = path.with_suffix(".bgen")
    with BgenWriter(path, len(study.samples)) as file:
        for v, (contig, name, _, at) in enumerate(map_rows(study)):
            file.add_variant("", name, contig, at, ["C", "A"], probabilities[study.genotypes[v]])
    return path


def vcftools_012(study, path):
    """Write the matrix of `vcftools --012`, with its .indv and .pos."""
    lines(path.with_suffix(".012.indv"), [[name] for name in study.samples])
    lines(path.with_suffix(".012.pos"), zip(study.contig, study.position, strict=True), "\t")
    rows = [[number, *calls] for number, calls in enumerate(counts(study, "-1"))]
    return lines(path.with_suffix(".012"), rows, "\t")


def table(study, path, codes=("0", "1", "2", "NA"), corner="taxa"):
    """Write a CSV with a named sample in each row."""
    rows = zip(study.samples, np.array(codes)[study.genotypes.T], strict=True)
    header = [corner, *(f"v{v}" for v in range(len(study.alleles)))]
    return lines(path, [header, *([name, *calls] for name, calls in rows)], ",")


def table_of_letters(study, path):
    return table(study, path, ("A/A", "A/C", "C/C", "--"))


def tassel(study, path):
    """Write TASSEL's numeric table."""
    text = table(study, path, ("1", "0.5", "0", "NA"), "<Marker>").read_text()
    path.write_text("<Numeric>\n" + text.replace(",", "\t"))
    return path


def table_by_variant(study, path):
    """Write a table with a labelled variant in each row."""
    rows = zip(map_rows(study), zip(*counts(study), strict=True), strict=True)
    header = ["chrom", "marker", "cM", "pos", "ref", "alt", *study.samples]
    return lines(path, [header, *([*locus, "A", "C", *calls] for locus, calls in rows)], ";")


def phylip(study, path, name="{} ", width=1000, interleaved=False):
    """Write each sample's first haplotype as a PHYLIP alignment, `width` letters to a line."""
    rows = ["".join(row) for row in np.array(["A", "C", "N"])[study.alleles[..., 0].T]]
    pieces = [[row[at : at + width] for at in range(0, len(row), width)] for row in rows]
    for sample, sequence in zip(study.samples, pieces, strict=True):
        sequence[0] = name.format(sample) + sequence[0]
    blocks = [[*block, ""] for block in zip(*pieces, strict=True)] if interleaved else pieces
    return lines(path, [[f" {len(rows)} {len(rows[0])}"], *blocks], "\n")


def vcz(study, path, zarr_format=3):
    """Write a VCF Zarr folder."""
    group = zarr.create_group(path, zarr_format=zarr_format)
    contigs = list(dict.fromkeys(study.contig))
    calls = study.alleles.copy()
    calls[study.ploidy == 1, 1] = -2
    text = np.dtypes.StringDType()
    for name, values in {
        "sample_id": np.array(study.samples, text),
        "contig_id": np.array(contigs, text),
        "variant_contig": np.array([contigs.index(name) for name in study.contig]),
        "variant_position": np.array(study.position),
        "variant_id": np.array([f"v{v}" for v in range(len(calls))], text),
        "variant_allele": np.array([["A", "C", ""]] * len(calls), text),
        "call_genotype": calls,
        "call_genotype_phased": np.full(calls.shape[:2], study.phased),
    }.items():
        group.create_array(name, data=values, chunks=(25, *values.shape[1:]))
    return path


def bcf(study, path, program):
    """Write a BCF, with bcftools."""
    vcf = study.write_vcf(path.with_suffix(".vcf"))
    contigs = "".join(f"##contig=<ID={name}>\n" for name in dict.fromkeys(study.contig))
    vcf.write_text(vcf.read_text().replace("#CHROM", f"{contigs}#CHROM"))
    subprocess.run([program("bcftools"), "view", "-Ob", "-o", path, vcf], check=True)
    return path


def pgen(study, path, program):
    """Write a PLINK 2 fileset, with plink2."""
    vcf = study.write_vcf(path.with_suffix(".vcf"))
    command = [program("plink2"), "--vcf", vcf, "--make-pgen", "vzs", "--memory", "640"]
    subprocess.run([*command, "--out", path], check=True, capture_output=True)
    return path
