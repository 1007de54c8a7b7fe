"""PLINK 2 filesets: .pgen through pgenlib, with .pvar and .psam."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from dscan.arrays import Array, Counts, Flags
from dscan.fs.streams import check_limits, numbered_lines, open_file
from dscan.genotypes.calls import Genotypes, Variants
from dscan.genotypes.formats import dosages
from dscan.genotypes.formats.alleles import MISSING, Site, from_alleles
from dscan.genotypes.formats.plink import files as plink
from dscan.genotypes.formats.reading import (
    Reading,
    batch_rows,
    check_sample_count,
    require,
)
from dscan.messages.errors import InputError
from dscan.options.limits import FILESET_SAMPLES, FILESET_VARIANTS

_NOT_PHENOTYPES = {"FID", "IID", "SID", "PAT", "MAT", "SEX"}
_FAM = ["FID", "IID", "PAT", "MAT", "SEX", "PHENO1"]
_BIM = ["CHROM", "ID", "CM", "POS", "ALT", "REF"]
_Batch = tuple[list[Site], Counts, Flags, list[Array | None]]


@contextmanager
def read(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    pgen, pvar, psam = files
    pgenlib = require("pgenlib", "pgen", pgen)
    with open_file(pgen) as file:
        head = file.read(12).ljust(12)
        if head[:2] != b"\x6c\x1b":
            raise InputError(
                f"{pgen} does not start like a .pgen. Write it again with `plink2 --make-pgen`."
            )
    check_limits(psam, FILESET_SAMPLES)
    check_limits(pvar, FILESET_VARIANTS)
    people = _read_psam(psam, reading)
    counts = np.fromiter((row["ALT"].count(",") + 2 for _, row in _variant_rows(pvar)), np.uintp)
    if not len(counts):
        raise InputError(f"{pvar} has no variants. Restore it, or write the fileset again.")
    offsets = np.cumulative_sum(counts, include_initial=True).astype(np.uintp)
    with _pgenlib(files):
        reader = pgenlib.PgenReader(
            os.fsencode(pgen),
            raw_sample_ct=len(people.samples),
            variant_ct=len(counts),
            allele_idx_offsets=offsets if counts.max() > 2 else None,
        )

    def decode(batch: _Batch) -> Variants:
        sites, alleles, phased, doses = batch
        # pgenlib writes -9 for a missing allele.
        known = np.maximum(alleles.astype(np.int16), MISSING).reshape(len(sites), -1, 2)
        noted = [
            {} if own is None else _apply(own, known[row], phased[row], reading)
            for row, own in enumerate(doses)
        ]
        return from_alleles(pgen, sites, known, keep_half_calls=False, phased=phased, noted=noted)

    # Mode 2 is plain calls, and record types of four bits have no room to mark dosages.
    may_have_dosages = head[2] > 2 and (head[2] < 16 or head[11] & 15 > 3)
    may_have_dosages &= not reading.is_format_1
    with closing(reader):
        batches = _batches(
            files, reader, len(people.samples), len(counts), may_have_dosages, reading
        )
        yield replace(people, variants=reading.pool.map(decode, batches))


def _apply(doses: Array, alleles: Array, phased: Flags, reading: Reading) -> dict[str, int]:
    """Call a variant from its dosages. Where the stored call is the same, it keeps its phase."""
    doses = np.where(doses < 0, np.nan, doses)
    if not (doses % 1 > 0).any():
        return {}
    called = dosages.from_dosages(doses[:, None], np.zeros(len(doses), np.bool_), reading.options)
    other = called.alleles.sum(axis=1) != alleles.sum(axis=1)
    alleles[other], phased[other] = called.alleles[other], False
    return {dosages.note(reading.options): 1, dosages.UNCERTAIN: int(called.uncertain.sum())}


@contextmanager
def _pgenlib(files: list[Path]) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        said = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
        raise InputError(
            f"{files[0]} is damaged or does not fit {files[1].name} and {files[2].name} "
            f"({' '.join(said.split()).rstrip('.')}). Copy all three again."
        ) from error


def _batches(
    files: list[Path],
    reader: Any,
    samples: int,
    variants: int,
    may_have_dosages: bool,
    reading: Reading,
) -> Iterator[_Batch]:
    pvar, step = files[1], batch_rows(2 * samples)
    rows = _variant_rows(pvar)
    for start in range(0, variants, step):
        sites = [
            Site(
                row["CHROM"],
                plink.position_of(pvar, line, row["POS"], reading),
                row["ID"],
                row["REF"],
                row["ALT"].split(","),
                row.get("FILTER", ".") not in ("PASS", "."),
                plink.centimorgans(row.get("CM", "0")),
            )
            for line, row in islice(rows, step)
        ]
        count = sum(site.contig.removeprefix("chr") in ("X", "Y", "MT", "M") for site in sites)
        reading.notes["variants on X, Y or MT, where a .pgen makes every call diploid"] += count
        alleles = np.empty((len(sites), 2 * samples), np.int32)
        phased = np.empty((len(sites), samples), np.bool_)
        doses = [
            np.empty(samples, np.float32) if may_have_dosages and len(s.alts) == 1 else None
            for s in sites
        ]
        with _pgenlib(files):
            for row, own in enumerate(doses):
                if own is not None:
                    reader.read_dosages(start + row, own)
                reader.read_alleles_and_phasepresent(start + row, alleles[row], phased[row])
        reading.advance((start + len(sites)) / variants)
        yield sites, alleles, phased, doses


def _variant_rows(pvar: Path) -> Iterator[tuple[int, dict[str, str]]]:
    return _rows(pvar, ("#CHROM",), _BIM, {"CHROM", "POS", "ID", "REF", "ALT"})


def _rows(
    path: Path, starts: tuple[str, ...], headless: list[str], needed: set[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Rows by column name. Without a header, the columns are those of PLINK 1."""
    names = None
    for number, line in numbered_lines(path):
        if line.startswith("#"):
            if line.startswith(starts):
                names = line[1:].split()
                if lacking := sorted(needed - set(names)):
                    raise InputError(
                        f"{path}, line {number}: the header lacks {', '.join(lacking)}. "
                        "Write the fileset again with `plink2 --make-pgen`."
                    )
            continue
        cells = line.split()
        if names is None:
            # A .bim may lack its centimorgans, and a .fam its phenotype.
            names = [name for name in headless if len(cells) > 5 or name not in ("CM", "PHENO1")]
        if len(cells) < len(names):
            raise InputError(
                f"{path}, line {number}: expected {len(names)} columns, found {len(cells)}. "
                "Correct that line or, if the file is truncated, copy it again."
            )
        yield number, dict(zip(names, cells, strict=False))


def _read_psam(psam: Path, reading: Reading) -> Genotypes:
    rows = (row for _, row in _rows(psam, ("#FID", "#IID"), _FAM, {"IID"}))
    if (first := next(rows, None)) is None:
        raise InputError(f"{psam} lists no samples. Restore it, or write the fileset again.")
    traits = [name for name in first if name not in _NOT_PHENOTYPES]
    if len(traits) > 1:
        reading.notes["phenotype columns, none kept: give the .psam to --pheno"] = len(traits)
    trait = traits[0] if len(traits) == 1 else ""
    kept: dict[str, list[str]] = {name: [] for name in ("FID", "IID", trait) if name in first}
    for row in chain([first], rows):
        for name, cells in kept.items():
            cells.append(row[name])
    check_sample_count(psam, len(kept["IID"]))
    return Genotypes(
        format="pgen",
        samples=kept["IID"],
        families=kept.get("FID"),
        phenotypes=kept.get(trait),
        variants=(),
    )
