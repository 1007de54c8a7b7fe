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
from dscan.genotypes.calls import Genotypes, Variants
from dscan.genotypes.formats.alleles import ABSENT, MISSING, Site, from_alleles
from dscan.genotypes.formats.reading import Reading, batch_rows, check_sample_count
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
_READ = (*_NEEDED, "call_genotype", "variant_id", "variant_filter", "filter_id")
_ALL = (*_READ, "call_genotype_phased", "call_PS")
_FIELDS = tuple(f"call_{key}" for key in (*fields.DEPTH_KEYS, "GQ", *fields.DOSAGE_KEYS))
_MOST_ROWS = {"sample_id": MAX_SAMPLES, "contig_id": MAX_CONTIGS, "filter_id": MAX_ALLELES}
_MOST_VARIANTS_AT_ONCE = 1 << 17
_Batch = tuple[list[Site], Columns]


def recognise(path: Path) -> bool:
    if path.is_dir():
        return any((path / name).exists() for name in (".zgroup", "zarr.json", "call_genotype"))
    with open_file(path) as file:
        return file.read(4) == b"PK\3\4"


def used_files(path: Path, options: ReadOptions) -> list[Path]:
    """The files of a folder that decide what an import stores. Other fields can be far larger."""
    keys = fields.keys_to_read(_keys(one.name for one in path.iterdir()), options)
    names = [
        *_ALL,
        *(f"call_{key}" for key in keys if options.min_dp or key not in fields.DEPTH_KEYS),
    ]
    return [file for name in names for file in sorted((path / name).rglob("*")) if file.is_file()]


def _keys(arrays: Iterable[str]) -> set[str]:
    """The FORMAT keys that those arrays stand for."""
    return {name.removeprefix("call_").replace("genotype", "GT") for name in arrays}


@contextmanager
def read(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    # Zarr is slow to import, and a scan of a store has no use for it.
    from dscan.genotypes.store.foreign import open_arrays

    (path,) = files
    with open_arrays(path, (*_ALL, *_FIELDS)) as arrays:
        keys = _keys(arrays)
        needed = fields.keys_to_read(keys, reading.options)
        chief = next(
            (f"call_{key}" for key in ("genotype", *fields.DOSAGE_KEYS) if f"call_{key}" in arrays),
            None,
        )
        if not chief:
            raise InputError(
                f"{path} has no genotypes: it lacks the array call_genotype. Give a VCF Zarr with "
                "samples and GT. A dscan store needs no import: give it to a scan."
            )
        shape = arrays[chief].shape
        for name, array in arrays.items():
            _check_size(path, name, array)
        for name in _NEEDED:
            rows = {"sample": shape[1:2], "variant": shape[:1]}.get(name.partition("_")[0])
            if (
                ("GT" in keys and len(shape) != 3)
                or name not in arrays
                or rows not in (None, arrays[name].shape[:1])
            ):
                raise InputError(
                    f"{path} is incomplete: {name} is absent or does not fit call_genotype. "
                    "Copy it again, or write it again with vcf2zarr."
                )
        if not all(shape[1:]):
            raise InputError(f"{path} has no samples. Give a VCF Zarr with genotypes.")

        def decode_batch(batch: _Batch) -> Variants:
            sites, calls = batch
            sets, rows = calls.get("call_PS"), (len(sites), shape[1])
            alleles = calls.get("call_genotype", np.full((*rows, 1), MISSING, np.int8))
            phased, noted = calls.get("call_genotype_phased", np.zeros(rows, np.bool_)), []
            if alleles.shape[2] == 1:
                alleles = np.concatenate([alleles, np.full_like(alleles, ABSENT)], axis=2)
            numbers = {key: _numbers(calls[f"call_{key}"]) for key in needed}
            for row, site in enumerate(sites):
                values = {key: own[row] for key, own in numbers.items()}
                noted.append(
                    fields.amend(
                        alleles[row], phased[row], len(site.alts), keys, values, reading.options
                    )
                )
            return from_alleles(
                path,
                sites,
                alleles,
                keep_half_calls=reading.keeps_half_calls,
                phased=phased,
                in_phase_set=None if sets is None else _is_set(sets),
                noted=noted,
            )

        names = [chief, "call_genotype_phased", "call_PS", *(f"call_{key}" for key in needed)]
        batches = _batches(path, arrays, [n for n in dict.fromkeys(names) if n in arrays], reading)
        yield Genotypes(
            format="vcz",
            samples=as_texts(arrays["sample_id"][:]),
            variants=reading.pool.map(decode_batch, batches),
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
    return [decode(value) if isinstance(value, bytes) else str(value) for value in values.tolist()]


def _is_set(values: Array) -> Flags:
    values = values.reshape(*values.shape[:2], -1)[..., 0]
    return values >= 0 if values.dtype.kind in "if" else (values != ".") & (values != "")


def _numbers(values: Array) -> Array:
    """[variant, sample, value], with NaN for what is missing or padding."""
    values = values.reshape(*values.shape[:2], -1)
    with np.errstate(invalid="ignore"):
        return np.where(values >= 0, values, np.nan).astype(np.float32)


def _batches(
    path: Path, arrays: Mapping[str, Any], names: list[str], reading: Reading
) -> Iterator[_Batch]:
    variants, samples = arrays[names[0]].shape[:2]
    # A chunk is inflated whole for any part of it, so as much of one is taken as memory allows.
    row_bytes = sum(
        math.prod(arrays[n].shape[1:]) * max(2, arrays[n].dtype.itemsize) for n in names
    )
    step = max(
        1, min(arrays[names[0]].chunks[0], reading.memory // 8 // row_bytes, _MOST_VARIANTS_AT_ONCE)
    )
    contigs, regions, size = as_texts(arrays["contig_id"][:]), reading.regions, batch_rows(samples)
    for start in range(0, variants, step):
        rows = slice(start, min(start + step, variants))
        sites = _sites(path, arrays, rows, contigs)
        reading.advance(rows.stop / variants)
        if regions and not any(span_on(name, regions) for name in {s.contig for s in sites}):
            reading.contigs_passed.update(dict.fromkeys(site.contig for site in sites))
            continue
        calls = {name: arrays[name][rows] for name in names}
        for first in range(0, len(sites), size):
            part = slice(first, first + size)
            yield sites[part], {name: values[part].copy() for name, values in calls.items()}
        del calls


def _sites(path: Path, arrays: Mapping[str, Any], rows: slice, contigs: list[str]) -> list[Site]:
    codes, positions = arrays["variant_contig"][rows], arrays["variant_position"][rows]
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
