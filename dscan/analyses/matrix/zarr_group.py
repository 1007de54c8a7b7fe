"""A matrix of correlations as a Zarr group, with its variants under the VCF Zarr names."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from dscan.analyses.matrix.text import REMEDY
from dscan.arrays import Array, Columns
from dscan.fs import LocalFolder, reading
from dscan.fs.targets import InputPaths, check_output_path
from dscan.genotypes.store.arrays import Appender
from dscan.genotypes.store.layout import LABEL_CHUNK, MATRIX_ATTRIBUTE, description_at
from dscan.messages.display import listing
from dscan.messages.errors import Damaged, DscanError, InputError

FORMAT_VERSION = 1

_ARRAY_OF_COLUMN = {
    "index": "variant_index",
    "pos": "variant_position",
    "id": "variant_id",
    "counted_allele": "variant_counted_allele",
    "frequency": "variant_frequency",
    "missing_rate": "variant_missing_rate",
}
_ARRAY_OF_COLUMN |= {name: f"variant_{name}" for name in ("stats_line", "allele_match", "z")}
_VARIANT_ARRAYS = (*_ARRAY_OF_COLUMN.values(), "variant_contig", "variant_allele")
_GROUP_ENTRIES = {"zarr.json", "r", "contig_id", "sample_id"}
_GROUP_ENTRIES |= {name + suffix for name in _VARIANT_ARRAYS for suffix in ("", "_b")}


@dataclass
class _ZarrCells:
    """The cells of a Zarr array, which are read and written by slices.

    Zarr goes on with a write that is interrupted. So writes run on a pool, whose closing waits for
    them to end.
    """

    r: "zarr.Array[Any]"
    pool: ThreadPoolExecutor

    def __getitem__(self, where: tuple[slice, slice]) -> Any:
        """Read a rectangle of cells."""
        return self.r[where]

    def __setitem__(self, where: tuple[slice, slice], values: Array) -> None:
        """Write a rectangle of cells."""
        self.pool.submit(self.r.__setitem__, where, values).result()


def check_group(path: Path, inputs: InputPaths, overwrite: bool) -> None:
    """Refuse an output path unless it is vacant, or holds only a matrix that may be replaced."""
    folder = LocalFolder(path)
    if not folder.is_vacant() and description_at(folder, MATRIX_ATTRIBUTE) is None:
        raise InputError(
            f"{path} holds something that is not an LD matrix, which dscan will not replace. "
            "Choose another path."
        )
    check_output_path(folder, inputs, _GROUP_ENTRIES)
    if folder.is_vacant():
        return
    if not overwrite:
        raise InputError(f"{path} exists. Choose another path, or replace it with --overwrite.")
    if foreign := sorted(set(os.listdir(path)) - _GROUP_ENTRIES):
        raise InputError(
            f"{path} also holds {listing(foreign, 3)}, which dscan did not write. Move that "
            "away, or choose another path."
        )


@contextmanager
def draft_cells(
    draft: Path, summary: dict[str, Any], samples: Array, chunk: int
) -> Iterator[_ZarrCells]:
    """Create a draft Zarr group with the variants' labels, and yield the cells of r to fill.

    The chunks of r that an earlier run has written are kept, if they can be read.
    """
    info = summary["info"]
    earlier_chunks = draft.with_name("chunks")
    with suppress(OSError):
        (draft / "r/c").rename(earlier_chunks)
    shutil.rmtree(draft, ignore_errors=True)
    description = {"format_version": FORMAT_VERSION, "id": summary["id"], **info}
    group = zarr.create_group(draft, zarr_format=3, attributes={MATRIX_ATTRIBUTE: description})
    _write_labels(group, summary["variants"], samples)
    r = group.create_array(
        "r",
        shape=info["shape"],
        dtype=info["dtype"],
        chunks=tuple(min(chunk, length) for length in info["shape"]),
        # A chunk that is lost must not read as variants without LD.
        fill_value=np.nan,
        compressors=ZstdCodec(level=1, checksum=True),
        dimension_names=("variants", "variants_b"),
        config={"write_empty_chunks": True},
    )
    if earlier_chunks.exists():
        _delete_unreadable_chunks(r, earlier_chunks.rename(draft / "r/c"))
    with ThreadPoolExecutor(1) as pool:
        yield _ZarrCells(r, pool)


def _delete_unreadable_chunks(array: "zarr.Array[Any]", chunk_folder: Path) -> None:
    """Delete each file among an array's chunks that is damaged, or is not one of its chunks."""
    for file in chunk_folder.glob("*/*"):
        try:
            array.blocks[int(file.parent.name), int(file.name)]
        except (ValueError, RuntimeError, IndexError):
            file.unlink()


def read_matrix(path: Path, id: str) -> Array:
    """Read all of r from a Zarr group, which must still hold the matrix with that `id`."""
    with reading(path):
        description = description_at(LocalFolder(path), MATRIX_ATTRIBUTE) or {}
        if description.get("id") != id:
            raise DscanError(
                f"{path} was removed or replaced before this matrix was read. Make it again, or "
                "open the new one with xarray."
            )
        with _reporting_damage(path):
            return _read_array(path / "r", *description["shape"])


def read_variants(path: Path, description: Mapping[str, Any]) -> list[Columns]:
    """Read the table of the rows' variants, and that of the columns' if it differs."""
    tables = []
    with _reporting_damage(path):
        contigs = _read_array(path / "contig_id")
        for suffix, count in zip(("", "_b"), description["shape"], strict=True):
            table = {
                name: _read_array(path / f"{_ARRAY_OF_COLUMN[name]}{suffix}", count)
                for name in ("pos", "id", "frequency")
            }
            table["chrom"] = contigs[_read_array(path / f"variant_contig{suffix}", count)]
            table["ref"], table["alt"] = _read_array(path / f"variant_allele{suffix}", count, 2).T
            tables.append(table)
    rows, columns = tables
    return [rows] if all(np.array_equal(rows[name], columns[name]) for name in rows) else tables


def _read_array(path: Path, *shape: int) -> Array:
    """Read a whole array, which must have `shape` if that is given."""
    array = zarr.open_array(path, mode="r")
    if shape and array.shape != shape:
        raise ValueError(f"{path.name} has the shape {array.shape}, and not {shape}")
    # Zarr would read a lost chunk as the fill value.
    if array.nchunks_initialized < array.nchunks:
        raise ValueError(f"{path.name} lacks a chunk")
    return np.asarray(array[:])


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Turn what Zarr and its codecs raise for a damaged group into one error."""
    try:
        yield
    except (FileNotFoundError, ValueError, TypeError, LookupError, RuntimeError) as error:
        raise Damaged(f"{path} is damaged ({error!s:.200}). {REMEDY}") from error


def _write_labels(
    group: zarr.Group, variants: Sequence[Mapping[str, Array]], samples: Array
) -> None:
    """Write the arrays that describe the rows' and columns' variants, and the samples."""

    def write_array(name: str, values: Array, *dimensions: str) -> None:
        """Write one array of labels into the group."""
        chunk = min(len(values), LABEL_CHUNK), *values.shape[1:]
        dtype = str if values.dtype.kind == "T" else values.dtype
        array = Appender(group, name, dtype, chunk, dimensions)
        array.append(values)
        array.close()

    contigs: dict[str, int] = {}
    for suffix, table in (("", variants[0]), ("_b", variants[-1])):
        dimension = f"variants{suffix}"
        for column, name in _ARRAY_OF_COLUMN.items():
            if column in table:
                write_array(name + suffix, table[column], dimension)
        codes = [contigs.setdefault(name, len(contigs)) for name in table["chrom"].tolist()]
        write_array(f"variant_contig{suffix}", np.array(codes, np.int32), dimension)
        alleles = np.stack([table["ref"], table["alt"]], axis=1)
        write_array(f"variant_allele{suffix}", alleles, dimension, "alleles")
    write_array("contig_id", np.array(list(contigs), "T"), "contigs")
    write_array("sample_id", samples, "samples")
