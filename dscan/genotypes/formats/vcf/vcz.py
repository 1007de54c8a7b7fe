"""VCF Zarr, as bio2zarr writes it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dscan.arrays import Array, Columns, Flags
from dscan.fs.streams import decode, open_file
from dscan.fs.text_limits import binary_size
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.formats.alleles import ABSENT, MISSING, Site, from_alleles
from dscan.genotypes.formats.reading import ReadContext, batch_rows, check_sample_count
from dscan.genotypes.formats.vcf import fields
from dscan.genotypes.formats.vcf.index import span_on
from dscan.messages.errors import InputError
from dscan.options import ReadOptions
from dscan.options.limits import (
    MAX_ALLELES,
    MAX_CONTIGS,
    MAX_POSITION,
    MAX_RECORD_BYTES,
    MAX_SAMPLES,
    MAX_VARIANTS,
)

_NEEDED = ("sample_id", "contig_id", "variant_contig", "variant_position", "variant_allele")
_ALWAYS_READ = (
    *_NEEDED,
    "call_genotype",
    "variant_id",
    "variant_filter",
    "filter_id",
    "call_genotype_phased",
    "call_PS",
)
_FORMAT_ARRAYS = tuple(f"call_{key}" for key in (*fields.DEPTH_KEYS, "GQ", *fields.DOSAGE_KEYS))
_MOST_ROWS = {"sample_id": MAX_SAMPLES, "contig_id": MAX_CONTIGS, "filter_id": MAX_ALLELES}
_MOST_VARIANTS_AT_ONCE = 1 << 17
_Batch = tuple[list[Site], Columns]


def recognise(path: Path) -> bool:
    """Tell whether `path` is a Zarr folder or a zip file, and so may be a VCF Zarr."""
    if path.is_dir():
        return any((path / name).exists() for name in (".zgroup", "zarr.json", "call_genotype"))
    with open_file(path) as file:
        return file.read(4) == b"PK\3\4"


def used_files(path: Path, options: ReadOptions) -> list[Path]:
    """List the files of a VCF Zarr folder that decide what an import stores.

    Its other fields can be far larger.
    """
    keys = fields.keys_to_read(_format_keys(child.name for child in path.iterdir()), options)
    names = [
        *_ALWAYS_READ,
        *(f"call_{key}" for key in keys if options.min_dp or key not in fields.DEPTH_KEYS),
    ]
    return [file for name in names for file in sorted((path / name).rglob("*")) if file.is_file()]


def _format_keys(arrays: Iterable[str]) -> set[str]:
    """Return the FORMAT keys that arrays of these names stand for."""
    return {name.removeprefix("call_").replace("genotype", "GT") for name in arrays}


@contextmanager
def read(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open a VCF Zarr in a folder or a zip file."""
    # Zarr is slow to import, and a scan of a store has no use for it.
    from dscan.genotypes.store.foreign import open_arrays

    (path,) = files
    with open_arrays(path, (*_ALWAYS_READ, *_FORMAT_ARRAYS)) as arrays:
        keys = _format_keys(arrays)
        needed = fields.keys_to_read(keys, context.options)
        calls_name = _check_arrays(path, arrays)
        wanted = [calls_name, "call_genotype_phased", "call_PS", *(f"call_{key}" for key in needed)]
        names = [name for name in dict.fromkeys(wanted) if name in arrays]
        samples = as_texts(arrays["sample_id"][:])
        variants = context.pool.map(
            lambda batch: _decode(path, batch, len(samples), keys, context),
            _batches(path, arrays, names, context),
        )
        yield Genotypes(format="vcz", samples=samples, variants=variants)


def _check_arrays(path: Path, arrays: Mapping[str, Any]) -> str:
    """Check that the arrays fit together, and return the name of the one with the genotypes."""
    candidates = (f"call_{key}" for key in ("genotype", *fields.DOSAGE_KEYS))
    calls_name = next((name for name in candidates if name in arrays), None)
    if not calls_name:
        raise InputError(
            f"{path} has no genotypes: it lacks the array call_genotype. Give a VCF Zarr with "
            "samples and GT. A dscan store needs no import: give it to a scan."
        )
    for name, array in arrays.items():
        _check_size(path, name, array)
    shape = arrays[calls_name].shape
    lacks_copies = calls_name == "call_genotype" and len(shape) != 3
    for name in _NEEDED:
        length = {"sample": shape[1:2], "variant": shape[:1]}.get(name.partition("_")[0])
        if lacks_copies or name not in arrays or length not in (None, arrays[name].shape[:1]):
            raise InputError(
                f"{path} is incomplete: {name} is absent or does not fit call_genotype. "
                "Copy it again, or write it again with vcf2zarr."
            )
    if not all(shape[1:]):
        raise InputError(f"{path} has no samples. Give a VCF Zarr with genotypes.")
    return calls_name


def _decode(
    path: Path, batch: _Batch, samples: int, keys: set[str], context: ReadContext
) -> VariantBatch:
    """Convert rows of the call arrays to a batch of variants, after applying depths and dosages."""
    sites, calls = batch
    shape = len(sites), samples
    alleles = calls.get("call_genotype", np.full((*shape, 1), MISSING, np.int8))
    if alleles.shape[2] == 1:
        alleles = np.concatenate([alleles, np.full_like(alleles, ABSENT)], axis=2)
    phased = calls.get("call_genotype_phased", np.zeros(shape, np.bool_))
    options = context.options
    floats = {key: _as_floats(calls[f"call_{key}"]) for key in fields.keys_to_read(keys, options)}
    note_counts = []
    for offset, site in enumerate(sites):
        values = {key: field[offset] for key, field in floats.items()}
        note_counts.append(
            fields.amend_calls(
                alleles[offset], phased[offset], len(site.alts), keys, values, options
            )
        )
    return from_alleles(
        path,
        sites,
        alleles,
        keep_half_calls=context.keeps_half_calls,
        phased=phased,
        in_phase_set=_flag_phase_sets(calls["call_PS"]) if "call_PS" in calls else None,
        note_counts=note_counts,
    )


def _check_size(path: Path, name: str, array: Any) -> None:
    """Refuse an array whose metadata claim more than any VCF holds."""
    most_rows = _MOST_ROWS.get(name, MAX_VARIANTS)
    # Only calls have a dimension of samples. Any others number alleles, copies or filters.
    samples = array.shape[1:2] if name.startswith("call") else ()
    others = array.shape[1 + len(samples) :]
    check_sample_count(path / name, max(samples, default=0))
    claim = None
    if array.shape[0] > most_rows:
        claim = f"{most_rows:,} rows"
    elif math.prod(others) > MAX_ALLELES:
        claim = f"{MAX_ALLELES:,} values for one variant or call"
    elif math.prod(array.shape[1:]) * array.dtype.itemsize > MAX_RECORD_BYTES:
        claim = f"{binary_size(MAX_RECORD_BYTES)} for one variant"
    if claim:
        raise InputError(
            f"{path / name} has more than {claim}, which is dscan's limit. Copy it again, or "
            "write it again with vcf2zarr."
        )


def as_texts(values: Array) -> list[str]:
    """Convert an array of strings or bytes to a list of strings."""
    return [decode(value) if isinstance(value, bytes) else str(value) for value in values.tolist()]


def _flag_phase_sets(values: Array) -> Flags:
    """Flag the [variant, sample] calls whose value of PS is not missing."""
    values = values.reshape(*values.shape[:2], -1)[..., 0]
    return values >= 0 if values.dtype.kind in "if" else (values != ".") & (values != "")


def _as_floats(values: Array) -> Array:
    """Convert a FORMAT field to [variant, sample, value] floats, with NaN for missing values."""
    values = values.reshape(*values.shape[:2], -1)
    with np.errstate(invalid="ignore"):
        return np.where(values >= 0, values, np.nan).astype(np.float32)


def _batches(
    path: Path, arrays: Mapping[str, Any], names: list[str], context: ReadContext
) -> Iterator[_Batch]:
    """Yield the sites of each batch, with its rows of the call arrays `names`.

    Chunks on contigs outside the regions are not read.
    """
    variants, samples = arrays[names[0]].shape[:2]
    # A chunk is inflated whole for any part of it, so as much of one is taken as memory allows.
    row_bytes = sum(
        math.prod(arrays[name].shape[1:]) * max(2, arrays[name].dtype.itemsize) for name in names
    )
    fitting = context.memory // 8 // row_bytes
    step = max(1, min(arrays[names[0]].chunks[0], fitting, _MOST_VARIANTS_AT_ONCE))
    contigs = as_texts(arrays["contig_id"][:])
    regions = context.regions
    batch_size = batch_rows(samples)
    for start in range(0, variants, step):
        rows = slice(start, min(start + step, variants))
        sites = _read_sites(path, arrays, rows, contigs)
        context.advance(rows.stop / variants)
        if regions and not any(span_on(name, regions) for name in {site.contig for site in sites}):
            context.skipped_contigs.update(dict.fromkeys(site.contig for site in sites))
            continue
        calls = {name: arrays[name][rows] for name in names}
        for first in range(0, len(sites), batch_size):
            part = slice(first, first + batch_size)
            yield sites[part], {name: values[part].copy() for name, values in calls.items()}
        del calls


def _read_sites(
    path: Path, arrays: Mapping[str, Any], rows: slice, contigs: list[str]
) -> list[Site]:
    """Read and check the labels of the records in `rows`."""
    codes = arrays["variant_contig"][rows]
    positions = arrays["variant_position"][rows]
    wrong = (codes < 0) | (codes >= len(contigs)) | (positions < 0) | (positions > MAX_POSITION)
    if wrong.any():
        raise InputError(
            f"{path}: variant {rows.start + int(wrong.argmax()):,} has no valid contig and "
            "position. Copy it again, or write it again with vcf2zarr."
        )
    ids = as_texts(arrays["variant_id"][rows]) if "variant_id" in arrays else ["."] * len(codes)
    failed = np.zeros(len(codes), np.bool_)
    if "variant_filter" in arrays and "filter_id" in arrays:
        failures = [name not in ("PASS", ".") for name in as_texts(arrays["filter_id"][:])]
        failed = (arrays["variant_filter"][rows] & np.array(failures, np.bool_)).any(axis=1)
    alleles = [as_texts(row) for row in arrays["variant_allele"][rows]]
    return [
        Site(contigs[code], position, name or ".", ref, [alt for alt in alts if alt], fails)
        for code, position, name, (ref, *alts), fails in zip(
            codes.tolist(), positions.tolist(), ids, alleles, failed.tolist(), strict=True
        )
    ]
