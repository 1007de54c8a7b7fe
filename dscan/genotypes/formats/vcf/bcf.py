"""BCF, through cyvcf2."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Columns, Flags
from dscan.fs import bgzf
from dscan.fs.streams import head_of, open_file
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.formats.alleles import ABSENT, MISSING, Site, from_alleles
from dscan.genotypes.formats.reading import ReadContext, batch_rows, import_extra
from dscan.genotypes.formats.vcf import fields
from dscan.genotypes.formats.vcf.index import VcfIndex, find_index, span_on
from dscan.machine.threads import Pool
from dscan.messages.errors import InputError
from dscan.options import ReadOptions, Region
from dscan.options.limits import MAX_POSITION


class _BcfRecord(NamedTuple):
    """The parts of a BCF record that dscan needs, copied out of htslib's buffers."""

    site: Site
    calls: NDArray[np.int16] | None
    """[sample, copy], with one more column for whether the call is phased."""
    in_phase_set: Flags | None
    keys: set[str]
    values: Columns
    """The values of the FORMAT keys that `fields.amend_calls` needs."""


def recognise(path: Path) -> bool:
    """Tell whether a file starts like a BCF."""
    return head_of(path).startswith(b"BCF\2")


@contextmanager
def read(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open a BCF. If it has an index, only the regions that are asked for are read."""
    (path,) = files
    if not recognise(path):
        raise InputError(f"{path} does not start like a BCF. Leave out --format.")
    cyvcf2 = import_extra("cyvcf2", "bcf", path)
    # htslib would print its own account of a failure beside the error raised here.
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    regions = context.regions
    size = path.stat().st_size
    index = find_index(path) if regions else None
    with open_file(path) as file, _link_with_index(path, index) as link:
        with _reporting_damage(path):
            # A copy of the descriptor shares its position, which tells how much has been read.
            opened = cyvcf2.VCF(link or os.dup(file.fileno()))
        with closing(opened):
            samples = list(opened.samples)
            if not samples:
                raise InputError(f"{path} has no samples. Give a BCF with genotypes.")
            records = iter(opened)
            if index and not _has_position_0(path, index, opened.seqnames, regions):
                context.skipped_contigs.update(dict.fromkeys(opened.seqnames))
                wanted = [(name, span_on(name, regions)) for name in opened.seqnames]
                queries = [_format_region(name, *bounds) for name, bounds in wanted if bounds]
                records = (record for query in queries for record in opened(query))

            def batches() -> Iterator[list[_BcfRecord]]:
                """Yield copies of the records in batches, and report the progress."""
                batch_size = batch_rows(len(samples))
                while True:
                    with _reporting_damage(path):
                        batch = [
                            _copy_record(record, context.options)
                            for record in islice(records, batch_size)
                        ]
                    if not batch:
                        return
                    context.advance(os.lseek(file.fileno(), 0, os.SEEK_CUR) / size)
                    yield batch

            variants = context.pool.map(
                lambda batch: _decode(path, batch, len(samples), context), batches()
            )
            yield Genotypes(format="bcf", samples=samples, variants=variants)


@contextmanager
def _link_with_index(path: Path, index: VcfIndex | None) -> Iterator[str | None]:
    """Provide a temporary link to an indexed BCF, with its index beside it; None without one.

    cyvcf2 uses the index of a BCF only if the file's name ends in .bcf.
    """
    if index is None:
        yield None
        return
    with tempfile.TemporaryDirectory() as folder:
        link = f"{folder}/input.bcf"
        os.symlink(path.resolve(), link)
        os.symlink(index.path.resolve(), f"{link}.csi")
        yield link


def _has_position_0(path: Path, index: VcfIndex, contigs: list[str], regions: list[Region]) -> bool:
    """Tell whether a region holds a record at POS 0, which no query of htslib's returns."""
    with open_file(path) as file, _reporting_damage(path):
        for name, bins in zip(contigs, index.bins, strict=False):
            bounds = span_on(name, regions)
            if any(bins.values()) and bounds and not bounds[0]:
                first = min(span for spans in bins.values() for span in spans)
                start = next(bgzf.spans(file, [first], Pool(), 1 << 16))
                # After a record's two lengths and its contig comes POS less 1.
                if start[12:16] == b"\xff" * 4:
                    return True
    return False


def _format_region(contig: str, low: int, high: int) -> str:
    """Format a contig and a range of positions as a region for htslib."""
    name = f"{{{contig}}}" if ":" in contig else contig
    return name if high >= MAX_POSITION and low <= 1 else f"{name}:{max(low, 1)}-{max(high, 1)}"


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Turn cyvcf2's errors into an InputError that calls the BCF damaged."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # cyvcf2 raises nothing more particular.
        raise InputError(
            f"{path} is truncated or damaged, or is compressed by other than BGZF ({error}). "
            "Copy it again, or write it with `bcftools view -Ob`."
        ) from error


def _copy_record(record: Any, options: ReadOptions) -> _BcfRecord:
    """Copy the labels, calls and needed FORMAT values out of a record of cyvcf2's."""
    failed = record.FILTER is not None
    site = Site(record.CHROM, record.start + 1, record.ID or ".", record.REF, record.ALT, failed)
    keys = set(record.FORMAT)
    in_phase_set = None
    for name in {"PS", "PSL"}.intersection(keys):
        values = record.format(name)
        if values.dtype.kind in "SU":
            in_phase_set = np.char.strip(values.astype(str), ".,") != ""
        else:
            in_phase_set = values[:, 0] >= 0
    needed = {key: _as_floats(record.format(key)) for key in fields.keys_to_read(keys, options)}
    calls = record.genotype.array() if "GT" in keys else None
    return _BcfRecord(site, calls, in_phase_set, keys, needed)


def _as_floats(values: NDArray[Any]) -> NDArray[np.float32]:
    """Convert FORMAT values to floats, with NaN for missing values and padding.

    htslib makes those negative among integers.
    """
    if values.dtype.kind not in "if":
        raise ValueError("the header declares a depth, quality or dosage as text")
    with np.errstate(invalid="ignore"):
        return np.where(values >= 0, values, np.nan).astype(np.float32)


def _decode(
    path: Path, batch: list[_BcfRecord], samples: int, context: ReadContext
) -> VariantBatch:
    """Convert BCF records to a batch of variants, after applying depths and dosages."""
    ploidy = max(1 if record.calls is None else record.calls.shape[1] - 1 for record in batch)
    alleles = np.full((len(batch), samples, max(ploidy, 2)), ABSENT, np.int16)
    phased, in_phase_set = np.zeros((2, len(batch), samples), np.bool_)
    note_counts = []
    for offset, (site, calls, has_set, keys, values) in enumerate(batch):
        if calls is None:
            alleles[offset, :, 0] = MISSING
        else:
            for copy in range(calls.shape[1] - 1):
                alleles[offset, :, copy] = calls[:, copy]
            phased[offset] = calls[:, -1]
        if has_set is not None:
            in_phase_set[offset] = has_set
        note_counts.append(
            fields.amend_calls(
                alleles[offset], phased[offset], len(site.alts), keys, values, context.options
            )
        )
    return from_alleles(
        path,
        [record.site for record in batch],
        alleles,
        keep_half_calls=context.keeps_half_calls,
        phased=phased,
        in_phase_set=in_phase_set,
        note_counts=note_counts,
    )
