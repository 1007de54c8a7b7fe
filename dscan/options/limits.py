"""The limits of every input. docs/inputs.md states them.

They lie well above real use. Their purpose is that a damaged or mistaken file is refused quickly,
before it can fill memory. A table or list within them is held whole, at a cost that grows with its
rows and cells.
"""

from dataclasses import dataclass, replace

MIB = 1 << 20
GIB = 1 << 30

MAX_SAMPLES = 10_000_000
MAX_CONTIGS = 20_000_000
MAX_VARIANTS = 4_000_000_000
MAX_ALLELES = 32_767
MAX_POSITION = 2**40 - 1
MAX_DIGITS = 18
"""The most digits in a whole number, so that it fits 64 bits. A range may pass MAX_POSITION."""
MAX_COVARIATES = 5_000
MAX_CENTIMORGANS = 10_000
"""The widest span of a study's genetic positions."""
MAX_ANNOTATION = 1e100
MAX_QUANTITY = 1e100
"""The largest absolute value of a trait or a covariate, so that sums of squares stay finite."""
MAX_RELATIONSHIP = 1e9
"""The largest absolute entry of a relationship matrix, so that its square fits single precision."""
MAX_NEGLOG10_P = 1e9
"""A smaller p counts as 0."""
MAX_POPULATIONS = 10_000

MAX_RECORD_BYTES = GIB
"""The largest size of one variant's genotypes, once they are decompressed."""
MAX_CHUNK_BYTES = 4 * GIB
"""The largest size of one chunk of a VCF Zarr, once it is decompressed."""
MAX_INDEX_BYTES = 64 * MIB
MAX_INDEX_CONTIGS = 2_000_000
MAX_FILLER_BYTES = GIB
"""The longest run of blank lines and comments in a file."""

MAX_NESTING = 100
MAX_JSON_BYTES = 256 * MIB
MAX_JOB_FILE_BYTES = 16 * MIB
MAX_SCANS = 10_000
MAX_THREADS = 100_000


@dataclass(frozen=True, kw_only=True)
class TextLimits:
    """The most that one kind of text file may hold, once it is decompressed."""

    kind: str
    """The kind of file, as an error names it."""
    line_bytes: int
    lines: int
    columns: int | None
    """None where the length of a line is limit enough."""
    filler_lines: int
    """The longest run of blank lines and comments."""
    total_bytes: int | None = None
    """None for files that are never held whole."""
    cells: int | None = None
    """None for files that are never held whole."""

    def for_study(self, names: int) -> "TextLimits":
        """Widen the limits for a study with `names` samples or variants."""
        return replace(
            self, lines=max(self.lines, 2 * names), line_bytes=max(self.line_bytes, 32 * names)
        )


# A header has a comment for each contig.
VCF = TextLimits(
    kind="a VCF", line_bytes=GIB, lines=MAX_VARIANTS, columns=None, filler_lines=MAX_CONTIGS
)
GENOTYPE_TEXT = replace(VCF, kind="genotypes as text", columns=100_000_000, filler_lines=100_000)
# A sample takes two lines in FASTA.
SHORT_SAMPLE_ROWS = replace(
    GENOTYPE_TEXT, kind="a file with a row for each sample", lines=3 * MAX_SAMPLES
)

# Spreadsheets may write up to 2^20 empty rows.
SAMPLE_TABLE = TextLimits(
    kind="a table of samples",
    line_bytes=16 * MIB,
    lines=3_000_000,
    columns=80_000,
    filler_lines=2_000_000,
    total_bytes=4 * GIB,
    cells=500_000_000,
)
# A .fam or its like defines a study's samples, so it must have room for the most of them.
FILESET_SAMPLES = replace(SAMPLE_TABLE, kind="a fileset's samples", lines=MAX_SAMPLES + 100_000)
# All names of a list may be on one line.
SAMPLE_LIST = replace(SAMPLE_TABLE, kind="a list of samples", columns=None)
VARIANT_LIST = replace(SAMPLE_LIST, kind="a list of variants", lines=10_000_000)
PAIR_LIST = replace(SAMPLE_TABLE, kind="a list of pairs", lines=10_000_000)
VARIANT_TABLE = replace(
    SAMPLE_TABLE, kind="a table of variants", lines=500_000_000, total_bytes=None, cells=None
)
GENES = replace(VARIANT_TABLE, kind="a file of genes", lines=100_000_000, filler_lines=MAX_CONTIGS)
# A .pvar may keep the header, the alleles and the INFO of its VCF.
FILESET_VARIANTS = replace(VCF, kind="a fileset's variants", lines=1_000_000_000, columns=1_000_000)
# GCTA's list has a line for each pair of samples.
RELATIONSHIP_TEXT = replace(
    VARIANT_TABLE,
    kind="a relationship matrix",
    line_bytes=64 * MIB,
    lines=SAMPLE_TABLE.lines**2,
    columns=None,
)
