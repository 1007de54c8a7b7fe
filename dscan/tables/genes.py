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
from dscan.tables.reading import as_position

_ATTRIBUTE = re.compile(r"""\b(\w++)(?:=([^;]*)|\s+"([^"]*)")""")
_NAMES = ("gene_name", "Name", "gene", "gene_id", "ID")
_ALIASES = {"23": "x", "24": "y", "26": "mt", "m": "mt"}
_MOST_GENERATIONS = 4
_GENE = re.compile(r"(\w+_)?(pseudo)?gene")
_TRANSCRIPT = re.compile(r"\w*(RNA|transcript)")


@dataclass
class Gene:
    """Positions are 1-based and inclusive."""

    name: str
    start: int
    end: int
    strand: str
    exons: list[tuple[int, int]] = field(default_factory=list)


def read_genes(path: Path, contig: str, first: int, last: int) -> list[Gene]:
    """Those that overlap the region, by their starts. Transcripts of one gene are merged."""
    check_limits(path, GENES)
    pieces, transcripts, above = list[Gene](), dict[str, Gene](), dict[str, tuple[str, str]]()
    for number, cells in _rows(path, contig):
        is_gff = len(cells) >= 9 and as_position(cells[2]) is None
        start, end = (
            as_position(cells[i]) if i < len(cells) else None
            for i in ((3, 4) if is_gff else (1, 2))
        )
        if start is None or end is None or max(start, end) > MAX_POSITION:
            raise InputError(
                f"{path}, line {number}: expected a start and an end from 0 to 2^40, as GFF3, GTF "
                "and BED have them. Correct the line."
            )
        if not is_gff:
            if end >= first and start < last:
                pieces.append(_of_bed(f"{path}, line {number}", cells, start, end))
            continue
        notes = {key: unquote(one or other) for key, one, other in _ATTRIBUTE.findall(cells[8])}
        parent, kind = notes.get("Parent", "").split(",")[0], cells[2]
        gene = Gene(next((notes[key] for key in _NAMES if key in notes), ""), start, end, cells[6])
        if kind in ("exon", "CDS"):
            key = parent or notes.get("transcript_id") or notes.get("gene_id") or str(number)
            _extend(transcripts.setdefault(key, gene), start, end, [(start, end)])
            continue
        if "ID" in notes:
            above[notes["ID"]] = parent, gene.name
        if not parent and (_GENE.fullmatch(kind) or _TRANSCRIPT.fullmatch(kind)):
            pieces.append(gene)
    for key, transcript in transcripts.items():
        for _ in range(_MOST_GENERATIONS):
            key, transcript.name = above.get(key, (key, transcript.name))
    return [
        gene
        for gene in _merged([*pieces, *transcripts.values()])
        if gene.end >= first and gene.start <= last
    ]


def _rows(path: Path, contig: str) -> Iterator[tuple[int, list[str]]]:
    """The numbers and cells of the contig's lines."""
    wanted, is_own = _plain(contig), dict[str, bool]()
    for number, line in numbered_lines(path):
        if line.startswith(("##FASTA", ">")):
            break
        if line.startswith(("#", "track", "browser")):
            continue
        if (name := line.split(None, 1)[0].strip('"')) not in is_own:
            # RefSeq has accessions, and the first line of each says which chromosome it is.
            alias = "genome=chromosome" in line and re.search(r"[\t;]chromosome=([^;\s]+)", line)
            is_own[name] = _plain(alias[1] if alias else name) == wanted
        if is_own[name]:
            has_notes = '"' in line or "=" in line
            cells = line.split("\t") if "\t" in line else line.split(None, 8 if has_notes else -1)
            yield number, [cell.strip().strip('"') for cell in cells[:8]] + cells[8:]
    if is_own and not any(is_own.values()):
        raise InputError(
            f"{path} has no contig {contig}: its lines begin with {listing([*is_own], 5)}. Give a "
            "GFF3, GTF or BED with the genotypes' contigs. UCSC's own tables, such as "
            "refGene.txt, are none of those."
        )


def _plain(contig: str) -> str:
    return _ALIASES.get(bare := contig.casefold().removeprefix("chr"), bare)


def _extend(gene: Gene, start: int, end: int, exons: list[tuple[int, int]]) -> None:
    gene.start, gene.end = min(gene.start, start), max(gene.end, end)
    gene.exons += exons


def _merged(pieces: list[Gene]) -> list[Gene]:
    """Those of one name and strand are one gene where they overlap. Further copies are others."""
    genes, latest = list[Gene](), dict[tuple[str, str], Gene]()
    for piece in sorted(pieces, key=lambda piece: piece.start):
        gene = latest.get(key := (piece.name, piece.strand))
        if gene and piece.name and piece.start <= gene.end:
            _extend(gene, piece.start, piece.end, piece.exons)
        else:
            latest[key] = piece
            genes.append(piece)
    return genes


def _of_bed(place: str, cells: list[str], start: int, end: int) -> Gene:
    name, _, strand, *rest = [*cells[3:], "", "", ""]
    blocks = rest[4:6] if len(cells) >= 12 else ("", "")
    sizes, offsets = ([_block_bases(place, n) for n in re.findall(r"\d+", c)] for c in blocks)
    exons = [
        (start + offset + 1, start + offset + size)
        for size, offset in zip(sizes, offsets, strict=False)
    ]
    return Gene(name.strip("."), start + 1, end, strand, exons)


def _block_bases(place: str, digits: str) -> int:
    if (bases := as_position(digits)) is None or bases > MAX_POSITION:
        raise InputError(f"{place}: a block's size or start is above 2^40. Correct the line.")
    return bases
