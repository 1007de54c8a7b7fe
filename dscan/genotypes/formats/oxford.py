"""What Oxford's .gen and BGEN share: the .sample file, chromosomes and the order of alleles."""

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np

from dscan.arrays import Flags
from dscan.fs.streams import check_limits, decode, lines_of, numbered_lines
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.formats import dosages
from dscan.genotypes.formats.alleles import Site, from_alleles
from dscan.genotypes.formats.headings import VARIANT_NAME, role_of
from dscan.genotypes.formats.plink.files import COMPRESSION_SUFFIXES
from dscan.genotypes.formats.reading import ReadContext, check_sample_count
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
_TOP_ROWS = 1000
_MOST_CHROMOSOMES = 99
# A column with more values than this is no case status.
_MOST_VALUES = 6


def is_gen(path: Path, head: bytes) -> bool:
    """Tell whether a file is an Oxford .gen, by its name or by its first bytes."""
    name = _NAME.fullmatch(path.name)
    return bool(name and name[2]) or bool(_GEN_LINE.match(head))


def find_sample_file(path: Path, options: ReadOptions, is_needed: bool) -> list[Path]:
    """Return the .sample file of a .gen or BGEN in a list, which is empty if there is none."""
    if options.sample_file:
        return [Path(options.sample_file)]
    named = _NAME.fullmatch(str(path))
    names = [
        f"{stem}.sample{end}"
        for stem in (named[1] if named else path, path)
        for end in (*COMPRESSION_SUFFIXES, "s")
    ]
    present = [Path(name) for name in names if Path(name).is_file()]
    if is_needed and not present:
        raise InputError(
            f"{names[0]} is missing. Name the samples of {path.name} with --sample-file."
        )
    return present[:1]


def read_samples(path: Path, format: str, context: ReadContext) -> Genotypes:
    """Read the samples and phenotype of a .sample file, as genotypes without variants.

    It has a line of headings, a line of the columns' types, and a line for each sample.
    """
    check_limits(path, FILESET_SAMPLES)
    lines = [(number, line.split()) for number, line in numbered_lines(path)]
    types = lines[1][1] if len(lines) >= 3 else []
    if not types or types[0] != "0" or not set(types) <= set("0DCPB"):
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
    traits = _phenotype_columns(headings, types, rows)
    trait = traits[0] if len(traits) == 1 else None
    if len(traits) > 1:
        names = listing([headings[column] for column in traits], 8)
        note = f"phenotype columns ({names}), none kept: give the .sample to --pheno"
        context.notes[note] = len(traits)
    sex = next((i for i, name in enumerate(headings) if name.casefold() in ("sex", "gender")), None)
    return Genotypes(
        format=format,
        samples=[row[1 if has_families else 0] for row in rows],
        families=[row[0] for row in rows] if has_families else None,
        sexes=None if sex is None else [row[sex] for row in rows],
        phenotypes=None if trait is None else [row[trait] for row in rows],
        phenotype_column=None if trait is None else f"the {headings[trait]} column of {path.name}",
        variants=(),
    )


def _phenotype_columns(headings: list[str], types: list[str], rows: list[list[str]]) -> list[int]:
    """Return the columns of a .sample that could hold the case status.

    Those are the binary columns and, if there is one, others with such a heading or with few
    values.
    """
    roles = {i: role_of(name) for i, name in enumerate(headings) if types[i] != "0"}
    columns = [i for i in roles if not _OF_PEDIGREE.fullmatch(headings[i])]
    binary = [i for i in columns if types[i] == "B"]
    others = [i for i in columns if roles[i] == "phenotype"]
    if not set(binary) & set(others):
        others += [i for i in columns if 1 < len({row[i] for row in rows} - {"NA"}) <= _MOST_VALUES]
    return sorted({*binary, *others}) if binary else []


def find_contig_name(given: str, ids: Sequence[str]) -> str | None:
    """Return a variant's contig, from its chromosome field or from an ID such as 1:500."""
    if given not in _NO_CONTIG:
        return re.sub(r"^0(?=[1-9X]$)", "", given)
    for match in map(_IN_AN_ID.fullmatch, ids):
        if match and _CHROMOSOME.fullmatch(match[1]):
            return match[1]
    # IMPUTE2's rs1:500:A:G names no contig, but bcftools' scaffold1:500_A_G does.
    for match in map(_BY_BCFTOOLS.fullmatch, ids):
        if match and (_SCAFFOLD.fullmatch(match[1]) or not VARIANT_NAME.fullmatch(match[1])):
            return match[1]
    return None


def _starts_with_contigs(path: Path, top: list[list[str]]) -> bool:
    """Tell from the `top` rows of a .gen with five labels whether the first is the contig."""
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
    is_named = any(find_contig_name("", row[:2]) for row in top)
    if 2 * len(unknown) > len(top) and positions != sorted(positions) and not is_named:
        raise InputError(
            f"{path} does not show whether its first column ({listing(names, 2)}) holds contigs "
            "or IDs. Put a column of contigs before it, as `plink2 --export oxford-v2` does."
        )
    return False


def make_contig_finder(path: Path, labels: int, context: ReadContext) -> Callable[[list[str]], str]:
    """Return a function that gives the contig of each line of a .gen in turn, from its labels.

    Of five labels, the first is a chromosome, an ID, or IMPUTE2's --- for a variant it has added.
    """
    with closing(lines_of(path)) as lines:
        top = [decode(line[:1000]).split()[:3] for _, line in islice(lines, _TOP_ROWS)]
    has_contigs = labels == 6 or _starts_with_contigs(path, top)
    is_numbered = len({row[0] for row in top if row}) > _MOST_CHROMOSOMES

    def stated_contig(cells: list[str]) -> str | None:
        """Return the contig that a line's labels name, if any."""
        is_contig = has_contigs or (not is_numbered and _CHROMOSOME.fullmatch(cells[0]))
        return find_contig_name(cells[0] if is_contig else "", cells[:-3])

    # The lines before the first that names a contig are on that contig too.
    with closing(lines_of(path)) as lines:
        rows = ([decode(cell) for cell in line.split(None, labels)[:labels]] for _, line in lines)
        last = next(filter(None, map(stated_contig, rows)), None)

    def contig_of(cells: list[str]) -> str:
        """Return the contig that a line names, or else the last one that was named."""
        nonlocal last
        last = stated_contig(cells) or last
        return last or use_default_contig(context)

    return contig_of


def use_default_contig(context: ReadContext) -> str:
    """Return the default contig for a variant that names none, and count it in the notes."""
    context.notes[f"variants without a chromosome, put on contig {context.default_contig}"] += 1
    return context.default_contig


def choose_ref(site: Site, context: ReadContext) -> Site:
    """Reorder a site's alleles from the file's order, so that the last is REF.

    With `--ref-allele first` they stay as they are.
    """
    if context.options.ref_allele == "first":
        return site
    alleles = [site.ref, *site.alts]
    return site._replace(ref=alleles[-1], alts=alleles[:-1])


def as_variants(
    path: Path,
    sites: Sequence[Site],
    called: dosages.HardCalls,
    phased: Flags | bool,
    context: ReadContext,
) -> VariantBatch:
    """Convert the calls of a .gen or BGEN to a batch of variants.

    `sites` come from `choose_ref`, and `called` numbers the alleles in the file's order.
    """
    alleles = called.alleles
    options = context.options
    if options.ref_allele != "first":
        counts = np.array([len(site.alts) + 1 for site in sites], np.int16)[:, None, None]
        alleles = np.where(alleles < 0, alleles, (alleles + 1) % counts)
    note = dosages.dosage_note(options)
    guess = {
        "variants with the last allele as REF, unless --ref-allele is given": not options.ref_allele
    }
    note_counts = [
        {note: 1, dosages.UNCERTAIN: n} | guess for n in called.uncertain.sum(axis=1).tolist()
    ]
    return from_alleles(
        path, sites, alleles, keep_half_calls=False, phased=phased, note_counts=note_counts
    )
