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
from dscan.genotypes.calls import Genotypes, Variants
from dscan.genotypes.formats import dosages, oxford
from dscan.genotypes.formats.alleles import MISSING, Site
from dscan.genotypes.formats.reading import Reading, batch_rows, check_sample_count, require
from dscan.genotypes.formats.vcf.index import span_on
from dscan.messages.display import size
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_RECORD_BYTES

_MAGIC = slice(16, 20)


class _Record(NamedTuple):
    site: Site
    chances: Array
    """[sample, genotype]; or if it is phased, each haplotype's alleles in turn."""
    ploidy: Codes
    is_phased: bool


def recognise(path: Path) -> bool:
    head = head_of(path)
    # Text has no zero bytes there, and the oldest files have zeros for the format's name.
    is_named = head[_MAGIC] == b"bgen" and b"\0" in head[:16]
    return is_named or (path.suffix == ".bgen" and head[_MAGIC] == bytes(4))


@contextmanager
def read(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    path, *sample_file = files
    with open_file(path) as file:
        if file.read(20)[_MAGIC] not in (b"bgen", bytes(4)):
            raise InputError(
                f"{path} does not start like a BGEN. Decompress it if it is compressed, or else "
                "copy it again."
            )
    bgen = require("bgen", "bgen", path)
    with _library(path, "in its header"):
        reader = bgen.BgenReader(str(path.absolute()), delay_parsing=True)
    with closing(reader), open_file(path) as file:
        samples = reader.header.nsamples
        check_sample_count(path, samples)
        with _library(path, "in its header"):
            names = reader.samples if reader.header.has_sample_ids else None
        people = _people(path, sample_file, names, samples, reading)
        records = _records(path, reader, file.fileno(), reading)
        batches = iter(lambda: list(islice(records, batch_rows(8 * samples))), [])
        yield replace(
            people, variants=reading.pool.map(lambda b: _decode(path, b, reading), batches)
        )


@contextmanager
def _library(path: Path, place: str) -> Iterator[None]:
    # The library logs through the root logger, which installs a handler for good if it has none.
    stand_in = None if logging.root.handlers else logging.lastResort
    if stand_in:
        logging.root.addHandler(stand_in)
    try:
        yield
    except (ValueError, RuntimeError, IndexError, OverflowError, OSError) as error:
        raise InputError(
            f"{path} is truncated or damaged {place} ({error}). Copy it again."
        ) from error
    finally:
        if stand_in:
            logging.root.removeHandler(stand_in)


def _people(
    path: Path, sample_file: list[Path], names: list[str] | None, samples: int, reading: Reading
) -> Genotypes:
    if not samples:
        raise InputError(f"{path} has no samples. Give a BGEN with genotypes.")
    if sample_file:
        people = oxford.read_samples(sample_file[0], "bgen", reading)
        if len(people.samples) != samples:
            raise InputError(
                f"{path} has {samples:,} samples, but {sample_file[0]} names "
                f"{len(people.samples):,}. Give its own .sample with --sample-file."
            )
        if names and names != people.samples and sorted(names) == sorted(people.samples):
            raise InputError(
                f"{sample_file[0]} has the samples in another order than {path}. Give its own "
                ".sample with --sample-file, or remove that one."
            )
        return people
    if not names:
        reading.notes["samples without names, numbered from 1: see --sample-file"] += samples
    numbers = [str(n + 1) for n in range(samples)]
    return Genotypes(format="bgen", samples=names or numbers, has_names=bool(names), variants=())


def _records(path: Path, reader: Any, descriptor: int, reading: Reading) -> Iterator[_Record]:
    total, regions = reader.header.nvariants, reading.regions
    states_sizes = reader.header.layout == 2 and reader.header.compression is not None
    samples = reader.header.nsamples
    file_bytes = path.stat().st_size
    for number in range(1, total + 1):
        with _library(path, f"at variant {number:,}"):
            variant = next(reader)
            ids = variant.rsid, variant.varid
            contig = oxford.contig_in(variant.chrom, ids) or oxford.no_contig(reading)
            span = span_on(contig, regions)
            if regions and not (span and span[0] <= variant.pos <= span[1]):
                reading.contigs_passed[contig] = None
                continue
            first, *others = alleles = variant.alleles
            if variant.next_variant_offset > file_bytes:
                raise ValueError("its block ends beyond the file")
            if states_sizes:
                _check_block(descriptor, variant, alleles, samples)
            name = next((name for name in ids if name not in ("", ".")), ".")
            site = oxford.with_ref(Site(contig, variant.pos, name, first, others), reading)
            record = _Record(site, variant.probabilities, variant.ploidy, variant.is_phased)
        reading.advance(number / total)
        yield record


def _check_block(descriptor: int, variant: Any, alleles: list[str], samples: int) -> None:
    """Check the size that a block claims once inflated, which the library allocates on trust."""
    labels = "".join([variant.varid, variant.rsid, variant.chrom, *alleles]).encode()
    # Each label has its length before it. Then come the position and the number of alleles.
    block = variant.fileoffset + len(labels) + 3 * 2 + len(alleles) * 4 + 4 + 2
    # A block begins with its stored size, and then the inflated one.
    claimed = int.from_bytes(os.pread(descriptor, 4, block + 4), "little")
    # That is room for every genotype's probability at 32 bits, and for polyploids as well.
    most = min(MAX_RECORD_BYTES, 256 * len(alleles) ** 2 * (samples + 1))
    if claimed > most:
        raise ValueError(f"its block claims {size(claimed)}, and the limit is {size(most)}")


def _decode(path: Path, batch: list[_Record], reading: Reading) -> Variants:
    alleles, uncertain, phased = map(
        np.array, zip(*(_call(one, reading) for one in batch), strict=True)
    )
    sites = [record.site for record in batch]
    return oxford.as_variants(path, sites, dosages.Called(alleles, uncertain), phased, reading)


def _call(record: _Record, reading: Reading) -> tuple[Array, Flags, Flags]:
    """Each sample's alleles, and whether they are uncertain, and phased."""
    site, chances, ploidy, is_phased = record
    samples, alts, haploid = len(ploidy), len(site.alts), ploidy == 1
    if ploidy.max() > 2 or not alts:
        cause = "calls of more than two alleles" if alts else "only one allele"
        raise InputError(
            f"The BGEN's variant at {site.contig}:{site.position} has {cause}, which dscan does "
            "not read. Take it out, as with `bgenix` or `plink2 --export bgen-1.2`."
        )
    if not is_phased:
        called = dosages.from_probabilities(chances, alts, haploid, reading.options)
        return *called, np.zeros(samples, np.bool_)
    copies = chances.reshape(samples, -1, alts + 1)
    dosage = copies[:, 0, 1:] + np.nan_to_num(copies[:, 1:, 1:]).sum(axis=1)
    alleles, uncertain = dosages.from_dosages(dosage, haploid, reading.options)
    # Two haplotypes of 0.5 each have the dosage of a heterozygote, but not its phase.
    likeliest = np.where(copies.max(axis=2) > 0.5, copies.argmax(axis=2), MISSING)[:, [0, -1]]
    phased = ~haploid & (alleles[:, 0] >= 0) & (np.sort(likeliest) == alleles).all(axis=1)
    return np.where(phased[:, None], likeliest, alleles).astype(np.int16), uncertain, phased
