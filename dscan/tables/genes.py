"""The genes of a region, from GFF3, GTF, BED or a table of genes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from dscan.fs.streams import numbered_lines
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import GENES, MAX_POSITION
from dscan.tables.cells import COMMENT, as_contig, as_position, plain_name
from dscan.tables.reader import SideTable, open_table
from dscan.tables.splitting import SPACE, Row, commonest_width, split_lines

_HEADING = re.compile(
    r"(?P<contig>(chr|chrom|chromosome|contig|scaffold|seq)(scaffold)?(names?|id)?)"
    r"|(?:gene|transcript)?(?:(?P<start>start|begin)|(?P<end>end|stop))(?:pos|position)?(?:bp)?"
    r"|(?P<symbol>(external)?genename|(gene|hgnc|mgi)?symbol)|(?P<name>name|gene)"
    r"|(?P<id>(ensembl)?(gene)?(stable)?id)|(?P<strand>strand)|(?P<attributes>attributes?)"
)
_CELL = re.compile(r"(?P<small>[1-9]\d?(\.0)?)|(?P<large>\d[\d.,' eE+]*)|(?P<sign>[-+])")


class _GeneLayout(NamedTuple):
    """A table without a header."""

    kinds: str
    """Matches the start of a row, spelt as each cell's kind in `_CELL`, or else `word`."""
    roles: str


_ANY = r"\w+"
_CONTIG = "(small|word)"
_BOUNDS = "(small|large) (small|large)"
_LAYOUTS = {
    "GFF and GTF": _GeneLayout(
        f"{_ANY} {_ANY} word {_BOUNDS} {_ANY} (sign|word) {_ANY} {_ANY}",
        "contig source type start end score strand phase attributes",
    ),
    "MAGMA": _GeneLayout(
        f"{_ANY} {_ANY} {_BOUNDS} sign {_ANY}$|{_ANY} {_CONTIG} {_BOUNDS} sign",
        "id contig start end strand name",
    ),
    "ldsc, and MAGMA without a strand": _GeneLayout(
        f"{_ANY} {_CONTIG} {_BOUNDS}", "id contig start end name strand"
    ),
    "BED, and PLINK's glist": _GeneLayout(
        f"{_ANY} {_BOUNDS}",
        "contig start end name score strand thick_start thick_end colour blocks sizes offsets",
    ),
}
_ATTRIBUTE = re.compile(r'\b(\w++)(?:=|\s+"?)((?<=")[^"]*|[^;]*)')
_NAME_ATTRIBUTES = ("gene_name", "Name", "gene", "gene_id", "ID")
_GENE_TYPE = re.compile(r"(\w+_)?(pseudo)?gene|\w*(RNA|transcript)")
_MOST_GENERATIONS = 4
_STRANDS = {"+": "+", "1": "+", "-": "-", "-1": "-"}
_CONTIG_ALIASES = {"23": "x", "24": "y", "26": "mt", "m": "mt", "12920": "mt"}
_PREFIX = re.compile(r"^(?:chr|nc_0+([1-9]|1\d|2[0-4]|12920)(\.\d+)?$)")


@dataclass
class Gene:
    """A gene or a transcript from an annotation file. Positions are 1-based and inclusive."""

    name: str
    start: int
    end: int
    strand: str
    exons: list[tuple[int, int]]


def read_genes(path: Path, contig: str, first: int, last: int) -> list[Gene]:
    """Return the genes that overlap a region, by their starts. Only pieces that overlap merge."""
    genes = []
    latest: dict[tuple[str, str], Gene] = {}
    for piece in sorted(_gather_exons(_read_pieces(path, contig)), key=lambda piece: piece.start):
        gene = latest.get((piece.name, piece.strand))
        if gene and piece.name and piece.start <= gene.end:
            gene.end = max(gene.end, piece.end)
            gene.exons += piece.exons
        else:
            latest[piece.name, piece.strand] = piece
            genes.append(piece)
    return [gene for gene in genes if gene.end >= first and gene.start <= last]


def _gather_exons(pieces: Iterable[tuple[Gene, dict[str, str]]]) -> Iterator[Gene]:
    """Yield the top-level genes, and the exons as transcripts under their topmost parent's name."""
    transcripts: dict[str | int, list[Gene]] = {}
    parent_and_name: dict[str | int, tuple[str, str]] = {}
    for number, (piece, cells) in enumerate(pieces):
        tags = {key: unquote(text) for key, text in _ATTRIBUTE.findall(cells["attributes"])}
        parent = tags.get("Parent", "").split(",")[0]
        piece.name = next((tags[key] for key in _NAME_ATTRIBUTES if key in tags), piece.name)
        if cells.get("type") in ("exon", "CDS"):
            key = parent or tags.get("transcript_id") or tags.get("gene_id") or number
            transcripts.setdefault(key, []).append(piece)
        elif not parent and _GENE_TYPE.fullmatch(cells.get("type", "gene")):
            yield piece
        parent_and_name.setdefault(tags.get("ID", number), (parent, piece.name))
    for key, parts in transcripts.items():
        name = parts[0].name
        for _ in range(_MOST_GENERATIONS):
            key, name = parent_and_name.get(key, (key, name))
        exons = sorted((part.start, part.end) for part in parts)
        yield Gene(name, exons[0][0], max(end for _, end in exons), parts[0].strand, exons)


def _read_pieces(path: Path, contig: str) -> Iterator[tuple[Gene, dict[str, str]]]:
    """Yield each row about one contig as a gene, beside its cells by their roles."""
    table = open_table(path, GENES)
    columns = _find_columns(table)
    is_glist = table.separator == SPACE and commonest_width(table.top) == 4
    is_bed = ".bed" in path.suffixes or ("sizes" in columns and not is_glist)
    is_wanted: dict[str, bool] = {}
    for row in table.rows() if table.header or columns["contig"] else _skim(table, is_wanted):
        if (name := row.cell(columns["contig"])) not in is_wanted:
            is_wanted[name] = _is_same_contig(name, contig, row.cell(8))
        if is_wanted[name] and not COMMENT.match(row.cells[0]):
            cells = {role: row.cell(column) for role, column in columns.items()}
            cells["attributes"] = " ".join(row.cells[columns.get("attributes", len(row.cells)) :])
            yield _parse_gene(f"{path}, line {row.line}", cells, is_bed), cells
    if is_wanted and not any(is_wanted.values()):
        raise InputError(
            f"{path} has no contig {contig}: its contigs begin with {listing([*is_wanted], 5)}. "
            "Give GFF3, GTF, BED or a table headed GENE CHR START END, and not UCSC's refGene.txt."
        )


def _skim(table: SideTable, is_wanted: dict[str, bool]) -> Iterator[Row]:
    """Yield the rows above any sequences, but split none that begins with an unwanted contig."""
    for number, line in numbered_lines(Path(table.source)):
        if line.startswith(("##FASTA", ">")):
            break
        if is_wanted.get(line.partition(table.separator)[0], not line.startswith("#")):
            yield from split_lines([line], table.separator, number)


def _find_columns(table: SideTable) -> dict[str, int]:
    """Return the column of each role: by a header, or else by the first layout that most fit."""
    rows = [row for row in table.top if not COMMENT.match(row.cells[0])]
    spelt = [" ".join(_kinds(_CELL, row.cells)) for row in rows]
    fits = {
        layout: sum(bool(re.match(layout.kinds, kinds)) for kinds in spelt)
        for layout in _LAYOUTS.values()
    }
    most = max(fits.values())
    roles = next(layout for layout in fits if 2 * fits[layout] > most or not most).roles.split()
    for row in rows:
        if {"contig", "start", "end"} <= {*_kinds(_HEADING, map(plain_name, row.cells))}:
            roles = _kinds(_HEADING, map(plain_name, table.headings(row)))
    return {role: roles.index(role) for role in roles}


def _kinds(pattern: re.Pattern[str], cells: Iterable[str]) -> list[str]:
    """Name the group of `pattern` that each cell matches, or else `word`."""
    return [(match and match.lastgroup) or "word" for match in map(pattern.fullmatch, cells)]


def _is_same_contig(name: str, contig: str, attributes: str) -> bool:
    """Tell whether two contigs are one, as chrX, X, NC_000023.11 and PLINK's 23 are."""
    # Two versions of an accession are of different genome builds.
    if name.startswith("NC_") and contig.startswith("NC_"):
        return name == contig
    # In RefSeq's GFF, the first line of an accession says which chromosome it is.
    if "genome=chromosome" in attributes:
        name = dict(_ATTRIBUTE.findall(attributes)).get("chromosome", name)
    bare = (_PREFIX.sub(r"\1", as_contig(text).casefold()) for text in (name, contig))
    return len({_CONTIG_ALIASES.get(text, text) for text in bare}) == 1


def _parse_gene(where: str, cells: dict[str, str], is_bed: bool) -> Gene:
    """Make a gene of a line's cells, with the blocks of BED12 as its exons."""
    start, end = (_parse_position(where, cells[role]) for role in ("start", "end"))
    sizes, offsets = (
        [_parse_position(where, digits) for digits in re.findall(r"\d+", cells.get(role, ""))]
        for role in ("sizes", "offsets")
    )
    exons = [(start + at + 1, start + at + size) for size, at in zip(sizes, offsets, strict=False)]
    name = cells.get("symbol") or cells.get("name") or cells.get("id", "")
    strand = _STRANDS.get(as_contig(cells.get("strand", "")), "")
    return Gene(name.strip("."), start + is_bed, end, strand, exons)


def _parse_position(where: str, cell: str) -> int:
    """Read a start, an end or a block's size, and refuse one above 2^40."""
    position = as_position(cell)
    if position is None or position > MAX_POSITION:
        raise InputError(f"{where}: {quoted(cell)} is no position from 0 to 2^40. Correct it.")
    return position
