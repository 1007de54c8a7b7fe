"""Streams any reader's variants into a store."""

import logging
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from dscan.arrays import Bits, Columns, Offsets, count, row_bytes
from dscan.fs import Folder, unique
from dscan.fs.checksums import checksum, with_checksum
from dscan.fs.folder import is_lock
from dscan.fs.lock import check_still_locked, is_free, locked
from dscan.genotypes.calls import Genotypes, VariantBatch, sex_codes
from dscan.genotypes.chromosomes import non_autosomes
from dscan.genotypes.store import layout
from dscan.genotypes.store.arrays import Appender
from dscan.genotypes.store.soundness import faults_of_store
from dscan.machine.threads import Pool
from dscan.messages.errors import Damaged, DscanError, InputError
from dscan.version import __version__

logger = logging.getLogger(__name__)

_MOVING_MARK = "-moving"
_TEXT = np.dtypes.StringDType()


def ensure_store(
    folder: Folder,
    is_wanted: Callable[[dict[str, Any]], bool],
    overwrite: bool,
    write: Callable[[Path], None],
    is_reserved: bool = False,
) -> bool:
    """Write a store in `folder`, unless a sound one is there whose description `is_wanted`.

    `write` makes the store at a local path. Returns whether it was called. Of several processes one
    writes, and the others wait and then find it done. If the path `is_reserved` for this store,
    anything else there is a remnant of it, and is replaced.
    """

    def holds_wanted_store() -> bool:
        """Tell whether the folder's description is that of the wanted store."""
        description = layout.description_at(folder)
        return bool(description and is_wanted(description))

    def is_done() -> bool:
        """Tell whether the wanted store is there, undamaged, and need not be written again."""
        return not overwrite and holds_wanted_store() and not any(faults_of_store(folder))

    # A sound store may be another user's, and is then only read.
    if not any(is_lock(name) or name.startswith(layout.DRAFT) for name in folder.list()):
        with suppress(DscanError):
            if is_done():
                return False
        try:
            if not holds_wanted_store() and not is_reserved:
                _check_target(folder, overwrite)
        except InputError:
            # Another run may have begun to write since, and passed through any state.
            if is_free(folder) and not holds_wanted_store():
                _check_target(folder, overwrite)
    with folder.prepared(), locked(folder):
        must_write = not is_done()
        if must_write:
            if not holds_wanted_store() and not is_reserved:
                _check_target(folder, overwrite)
            elif holds_wanted_store() and not overwrite:
                logger.warning("The store %s is damaged, and is imported again.", folder)
            for draft in layout.drafts(folder):
                if not draft.endswith(_MOVING_MARK):
                    folder.remove(draft)
            with folder.scratch(f"{layout.DRAFT}{unique()}") as new_store:
                write(new_store)
                if not (
                    overwrite or is_reserved or holds_wanted_store() or _was_being_replaced(folder)
                ):
                    _check_same_arrays(folder, new_store)
                _move_in(folder, new_store)
        for draft in layout.drafts(folder):
            folder.remove(draft)
    return must_write


def _check_target(path: Folder, overwrite: bool) -> None:
    """Refuse to write over what is no store, or over another store without --overwrite."""
    if path.is_vacant() or layout.has_lost_its_description(path):
        return
    if layout.description_at(path) is not None:
        if not overwrite:
            raise InputError(
                f"{path} already holds a store of other genotypes. "
                "Choose another path, or replace it with --overwrite."
            )
    elif not layout.drafts(path):
        raise InputError(
            f"{path} holds something that is not a dscan store, which dscan will not replace. "
            "Choose another path."
        )


def _was_being_replaced(folder: Folder) -> bool:
    """Tell whether an earlier import was interrupted while it moved its arrays in."""
    return any(draft.endswith(_MOVING_MARK) for draft in layout.drafts(folder))


def _check_same_arrays(folder: Folder, new_store: Path) -> None:
    """Refuse to replace arrays that have lost their description and differ from `new_store`.

    Such a store can show only by its chunks' checksums what it was made from.
    """
    if not layout.holds_store_arrays(folder):
        return
    checksum_part = slice(-layout.CHUNK_SUM_BYTES, None)
    with suppress(FileNotFoundError):
        if all(
            folder.read(str(chunk.relative_to(new_store)))[checksum_part]
            == chunk.read_bytes()[checksum_part]
            for chunk in new_store.glob("*/c.*")
            if chunk.parent.name not in layout.NOT_IN_FINGERPRINT
        ):
            logger.warning("%s was missing or damaged, and is made again.", folder / "zarr.json")
            return
    raise Damaged(
        f"{folder / 'zarr.json'} is missing or damaged, and the arrays beside it are not those of "
        "this input. Choose another path, or replace that store with --overwrite."
    )


def _move_in(folder: Folder, new_store: Path) -> None:
    """Replace the store in `folder` by the finished one in the local folder `new_store`."""
    check_still_locked(folder)
    # If what follows fails, this shows that the arrays are dscan's own to replace.
    folder.put(f"{new_store.name}{_MOVING_MARK}", b"")
    # Without its zarr.json the folder is no store, so that goes first and comes last.
    folder.remove("zarr.json")
    for name in layout.ALL_ARRAYS:
        folder.remove(name)
        if (new_store / name).exists():
            folder.take(new_store / name, name)
    folder.take(new_store / "zarr.json", "zarr.json")


def write_store(
    path: Path, genotypes: Genotypes, source: dict[str, Any], pool: Pool | None = None
) -> None:
    """Write `genotypes` as a store in an empty local folder, such as `ensure_store` gives.

    `source` says where they came from, and goes into the store's description.
    """
    pool = pool or Pool()
    try:
        _write_arrays_and_description(path, genotypes, source, pool)
    finally:
        # A chunk that was written after the draft's removal would bring its folders back.
        pool.settle()


def _write_arrays_and_description(
    path: Path, genotypes: Genotypes, source: dict[str, Any], pool: Pool
) -> None:
    """Write a store's arrays, sort them if need be, and write its description last."""
    group = zarr.create_group(path, zarr_format=3)
    samples = len(genotypes.samples)
    contigs: dict[str, int] = {}
    arrays = _variant_arrays(group, samples, pool)
    total = 0
    in_order = True
    last_key = np.zeros(1, np.int64)
    has_calls = {"diploid": False, "unphased": False}
    for variants in genotypes.variants:
        _note_kinds_of_calls(variants, samples, has_calls)
        columns = _rows_by_array(variants, contigs)
        for name, array in arrays.items():
            if name in columns:
                array.append(columns[name])
            else:
                array.append_zeros(len(variants.position))
        keys = columns["variant_contig"].astype(np.int64) << 40 | variants.position
        in_order &= bool(np.all(np.diff(keys, prepend=last_key) >= 0))
        total += len(keys)
        last_key = keys[-1:]
    if total == 0:
        raise InputError(f"{source['files'][0]} has no variants. Give a file with genotypes.")
    digests = {name: array.close() for name, array in arrays.items()}
    if not in_order:
        digests = _sort_variants(
            group, path, samples, [name for name in arrays if digests[name]], pool
        )
    digests |= _write_contigs_and_samples(group, list(contigs), genotypes, pool)

    notes = Counter(genotypes.notes)
    distinct = set(zip(genotypes.families or genotypes.samples, genotypes.samples, strict=True))
    notes["repeated sample names, kept"] = samples - len(distinct)
    present = {name: digest for name, digest in sorted(digests.items()) if digest}
    description = {
        "format_version": layout.FORMAT_VERSION,
        "dscan_version": __version__,
        "fingerprint": layout.fingerprint_of(present),
        "variants": total,
        "samples": samples,
        "arrays": list(present),
        "checksums": {name: checksum((path / name / "zarr.json").read_bytes()) for name in present},
        "has_calls": has_calls,
        "source": {**source, "format": genotypes.format, "was_sorted": in_order},
        "notes": {note: times for note, times in notes.items() if times},
    }
    group.attrs[layout.ATTRIBUTE] = with_checksum(description)


def _write_contigs_and_samples(
    group: zarr.Group, contigs: list[str], genotypes: Genotypes, pool: Pool
) -> dict[str, str | None]:
    """Write the arrays that have a row for each contig or sample, and return their digests."""
    not_autosomes = non_autosomes(contigs)
    lists: list[tuple[str, str, Sequence[Any] | None]] = [
        ("contig_id", "contigs", contigs),
        ("contig_is_autosome", "contigs", [name not in not_autosomes for name in contigs]),
        ("sample_id", "samples", genotypes.samples),
        ("sample_family", "samples", genotypes.families),
        ("sample_phenotype", "samples", genotypes.phenotypes),
        ("sample_sex", "samples", sex_codes(genotypes.sexes or ())),
    ]
    digests = {}
    for name, dimension, values in lists:
        if values is not None:
            dtype = type(values[0])
            array = Appender(group, name, dtype, (min(len(values), 65536),), (dimension,), pool)
            array.append(np.array(values, _TEXT if dtype is str else dtype))
            digests[name] = array.close()
    return digests


def _note_kinds_of_calls(variants: VariantBatch, samples: int, has_calls: dict[str, bool]) -> None:
    """Record in `has_calls` whether a batch has diploid calls, and unphased heterozygotes.

    It spares a scan of a region from reading the whole store to learn that there are none.
    """
    zeros = np.zeros((len(variants.position), row_bytes(samples)), np.uint8)
    het, phased, haploid, missing = (
        variants.planes.get(name, zeros) for name in ("het", "phased", "haploid", "missing")
    )
    if not has_calls["diploid"]:
        has_calls["diploid"] = bool(np.any(count(haploid | missing) < samples))
    if not has_calls["unphased"]:
        has_calls["unphased"] = not np.array_equal(het, phased)


def _variant_arrays(group: zarr.Group, samples: int, pool: Pool) -> dict[str, Appender]:
    """Create an `Appender` for each array that has a row for each variant."""
    label_chunk = (layout.LABEL_CHUNK,)
    by_variant = ("variants",)
    plane_chunk = (layout.plane_chunk(samples), row_bytes(samples))
    shapes: dict[str, tuple[Any, tuple[int, ...], tuple[str, ...]]] = {
        "variant_contig": (np.int32, label_chunk, by_variant),
        "variant_position": (np.int64, label_chunk, by_variant),
        "variant_cm": (np.float64, label_chunk, by_variant),
        "variant_id": (str, label_chunk, by_variant),
        "variant_allele": (str, (*label_chunk, 2), ("variants", "alleles")),
        "variant_has_phase_set": (np.bool_, label_chunk, by_variant),
    } | dict.fromkeys(
        layout.PLANE_ARRAYS.values(), (np.uint8, plane_chunk, ("variants", "sample_bytes"))
    )
    return {
        name: Appender(
            group, name, *shape, pool, optional=shape[0] in (np.uint8, np.bool_, np.float64)
        )
        for name, shape in shapes.items()
    }


def _rows_by_array(variants: VariantBatch, contigs: dict[str, int]) -> Columns:
    """Return a batch's rows for each of the store's arrays.

    `contigs` numbers the contigs by name, and gains those that are new.
    """
    codes = [contigs.setdefault(name, len(contigs)) for name in variants.contig]
    columns: Columns = {
        "variant_contig": np.array(codes, np.int32),
        "variant_position": variants.position,
        "variant_id": np.array(variants.id, _TEXT),
        "variant_allele": np.array([variants.ref, variants.alt], _TEXT).T,
    }
    if variants.cm is not None:
        columns["variant_cm"] = variants.cm
    if variants.has_phase_set is not None:
        columns["variant_has_phase_set"] = variants.has_phase_set
    return columns | {layout.PLANE_ARRAYS[name]: bits for name, bits in variants.planes.items()}


def _sort_variants(
    group: zarr.Group, path: Path, samples: int, names: list[str], pool: Pool
) -> dict[str, str | None]:
    """Write the arrays again in order of contig and position, one array at a time."""

    def open_array(name: str) -> "zarr.Array[Any]":
        """Open one of the new store's arrays for reading."""
        return zarr.open_array(path / name, mode="r")

    order = np.lexsort(
        [np.asarray(open_array(name)[:]) for name in ("variant_position", "variant_contig")]
    )
    arrays = _variant_arrays(group, samples, pool)
    for name in names:
        unsorted = (path / name).rename(path / "unsorted")
        source = open_array(unsorted.name)
        if name in layout.VARIANT_ARRAYS:
            arrays[name].append(np.asarray(source[:])[order])
        else:
            for rows in _reorder_plane(source, order, path):
                arrays[name].append(rows)
        shutil.rmtree(unsorted)
    return {name: array.close() for name, array in arrays.items()}


def _reorder_plane(source: "zarr.Array[Any]", order: Offsets, folder: Path) -> Iterator[Bits]:
    """Yield a plane's rows in the given `order`, a chunk at a time.

    They pass through a flat file in `folder`, since a plane need not fit in memory.
    """
    step, width = source.chunks
    with tempfile.TemporaryFile(dir=folder) as flat:
        for start in range(0, len(order), step):
            flat.write(np.asarray(source[start : start + step]).tobytes())
        flat.flush()
        for start in range(0, len(order), step):
            wanted = order[start : start + step].tolist()
            rows = b"".join(os.pread(flat.fileno(), width, row * width) for row in wanted)
            yield np.frombuffer(rows, np.uint8).reshape(-1, width)
