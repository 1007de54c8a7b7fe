"""What PLINK's filesets share: how their files are named, and the lists of samples and variants."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from dscan.fs.streams import check_limits, numbered_lines
from dscan.genotypes.calls import Genotypes, Variants
from dscan.genotypes.formats.reading import Reading, check_sample_count
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.options import ReadOptions
from dscan.options.limits import FILESET_SAMPLES, MAX_POSITION
from dscan.tables.reading import as_number, as_position

# Each file of a fileset, with the suffixes that it may have.
_FILESETS = {
    "bed": [["bed"], ["bim"], ["fam"]],
    "pgen": [["pgen"], ["pvar", "bim"], ["psam", "fam"]],
    "ped": [["ped"], ["map"]],
    "tped": [["tped"], ["tfam"]],
}
PEDIGREE = ["fid", "iid", "pat", "mat", "sex", "pheno"]
FILESET_FORMATS = tuple(_FILESETS)
PACKINGS = ("", ".gz", ".bgz", ".xz", ".zst")
_NAME = re.compile(r"(.+)\.(bed|bim|fam|pgen|pvar|psam|t?ped|map|tfam)(\.(?:b?gz|xz|zst))?")


def find_fileset(path: Path, formats: Sequence[str]) -> tuple[str, list[Path]] | None:
    """The format and the files of the fileset that `path` is the prefix or a part of."""
    named = _NAME.fullmatch(str(path)) if path.is_file() else None
    if path.is_file() and not named:
        return None
    prefix, suffix = (named[1], named[2]) if named else (str(path), None)

    def member(suffixes: list[str]) -> Path | None:
        if suffix in suffixes:
            return path
        names = (Path(f"{prefix}.{end}{packing}") for end in suffixes for packing in PACKINGS)
        return next((name for name in names if name.is_file()), None)

    found = {
        format: [member(suffixes) for suffixes in _FILESETS[format]]
        for format in formats
        if suffix is None or any(suffix in suffixes for suffixes in _FILESETS[format])
    }
    for format, files in found.items():
        if all(files):
            return format, [file for file in files if file]
    # The fileset whose genotypes are there is the one that was meant.
    for format, files in sorted(found.items(), key=lambda item: item[1][0] is None):
        if any(files):
            usual = [f".{suffixes[0]}" for suffixes in _FILESETS[format]]
            raise InputError(
                f"{prefix}{usual[files.index(None)]} is missing. A PLINK fileset needs its "
                f"{', '.join(usual[:-1])} and {usual[-1]} side by side."
            )
    return None


def columns_of(path: Path, least: int, or_more: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Every line has as many columns as the first; or, with `or_more`, at least six if that has."""
    width = 0
    for number, line in numbered_lines(path):
        if line.startswith("#"):
            continue
        # Names may hold spaces if tabs alone separate the columns.
        columns = [column.strip() for column in line.strip().split("\t")]
        if len(columns) != 6 or not all(columns):
            columns = line.split()
        found = min(len(columns), 6) if or_more else len(columns)
        width = width or (found if found >= least else 6)
        if found != width:
            raise InputError(
                f"{path}, line {number}: expected {width} columns separated by spaces or tabs, "
                f"found {len(columns)}. Correct that line or, if the file is truncated, copy it "
                "again."
            )
        yield number, columns


def read_fam(path: Path, options: ReadOptions) -> list[list[str]]:
    check_limits(path, FILESET_SAMPLES)
    # GEMMA keeps more phenotypes after the .fam's sixth column, and PLINK ignores them.
    rows = [row for _, row in columns_of(path, 1, or_more=True)]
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
    return rows if columns == PEDIGREE else [as_person(columns, row) for row in rows]


def stated_pedigree(options: ReadOptions) -> list[str] | None:
    """The columns that come before a sample's calls, if the user names them."""
    if not options.pedigree_columns:
        return None
    words = (
        options.pedigree_columns.lower().replace("parents", "pat,mat").replace(" ", "").split(",")
    )
    if "iid" not in words or not set(words) <= {*PEDIGREE, "other"}:
        raise InputError(
            "--pedigree-columns must be iid and any of fid, parents, sex, pheno and other, in the "
            f"file's order; not {quoted(options.pedigree_columns)}."
        )
    return words


def usual_pedigree(width: int, rows: list[list[str]]) -> list[str] | None:
    """Those of `width` columns, where there is only one way to read them."""
    if width == 2 and {row[1] for row in rows} <= {"0", "1", "2", "-9", "NA"}:
        return None
    return {1: ["iid"], 2: ["fid", "iid"], 6: PEDIGREE}.get(width)


def as_person(columns: list[str], row: list[str]) -> list[str]:
    """The row of a whole .fam, filled in as PLINK does."""
    own = dict(zip(columns, row, strict=False))
    return [own.get("fid", own["iid"]), own["iid"], "0", "0", "0", own.get("pheno", "-9")]


def of_people(format: str, people: list[list[str]], variants: Iterator[Variants]) -> Genotypes:
    """`people` are the rows of a .fam."""
    return Genotypes(
        format=format,
        samples=[person[1] for person in people],
        families=[person[0] for person in people],
        phenotypes=[person[5] for person in people],
        variants=variants,
    )


def centimorgans(text: str) -> float:
    """0 if it is no number, which only an analysis that needs it will mind."""
    return 0.0 if text == "0" else as_number(text) or 0.0


def position_of(path: Path, line: int, text: str, reading: Reading) -> int:
    # R writes 100000 as 1e+05, and a spreadsheet as 100,000.
    value = as_position(text.removeprefix("-"))
    if value is None or value > MAX_POSITION:
        raise InputError(
            f"{path}, line {line}: the position is {quoted(text)}, not a whole number up to 2^40. "
            "Correct it; write 0 if it is unknown."
        )
    if value and text.startswith("-"):
        reading.notes["negative positions, read as unknown (0)"] += 1
        return 0
    return value
