"""What PLINK's filesets share: how their files are named, and the lists of samples and variants."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from dscan.fs.streams import check_limits, numbered_lines
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.formats.reading import ReadContext, check_sample_count
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.options import ReadOptions
from dscan.options.limits import FILESET_SAMPLES, MAX_POSITION
from dscan.tables.cells import as_number, as_position

# Each file of a fileset, with the suffixes that it may have.
_FILESETS = {
    "bed": [["bed"], ["bim"], ["fam"]],
    "pgen": [["pgen"], ["pvar", "bim"], ["psam", "fam"]],
    "ped": [["ped"], ["map"]],
    "tped": [["tped"], ["tfam"]],
}
PEDIGREE = ["fid", "iid", "pat", "mat", "sex", "pheno"]
FILESET_FORMATS = tuple(_FILESETS)
COMPRESSION_SUFFIXES = ("", ".gz", ".bgz", ".xz", ".zst")
_NAME = re.compile(r"(.+)\.(bed|bim|fam|pgen|pvar|psam|t?ped|map|tfam)(\.(?:b?gz|xz|zst))?")


def find_fileset(path: Path, formats: Sequence[str]) -> tuple[str, list[Path]] | None:
    """Return the format and the files of the fileset that `path` is the prefix or a part of."""
    named = _NAME.fullmatch(str(path)) if path.is_file() else None
    if path.is_file() and not named:
        return None
    prefix, suffix = (named[1], named[2]) if named else (str(path), None)

    def find_member(suffixes: list[str]) -> Path | None:
        """Find the fileset's file that has one of these suffixes, compressed or not."""
        if suffix in suffixes:
            return path
        names = (
            Path(f"{prefix}.{end}{compression}")
            for end in suffixes
            for compression in COMPRESSION_SUFFIXES
        )
        return next((name for name in names if name.is_file()), None)

    candidates = {
        format: [find_member(suffixes) for suffixes in _FILESETS[format]]
        for format in formats
        if suffix is None or any(suffix in suffixes for suffixes in _FILESETS[format])
    }
    for format, files in candidates.items():
        if all(files):
            return format, [file for file in files if file]
    # The fileset whose genotypes are there is the one that was meant.
    for format, files in sorted(candidates.items(), key=lambda item: item[1][0] is None):
        if any(files):
            usual = [f".{suffixes[0]}" for suffixes in _FILESETS[format]]
            raise InputError(
                f"{prefix}{usual[files.index(None)]} is missing. A PLINK fileset needs its "
                f"{', '.join(usual[:-1])} and {usual[-1]} side by side."
            )
    return None


def read_columns(path: Path, least: int, or_more: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each line of a .bim or .fam, and check its width.

    The first line needs `least` columns, and every other line as many as the first. With `or_more`,
    columns after the sixth do not count.
    """
    width = 0
    for number, line in numbered_lines(path):
        if line.startswith("#"):
            continue
        # Names may hold spaces if tabs alone separate the columns.
        columns = [column.strip() for column in line.strip().split("\t")]
        if len(columns) != 6 or not all(columns):
            columns = line.split()
        counted = min(len(columns), 6) if or_more else len(columns)
        width = width or (counted if counted >= least else 6)
        if counted != width:
            raise InputError(
                f"{path}, line {number}: expected {width} columns separated by spaces or tabs, "
                f"found {len(columns)}. Correct that line or, if the file is truncated, copy it "
                "again."
            )
        yield number, columns


def read_fam(path: Path, options: ReadOptions) -> list[list[str]]:
    """Read a .fam or .tfam into a row for each sample, with at least the six usual columns."""
    check_limits(path, FILESET_SAMPLES)
    # GEMMA keeps more phenotypes after the .fam's sixth column, and PLINK ignores them.
    rows = [row for _, row in read_columns(path, 1, or_more=True)]
    if not rows:
        raise InputError(f"{path} lists no samples. Restore it, or write the fileset again.")
    check_sample_count(path, len(rows))
    columns = stated_pedigree(options) or usual_pedigree(min(len(rows[0]), 6), rows)
    if not columns or len(columns) > len(rows[0]):
        raise InputError(
            f"{path}, line 1: expected {len(columns or PEDIGREE)} columns, found {len(rows[0])}. "
            "If the file lacks some of fid,iid,parents,sex,pheno, name those that it has with "
            "--pedigree-columns."
        )
    return rows if columns == PEDIGREE else [as_fam_row(columns, row) for row in rows]


def stated_pedigree(options: ReadOptions) -> list[str] | None:
    """Return the names of the columns that --pedigree-columns lists, or None without it."""
    if not options.pedigree_columns:
        return None
    text = options.pedigree_columns.lower().replace("parents", "pat,mat").replace(" ", "")
    words = text.split(",")
    if "iid" not in words or not set(words) <= {*PEDIGREE, "other"}:
        raise InputError(
            "--pedigree-columns must be iid and any of fid, parents, sex, pheno and other, in the "
            f"file's order; not {quoted(options.pedigree_columns)}."
        )
    return words


def usual_pedigree(width: int, rows: list[list[str]]) -> list[str] | None:
    """Return the names of a pedigree's `width` columns, if there is only one way to read them."""
    if width == 2 and {row[1] for row in rows} <= {"0", "1", "2", "-9", "NA"}:
        return None
    return {1: ["iid"], 2: ["fid", "iid"], 6: PEDIGREE}.get(width)


def as_fam_row(columns: list[str], row: list[str]) -> list[str]:
    """Expand a row with these `columns` to the six of a .fam, filled in as PLINK does."""
    cells = dict(zip(columns, row, strict=False))
    name = cells["iid"]
    return [cells.get("fid", name), name, "0", "0", cells.get("sex", "0"), cells.get("pheno", "-9")]


def fam_genotypes(
    format: str, pedigree: list[list[str]], variants: Iterator[VariantBatch]
) -> Genotypes:
    """Make genotypes of `variants` and of `pedigree`, which are the rows of a .fam."""
    return Genotypes(
        format=format,
        samples=[person[1] for person in pedigree],
        families=[person[0] for person in pedigree],
        sexes=[person[4] for person in pedigree],
        phenotypes=[person[5] for person in pedigree],
        variants=variants,
    )


def parse_centimorgans(text: str) -> float:
    """Parse a genetic position. What is no number gives 0, which means unknown."""
    return 0.0 if text == "0" else as_number(text) or 0.0


def parse_position(path: Path, line: int, text: str, context: ReadContext) -> int:
    """Parse a base-pair position, and refuse what is none. A negative one gives 0."""
    # R writes 100000 as 1e+05, and a spreadsheet as 100,000.
    value = as_position(text.removeprefix("-"))
    if value is None or value > MAX_POSITION:
        raise InputError(
            f"{path}, line {line}: the position is {quoted(text)}, not a whole number up to 2^40. "
            "Correct it; write 0 if it is unknown."
        )
    if value and text.startswith("-"):
        context.notes["negative positions, read as unknown (0)"] += 1
        return 0
    return value
