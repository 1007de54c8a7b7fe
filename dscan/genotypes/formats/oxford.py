"""What Oxford's .gen and BGEN share: the .sample file, chromosomes and the order of alleles."""

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np

from dscan.arrays import Flags
from dscan.fs.streams import check_limits, decode, lines_of, numbered_lines
from dscan.genotypes.calls import Genotypes, Variants
from dscan.genotypes.formats import dosages
from dscan.genotypes.formats.alleles import Site, from_alleles
from dscan.genotypes.formats.headings import VARIANT_NAME, role_of
from dscan.genotypes.formats.plink.files import PACKINGS
from dscan.genotypes.formats.reading import Reading, check_sample_count
from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.options import ReadOptions
from dscan.options.limits import FILESET_SAMPLES

_NAME = re.compile(r"(.+?)(\.b?gen|\.impute2)?(\.(?:b?gz|xz|zst))?")
_GEN_LINE = re.compile(rb"(\S+[ \t]+){2,3}\d+([ \t]+[A-Z<*-]\S*){2}([ \t]+[01](\.\d+)?){3}")
_CHROMOSOME = re.compile(r"(chr)?(\d{1,2}|[XYZW]|XY|MT?)", re.IGNORECASE)
_IN_AN_ID = re.compile(r"([^:]+):\d+([:_].*)?")
_BY_BCFTOOLS = re.compile(r"(.+):\d+_[A-Z*]+_\S+")
_SCAFFOLD = re.compile(r"(chr|scaf|contig|ctg|node|super|un|lg|N[CTWZ]_).*", re.IGNORECASE)
_OF_PEDIGREE = re.compile(r"sex|gender|(fe)?male|father|mother|[pm]at|missing", re.IGNORECASE)
_NO_CONTIG = ("", ".", "NA", "--", "---")
_TOP_ROWS, _MOST_CHROMOSOMES = 1000, 99
# A column with more values than this is no case status.
_MOST_VALUES = 6


def is_gen(path: Path, head: bytes) -> bool:
    return bool((named := _NAME.fullmatch(path.name)) and named[2]) or bool(_GEN_LINE.match(head))


def find_samples(path: Path, options: ReadOptions, is_needed: bool) -> list[Path]:
    """The .sample, if there is one."""
    if options.sample_file:
        return [Path(options.sample_file)]
    named = _NAME.fullmatch(str(path))
    names = [
        f"{stem}.sample{end}"
        for stem in (named[1] if named else path, path)
        for end in (*PACKINGS, "s")
    ]
    found = [Path(name) for name in names if Path(name).is_file()]
    if is_needed and not found:
        raise InputError(
            f"{names[0]} is missing. Name the samples of {path.name} with --sample-file."
        )
    return found[:1]


def read_samples(path: Path, format: str, reading: Reading) -> Genotypes:
    """A line of headings, a line of the columns' types, and a line for each sample."""
    check_limits(path, FILESET_SAMPLES)
    lines = [(n, line.split()) for n, line in numbered_lines(path)]
    if len(lines) < 3 or lines[1][1][0] != "0" or not set(lines[1][1]) <= set("0DCPB"):
        raise InputError(
            f"{path} is no .sample file: it needs a header, a line of types such as 0 0 0, and "
            "then a line for each sample. Restore it, or name another with --sample-file."
        )
    check_sample_count(path, len(lines) - 2)
    for number, cells in lines:
        if len(cells) != len(lines[0][1]):
            raise InputError(
                f"{path}, line {number}: expected {len(lines[0][1])} columns, found {len(cells)}. "
                "Correct that line or, if the file is truncated, copy it again."
            )
    headings, types, *rows = (cells for _, cells in lines)
    has_families = types[:2] == ["0", "0"] and headings[1].casefold() != "missing"
    traits = _traits(headings, types, rows)
    trait = traits[0] if len(traits) == 1 else None
    if len(traits) > 1:
        names = listing([headings[column] for column in traits], 8)
        note = f"phenotype columns ({names}), none kept: give the .sample to --pheno"
        reading.notes[note] = len(traits)
    return Genotypes(
        format=format,
        samples=[row[has_families] for row in rows],
        families=[row[0] for row in rows] if has_families else None,
        phenotypes=None if trait is None else [row[trait] for row in rows],
        phenotype_column=None if trait is None else f"the {headings[trait]} column of {path.name}",
        variants=(),
    )


def _traits(headings: list[str], types: list[str], rows: list[list[str]]) -> list[int]:
    """The binary columns, with any others that could as well be the case status."""
    roles = {i: role_of(name) for i, name in enumerate(headings) if types[i] != "0"}
    columns = [i for i in roles if not _OF_PEDIGREE.fullmatch(headings[i])]
    binary = [i for i in columns if types[i] == "B"]
    rivals = [i for i in columns if roles[i] == "phenotype"]
    if not set(binary) & set(rivals):
        rivals += [i for i in columns if 1 < len({row[i] for row in rows} - {"NA"}) <= _MOST_VALUES]
    return sorted({*binary, *rivals}) if binary else []


def contig_in(given: str, ids: Sequence[str]) -> str | None:
    """What a variant says of its chromosome: in a field for that, or in an ID such as 1:500."""
    if given not in _NO_CONTIG:
        return re.sub(r"^0(?=[1-9X]$)", "", given)
    found = (place[1] for name in ids if (place := _IN_AN_ID.fullmatch(name)))
    # IMPUTE2's rs1:500:A:G names no contig, but bcftools' scaffold1:500_A_G does.
    spelt = (place[1] for name in ids if (place := _BY_BCFTOOLS.fullmatch(name)))
    others = (
        name for name in spelt if _SCAFFOLD.fullmatch(name) or not VARIANT_NAME.fullmatch(name)
    )
    return next(filter(_CHROMOSOME.fullmatch, found), None) or next(others, None)


def _starts_with_contigs(path: Path, top: list[list[str]]) -> bool:
    """Whether the first of a .gen's five labels is the contig, whatever its name."""
    rows = [row for row in top if len(row) > 2 and row[0] not in (*_NO_CONTIG, row[1])]
    rows = [row for row in rows if not re.search(rf":\d|[_.-]{re.escape(row[2])}(_|$)", row[0])]
    names = [row[0] for row in rows]
    # An ID is repeated only for the alleles of one position.
    if len({(row[0], row[2]) for row in rows}) > len(set(names)):
        return True
    if 2 * sum(bool(_SCAFFOLD.fullmatch(name)) for name in names) > len(top):
        return True
    unknown = [n for n in names if not (VARIANT_NAME.fullmatch(n) or _CHROMOSOME.fullmatch(n))]
    positions = [int(row[2]) for row in rows if row[2].isdecimal()]
    is_named = any(contig_in("", row[:2]) for row in top)
    if 2 * len(unknown) > len(top) and positions != sorted(positions) and not is_named:
        raise InputError(
            f"{path} does not show whether its first column ({listing(names, 2)}) holds contigs "
            "or IDs. Put a column of contigs before it, as `plink2 --export oxford-v2` does."
        )
    return False


def contigs_of_gen(path: Path, labels: int, reading: Reading) -> Callable[[list[str]], str]:
    """Gives the contig of each line in turn, from its labels.

    Of five labels, the first is a chromosome, an ID, or IMPUTE2's --- for a variant it has added.
    """
    with closing(lines_of(path)) as lines:
        top = [decode(line[:1000]).split()[:3] for _, line in islice(lines, _TOP_ROWS)]
    has_contigs = labels == 6 or _starts_with_contigs(path, top)
    is_numbered = len({row[0] for row in top if row}) > _MOST_CHROMOSOMES

    def own(cells: list[str]) -> str | None:
        is_contig = has_contigs or (not is_numbered and _CHROMOSOME.fullmatch(cells[0]))
        return contig_in(cells[0] if is_contig else "", cells[:-3])

    with closing(lines_of(path)) as lines:
        found = (
            own([decode(cell) for cell in line.split(None, labels)[:labels]]) for _, line in lines
        )
        last = next(filter(None, found), None)

    def contig_of(cells: list[str]) -> str:
        nonlocal last
        last = own(cells) or last
        return last or no_contig(reading)

    return contig_of


def no_contig(reading: Reading) -> str:
    reading.notes[f"variants without a chromosome, put on contig {reading.contig}"] += 1
    return reading.contig


def with_ref(site: Site, reading: Reading) -> Site:
    """From one whose `ref` is the first allele of the file."""
    if reading.options.ref_allele == "first":
        return site
    *alts, ref = site.ref, *site.alts
    return site._replace(ref=ref, alts=alts)


def as_variants(
    path: Path,
    sites: Sequence[Site],
    called: dosages.Called,
    phased: Flags | bool,
    reading: Reading,
) -> Variants:
    """`sites` come from `with_ref`, and `called` numbers the alleles in the file's order."""
    alleles, options = called.alleles, reading.options
    if options.ref_allele != "first":
        counts = np.array([len(site.alts) + 1 for site in sites], np.int16)[:, None, None]
        alleles = np.where(alleles < 0, alleles, (alleles + 1) % counts)
    note = dosages.note(options)
    guess = {
        "variants with the last allele as REF, unless --ref-allele is given": not options.ref_allele
    }
    noted = [{note: 1, dosages.UNCERTAIN: n} | guess for n in called.uncertain.sum(axis=1).tolist()]
    return from_alleles(path, sites, alleles, keep_half_calls=False, phased=phased, noted=noted)
