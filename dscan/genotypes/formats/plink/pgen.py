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
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.formats import dosages
from dscan.genotypes.formats.alleles import MISSING, Site, from_alleles
from dscan.genotypes.formats.plink import files as plink
from dscan.genotypes.formats.reading import (
    ReadContext,
    batch_rows,
    check_sample_count,
    import_extra,
)
from dscan.messages.errors import InputError
from dscan.options.limits import FILESET_SAMPLES, FILESET_VARIANTS

_NOT_PHENOTYPES = {"FID", "IID", "SID", "PAT", "MAT", "SEX"}
_FAM = ["FID", "IID", "PAT", "MAT", "SEX", "PHENO1"]
_BIM = ["CHROM", "ID", "CM", "POS", "ALT", "REF"]
_Batch = tuple[list[Site], Counts, Flags, list[Array | None]]


@contextmanager
def read(files: list[Path], context: ReadContext, use_dosages: bool = True) -> Iterator[Genotypes]:
    """Open a .pgen with its .pvar and .psam. Without `use_dosages`, its stored calls are taken."""
    pgen, pvar, psam = files
    pgenlib = import_extra("pgenlib", "pgen", pgen)
    with open_file(pgen) as file:
        head = file.read(12).ljust(12)
        if head[:2] != b"\x6c\x1b":
            raise InputError(
                f"{pgen} does not start like a .pgen. Write it again with `plink2 --make-pgen`."
            )
    check_limits(psam, FILESET_SAMPLES)
    check_limits(pvar, FILESET_VARIANTS)
    sample_sheet = _read_psam(psam, context)
    allele_counts = np.fromiter(
        (row["ALT"].count(",") + 2 for _, row in _variant_rows(pvar)), np.uintp
    )
    if not len(allele_counts):
        raise InputError(f"{pvar} has no variants. Restore it, or write the fileset again.")
    offsets = np.cumulative_sum(allele_counts, include_initial=True).astype(np.uintp)
    with _reporting_damage(files):
        reader = pgenlib.PgenReader(
            os.fsencode(pgen),
            raw_sample_ct=len(sample_sheet.samples),
            variant_ct=len(allele_counts),
            allele_idx_offsets=offsets if allele_counts.max() > 2 else None,
        )

    def decode(batch: _Batch) -> VariantBatch:
        """Convert what pgenlib read to a batch of variants, calling any dosages."""
        sites, alleles, phased, doses = batch
        # pgenlib writes -9 for a missing allele.
        known = np.maximum(alleles.astype(np.int16), MISSING).reshape(len(sites), -1, 2)
        note_counts = [
            {}
            if dosage is None
            else _call_from_dosages(dosage, known[offset], phased[offset], context)
            for offset, dosage in enumerate(doses)
        ]
        return from_alleles(
            pgen, sites, known, keep_half_calls=False, phased=phased, note_counts=note_counts
        )

    # Mode 2 is plain calls, and record types of four bits have no room to mark dosages.
    mode = head[2]
    may_have_dosages = use_dosages and mode > 2 and (mode < 16 or head[11] & 15 > 3)
    with closing(reader):
        batches = _batches(
            files, reader, len(sample_sheet.samples), len(allele_counts), may_have_dosages, context
        )
        yield replace(sample_sheet, variants=context.pool.map(decode, batches))


def _call_from_dosages(
    doses: Array, alleles: Array, phased: Flags, context: ReadContext
) -> dict[str, int]:
    """Replace a variant's calls, in place, by those of its dosages; return counts for notes.

    Where the stored call is the same, it keeps its phase.
    """
    doses = np.where(doses < 0, np.nan, doses)
    if not (doses % 1 > 0).any():
        return {}
    called = dosages.from_dosages(doses[:, None], np.zeros(len(doses), np.bool_), context.options)
    differs = called.alleles.sum(axis=1) != alleles.sum(axis=1)
    alleles[differs] = called.alleles[differs]
    phased[differs] = False
    return {dosages.dosage_note(context.options): 1, dosages.UNCERTAIN: int(called.uncertain.sum())}


@contextmanager
def _reporting_damage(files: list[Path]) -> Iterator[None]:
    """Turn pgenlib's errors into an InputError that calls the fileset damaged."""
    try:
        yield
    except RuntimeError as error:
        message = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
        raise InputError(
            f"{files[0]} is damaged or does not fit {files[1].name} and {files[2].name} "
            f"({' '.join(message.split()).rstrip('.')}). Copy all three again."
        ) from error


def _batches(
    files: list[Path],
    reader: Any,
    samples: int,
    variants: int,
    may_have_dosages: bool,
    context: ReadContext,
) -> Iterator[_Batch]:
    """Yield the sites, alleles, phase and any dosages of each batch, as pgenlib reads them."""
    pvar = files[1]
    step = batch_rows(2 * samples)
    rows = _variant_rows(pvar)
    for start in range(0, variants, step):
        sites = [
            Site(
                row["CHROM"],
                plink.parse_position(pvar, line, row["POS"], context),
                row["ID"],
                row["REF"],
                row["ALT"].split(","),
                row.get("FILTER", ".") not in ("PASS", "."),
                plink.parse_centimorgans(row.get("CM", "0")),
            )
            for line, row in islice(rows, step)
        ]
        count = sum(site.contig.removeprefix("chr") in ("X", "Y", "MT", "M") for site in sites)
        context.notes["variants on X, Y or MT, where a .pgen makes every call diploid"] += count
        alleles = np.empty((len(sites), 2 * samples), np.int32)
        phased = np.empty((len(sites), samples), np.bool_)
        doses = [
            np.empty(samples, np.float32) if may_have_dosages and len(site.alts) == 1 else None
            for site in sites
        ]
        with _reporting_damage(files):
            for offset, dosage in enumerate(doses):
                if dosage is not None:
                    reader.read_dosages(start + offset, dosage)
                reader.read_alleles_and_phasepresent(
                    start + offset, alleles[offset], phased[offset]
                )
        context.advance((start + len(sites)) / variants)
        yield sites, alleles, phased, doses


def _variant_rows(pvar: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the cells, by column name, of each variant of a .pvar."""
    return _named_rows(pvar, ("#CHROM",), _BIM, {"CHROM", "POS", "ID", "REF", "ALT"})


def _named_rows(
    path: Path, starts: tuple[str, ...], headless: list[str], needed: set[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the cells, by column name, of each row of a .pvar or .psam.

    The header begins with one of `starts`. Without one, the columns are `headless`, those of PLINK
    1.
    """
    names = None
    for number, line in numbered_lines(path):
        if line.startswith("#"):
            if line.startswith(starts):
                names = line[1:].split()
                lacking = sorted(needed - set(names))
                if lacking:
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


def _read_psam(psam: Path, context: ReadContext) -> Genotypes:
    """Read the samples and phenotype of a .psam, as genotypes without variants."""
    rows = (row for _, row in _named_rows(psam, ("#FID", "#IID"), _FAM, {"IID"}))
    first = next(rows, None)
    if first is None:
        raise InputError(f"{psam} lists no samples. Restore it, or write the fileset again.")
    traits = [name for name in first if name not in _NOT_PHENOTYPES]
    if len(traits) > 1:
        context.notes["phenotype columns, none kept: give the .psam to --pheno"] = len(traits)
    trait = traits[0] if len(traits) == 1 else ""
    wanted = ("FID", "IID", "SEX", trait)
    kept: dict[str, list[str]] = {name: [] for name in wanted if name in first}
    for row in chain([first], rows):
        for name, cells in kept.items():
            cells.append(row[name])
    check_sample_count(psam, len(kept["IID"]))
    return Genotypes(
        format="pgen",
        samples=kept["IID"],
        families=kept.get("FID"),
        sexes=kept.get("SEX"),
        phenotypes=kept.get(trait),
        variants=(),
    )
