"""The genes of a region, from GFF3, GTF or BED."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from dscan.fs.streams import check_limits, numbered_lines
from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.options.limits import GENES, MAX_POSITION
from dscan.tables.cells import as_position

_ATTRIBUTE = re.compile(r"""\b(\w++)(?:=([^;]*)|\s+"([^"]*)")""")
_NAME_ATTRIBUTES = ("gene_name", "Name", "gene", "gene_id", "ID")
_CONTIG_ALIASES = {"23": "x", "24": "y", "26": "mt", "m": "mt"}
_MOST_GENERATIONS = 4
_GENE_TYPE = re.compile(r"(\w+_)?(pseudo)?gene")
_TRANSCRIPT_TYPE = re.compile(r"\w*(RNA|transcript)")


@dataclass
class Gene:
    """A gene or a transcript from an annotation file. Positions are 1-based and inclusive."""

    name: str
    start: int
    end: int
    strand: str
    exons: list[tuple[int, int]] = field(default_factory=list)


def read_genes(path: Path, contig: str, first: int, last: int) -> list[Gene]:
    """Return the genes that overlap a region, by their starts, with their transcripts merged."""
    check_limits(path, GENES)
    features = _Features()
    for number, cells in _lines_of_contig(path, contig):
        where = f"{path}, line {number}"
        is_gff = len(cells) >= 9 and as_position(cells[2]) is None
        start, end = (
            as_position(cells[i]) if i < len(cells) else None
            for i in ((3, 4) if is_gff else (1, 2))
        )
        if start is None or end is None or max(start, end) > MAX_POSITION:
            raise InputError(
                f"{where}: expected a start and an end from 0 to 2^40, as GFF3, GTF and BED have "
                "them. Correct the line."
            )
        if is_gff:
            features.add_gff_line(number, cells, start, end)
        elif end >= first and start < last:
            features.genes.append(_parse_bed_line(where, cells, start, end))
    genes = _merge_overlapping([*features.genes, *features.named_transcripts()])
    return [gene for gene in genes if gene.end >= first and gene.start <= last]


class _Features:
    """The genes and transcripts of an annotation file, as its lines are read."""

    def __init__(self) -> None:
        self.genes: list[Gene] = []
        self._transcripts: dict[str, Gene] = {}
        self._parent_and_name: dict[str, tuple[str, str]] = {}

    def add_gff_line(self, number: int, cells: list[str], start: int, end: int) -> None:
        """Add a line of GFF3 or GTF: an exon to its transcript, or a top-level gene to `genes`."""
        attributes = {
            key: unquote(gff_value or gtf_value)
            for key, gff_value, gtf_value in _ATTRIBUTE.findall(cells[8])
        }
        parent = attributes.get("Parent", "").split(",")[0]
        kind = cells[2]
        name = next((attributes[key] for key in _NAME_ATTRIBUTES if key in attributes), "")
        feature = Gene(name, start, end, cells[6])
        if kind in ("exon", "CDS"):
            key = parent or attributes.get("transcript_id") or attributes.get("gene_id")
            transcript = self._transcripts.setdefault(key or str(number), feature)
            _extend_gene(transcript, start, end, [(start, end)])
            return
        if "ID" in attributes:
            self._parent_and_name[attributes["ID"]] = parent, name
        if not parent and (_GENE_TYPE.fullmatch(kind) or _TRANSCRIPT_TYPE.fullmatch(kind)):
            self.genes.append(feature)

    def named_transcripts(self) -> list[Gene]:
        """Return the transcripts, each under the name of its topmost parent, which is its gene."""
        for key, transcript in self._transcripts.items():
            for _ in range(_MOST_GENERATIONS):
                key, transcript.name = self._parent_and_name.get(key, (key, transcript.name))
        return [*self._transcripts.values()]


def _lines_of_contig(path: Path, contig: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the cells of each line that is about one contig."""
    wanted = _plain_contig(contig)
    is_wanted: dict[str, bool] = {}
    for number, line in numbered_lines(path):
        if line.startswith(("##FASTA", ">")):
            break
        if line.startswith(("#", "track", "browser")):
            continue
        name = line.split(None, 1)[0].strip('"')
        if name not in is_wanted:
            # RefSeq has accessions, and the first line of each says which chromosome it is.
            alias = "genome=chromosome" in line and re.search(r"[\t;]chromosome=([^;\s]+)", line)
            is_wanted[name] = _plain_contig(alias[1] if alias else name) == wanted
        if is_wanted[name]:
            has_attributes = '"' in line or "=" in line
            cells = (
                line.split("\t") if "\t" in line else line.split(None, 8 if has_attributes else -1)
            )
            yield number, [cell.strip().strip('"') for cell in cells[:8]] + cells[8:]
    if is_wanted and not any(is_wanted.values()):
        raise InputError(
            f"{path} has no contig {contig}: its lines begin with {listing([*is_wanted], 5)}. "
            "Give a GFF3, GTF or BED with the genotypes' contigs. UCSC's own tables, such as "
            "refGene.txt, are none of those."
        )


def _plain_contig(contig: str) -> str:
    """Reduce a contig's name so that chrX, X and PLINK's 23 are equal."""
    bare = contig.casefold().removeprefix("chr")
    return _CONTIG_ALIASES.get(bare, bare)


def _extend_gene(gene: Gene, start: int, end: int, exons: list[tuple[int, int]]) -> None:
    """Widen a gene to cover `start` to `end`, and add `exons` to it."""
    gene.start = min(gene.start, start)
    gene.end = max(gene.end, end)
    gene.exons += exons


def _merge_overlapping(pieces: list[Gene]) -> list[Gene]:
    """Merge pieces of one name and strand where they overlap. Distant copies stay apart."""
    genes = []
    latest: dict[tuple[str, str], Gene] = {}
    for piece in sorted(pieces, key=lambda piece: piece.start):
        key = piece.name, piece.strand
        gene = latest.get(key)
        if gene and piece.name and piece.start <= gene.end:
            _extend_gene(gene, piece.start, piece.end, piece.exons)
        else:
            latest[key] = piece
            genes.append(piece)
    return genes


def _parse_bed_line(where: str, cells: list[str], start: int, end: int) -> Gene:
    """Make a gene from a line of BED, with the blocks of BED12 as its exons."""
    name, _, strand, *rest = [*cells[3:], "", "", ""]
    blocks = rest[4:6] if len(cells) >= 12 else ("", "")
    sizes, offsets = (
        [_parse_block_number(where, n) for n in re.findall(r"\d+", c)] for c in blocks
    )
    exons = [
        (start + offset + 1, start + offset + size)
        for size, offset in zip(sizes, offsets, strict=False)
    ]
    return Gene(name.strip("."), start + 1, end, strand, exons)


def _parse_block_number(where: str, digits: str) -> int:
    """Read the size or start of a BED12 block, and refuse one above 2^40."""
    bases = as_position(digits)
    if bases is None or bases > MAX_POSITION:
        raise InputError(f"{where}: a block's size or start is above 2^40. Correct the line.")
    return bases
