"""The layouts of known programs' tables of genotypes."""

from typing import NamedTuple

from dscan.genotypes.formats.headings import ROLES


class RowLayout(NamedTuple):
    """How a kind of table is recognised, and what its columns and numbers mean."""

    format: str
    roles: str = ""
    """The roles of the first columns."""
    header: str = ""
    """A pattern for the header's start: plain names, each followed by a space."""
    needs: str = "rows of genotypes"
    """What a file of this format must have, for the error."""
    by_variant: bool | None = False
    """Whether each row is a variant. None if the table's names must show it."""
    is_open: bool = False
    """Whether further columns may hold other data than genotypes."""
    dosages: tuple[int, int] | None = None
    """If the program writes dosages, its numbers for no copy of ALT and for two."""


_CONTIG = f"({ROLES['contig']}) "
_POSITION = f"({ROLES['position']}) "
HEADED = (
    RowLayout(
        "raw",
        "family sample person person sex phenotype",
        "fid iid pat mat sex phenotype .",
        "header with FID IID PAT MAT SEX PHENOTYPE",
        dosages=(0, 2),
    ),
    RowLayout(
        "traw",
        "contig variant site position alt ref",
        "chr snp cm pos counted alt .",
        "header with CHR SNP (C)M POS COUNTED ALT",
        by_variant=True,
        dosages=(0, 2),
    ),
    RowLayout(
        "hapmap",
        "variant alleles contig position" + " site" * 7,
        rf"\w* alleles? {_CONTIG}{_POSITION}(\w* ){{5}}(panel\w* \w*|\w* qc\w*) .",
        "header with rs#, alleles, chrom, pos and seven more columns, up to QCcode",
        by_variant=True,
    ),
    # TASSEL writes the share of a call that is the major allele.
    RowLayout("table", "sample", "<marker> ", is_open=True, dosages=(1, 0)),
    # Beside contigs and positions, a class is that of a variant.
    RowLayout(
        "gametes",
        header=rf"(?!.*\b{_CONTIG}.*\b{_POSITION}|.*\bclass .*\bclass |class $).*\bclass ",
        needs="header with one column named class",
        is_open=True,
    ),
)
_OTHERS = (
    RowLayout("boost", "phenotype"),
    RowLayout("chi8"),
    RowLayout("012", "index"),
    RowLayout("gen", by_variant=True),
    RowLayout("bimbam", "variant alt ref", needs="dosages", by_variant=True, dosages=(0, 2)),
    RowLayout("rqtl", needs="phenotypes followed by markers with their chromosomes"),
    RowLayout("table", needs="genotypes with names or a header", by_variant=None, is_open=True),
)
LAYOUTS = {layout.format: layout for layout in HEADED + _OTHERS}
