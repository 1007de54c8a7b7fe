"""BGEN, through the bgen library."""

import logging
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dscan.arrays import Array, Codes, Flags
from dscan.fs.streams import head_of, open_file
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.formats import dosages, oxford
from dscan.genotypes.formats.alleles import MISSING, Site
from dscan.genotypes.formats.reading import (
    ReadContext,
    batch_rows,
    check_sample_count,
    import_extra,
)
from dscan.genotypes.formats.vcf.index import span_on
from dscan.messages.display import size
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_RECORD_BYTES

_MAGIC = slice(16, 20)


class _BgenRecord(NamedTuple):
    """One variant as the bgen library gives it, before its genotypes are called."""

    site: Site
    probabilities: Array
    """[sample, genotype] probabilities; or if it is phased, each haplotype's alleles in turn."""
    ploidy: Codes
    is_phased: bool


def recognise(path: Path) -> bool:
    """Tell whether a file starts like a BGEN."""
    head = head_of(path)
    # Text has no zero bytes there, and the oldest files have zeros for the format's name.
    is_named = head[_MAGIC] == b"bgen" and b"\0" in head[:16]
    return is_named or (path.suffix == ".bgen" and head[_MAGIC] == bytes(4))


@contextmanager
def read(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open a BGEN, with the samples of its .sample file if `files` has one."""
    path, *sample_file = files
    with open_file(path) as file:
        if file.read(20)[_MAGIC] not in (b"bgen", bytes(4)):
            raise InputError(
                f"{path} does not start like a BGEN. Decompress it if it is compressed, or else "
                "copy it again."
            )
    bgen = import_extra("bgen", "bgen", path)
    with _reporting_damage(path, "in its header"):
        reader = bgen.BgenReader(str(path.absolute()), delay_parsing=True)
    with closing(reader), open_file(path) as file:
        samples = reader.header.nsamples
        check_sample_count(path, samples)
        with _reporting_damage(path, "in its header"):
            names = reader.samples if reader.header.has_sample_ids else None
        sample_sheet = _read_samples(path, sample_file, names, samples, context)
        records = _records(path, reader, file.fileno(), context)
        batch_size = batch_rows(8 * samples)
        batches = iter(lambda: list(islice(records, batch_size)), [])
        variants = context.pool.map(lambda batch: _decode(path, batch, context), batches)
        yield replace(sample_sheet, variants=variants)


@contextmanager
def _reporting_damage(path: Path, where: str) -> Iterator[None]:
    """Turn the bgen library's errors into an InputError that says `where` the damage is."""
    # The library logs through the root logger, which installs a handler for good if it has none.
    stand_in = None if logging.root.handlers else logging.lastResort
    if stand_in:
        logging.root.addHandler(stand_in)
    try:
        yield
    except (ValueError, RuntimeError, IndexError, OverflowError, OSError) as error:
        raise InputError(
            f"{path} is truncated or damaged {where} ({error}). Copy it again."
        ) from error
    finally:
        if stand_in:
            logging.root.removeHandler(stand_in)


def _read_samples(
    path: Path, sample_file: list[Path], names: list[str] | None, samples: int, context: ReadContext
) -> Genotypes:
    """Return a BGEN's samples, without variants: from the .sample, its header, or numbered."""
    if not samples:
        raise InputError(f"{path} has no samples. Give a BGEN with genotypes.")
    if sample_file:
        sample_sheet = oxford.read_samples(sample_file[0], "bgen", context)
        if len(sample_sheet.samples) != samples:
            raise InputError(
                f"{path} has {samples:,} samples, but {sample_file[0]} names "
                f"{len(sample_sheet.samples):,}. Give its own .sample with --sample-file."
            )
        if (
            names
            and names != sample_sheet.samples
            and sorted(names) == sorted(sample_sheet.samples)
        ):
            raise InputError(
                f"{sample_file[0]} has the samples in another order than {path}. Give its own "
                ".sample with --sample-file, or remove that one."
            )
        return sample_sheet
    if not names:
        context.notes["samples without names, numbered from 1: see --sample-file"] += samples
    numbers = [str(n + 1) for n in range(samples)]
    return Genotypes(format="bgen", samples=names or numbers, has_names=bool(names), variants=())


def _records(
    path: Path, reader: Any, descriptor: int, context: ReadContext
) -> Iterator[_BgenRecord]:
    """Yield the file's variants with their probabilities, less those outside the regions."""
    total = reader.header.nvariants
    regions = context.regions
    states_sizes = reader.header.layout == 2 and reader.header.compression is not None
    samples = reader.header.nsamples
    file_bytes = path.stat().st_size
    for number in range(1, total + 1):
        with _reporting_damage(path, f"at variant {number:,}"):
            variant = next(reader)
            if number == total and variant.next_variant_offset < file_bytes:
                raise ValueError("more follows, though its header counts no more variants")
            ids = variant.rsid, variant.varid
            contig = oxford.find_contig_name(variant.chrom, ids) or oxford.use_default_contig(
                context
            )
            span = span_on(contig, regions)
            if regions and not (span and span[0] <= variant.pos <= span[1]):
                context.skipped_contigs[contig] = None
                continue
            first, *others = alleles = variant.alleles
            if variant.next_variant_offset > file_bytes:
                raise ValueError("its block ends beyond the file")
            if states_sizes:
                _check_block_size(descriptor, variant, alleles, samples)
            name = next((name for name in ids if name not in ("", ".")), ".")
            site = oxford.choose_ref(Site(contig, variant.pos, name, first, others), context)
            record = _make_record(site, variant)
        context.advance(number / total)
        yield record


def _make_record(site: Site, variant: Any) -> _BgenRecord:
    """Decode a variant's probabilities. Those of a sample of ploidy 0 are unknown."""
    ploidy = variant.ploidy
    if not ploidy.any():
        return _BgenRecord(site, np.full((len(ploidy), len(site.alts) + 1), np.nan), ploidy, False)
    probabilities = variant.probabilities
    probabilities[ploidy == 0] = np.nan
    return _BgenRecord(site, probabilities, ploidy, variant.is_phased)


def _check_block_size(descriptor: int, variant: Any, alleles: list[str], samples: int) -> None:
    """Check the size that a block claims once inflated, which the library allocates on trust."""
    labels = "".join([variant.varid, variant.rsid, variant.chrom, *alleles]).encode()
    # Each label has its length before it. Then come the position and the number of alleles.
    block = variant.fileoffset + len(labels) + 3 * 2 + len(alleles) * 4 + 4 + 2
    # A block begins with its stored size, and then the inflated one.
    claimed = int.from_bytes(os.pread(descriptor, 4, block + 4), "little")
    # That is room for every genotype's probability at 32 bits, and for polyploids as well.
    limit = min(MAX_RECORD_BYTES, 256 * len(alleles) ** 2 * (samples + 1))
    if claimed > limit:
        raise ValueError(f"its block claims {size(claimed)}, and the limit is {size(limit)}")


def _decode(path: Path, batch: list[_BgenRecord], context: ReadContext) -> VariantBatch:
    """Call the genotypes of some records, and convert them to a batch of variants."""
    calls = (_call_genotypes(record, context) for record in batch)
    alleles, uncertain, phased = map(np.array, zip(*calls, strict=True))
    sites = [record.site for record in batch]
    return oxford.as_variants(path, sites, dosages.HardCalls(alleles, uncertain), phased, context)


def _call_genotypes(record: _BgenRecord, context: ReadContext) -> tuple[Array, Flags, Flags]:
    """Call one variant. Returns each sample's alleles, and flags for uncertain and phased calls."""
    site, probabilities, ploidy, is_phased = record
    samples = len(ploidy)
    alts = len(site.alts)
    haploid = ploidy == 1
    if ploidy.max() > 2 or not alts:
        cause = "calls of more than two alleles" if alts else "only one allele"
        raise InputError(
            f"The BGEN's variant at {site.contig}:{site.position} has {cause}, which dscan does "
            "not read. Take it out, as with `bgenix` or `plink2 --export bgen-1.2`."
        )
    if not is_phased:
        called = dosages.from_probabilities(probabilities, alts, haploid, context.options)
        return *called, np.zeros(samples, np.bool_)
    copies = probabilities.reshape(samples, -1, alts + 1)
    dosage = copies[:, 0, 1:] + np.nan_to_num(copies[:, 1:, 1:]).sum(axis=1)
    alleles, uncertain = dosages.from_dosages(dosage, haploid, context.options)
    # Two haplotypes of 0.5 each have the dosage of a heterozygote, but not its phase.
    likeliest = np.where(copies.max(axis=2) > 0.5, copies.argmax(axis=2), MISSING)[:, [0, -1]]
    phased = ~haploid & (alleles[:, 0] >= 0) & (np.sort(likeliest) == alleles).all(axis=1)
    return np.where(phased[:, None], likeliest, alleles).astype(np.int16), uncertain, phased
