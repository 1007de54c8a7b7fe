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

from dscan.arrays import Bits, Columns, Places, count, row_bytes
from dscan.fs import Folder, unique
from dscan.fs.checksums import checksum, with_checksum
from dscan.fs.folder import is_lock
from dscan.fs.lock import check_still_locked, is_free, locked
from dscan.genotypes.calls import Genotypes, Variants
from dscan.genotypes.chromosomes import non_autosomes
from dscan.genotypes.store import layout
from dscan.genotypes.store.arrays import Appender
from dscan.genotypes.store.soundness import faults_of_store
from dscan.machine.threads import Pool
from dscan.messages.errors import Damaged, DscanError, InputError
from dscan.version import __version__

logger = logging.getLogger(__name__)

_MOVING = "-moving"
_TEXT = np.dtypes.StringDType()


def ensure_store(
    folder: Folder,
    is_wanted: Callable[[dict[str, Any]], bool],
    overwrite: bool,
    write: Callable[[Path], None],
    is_reserved: bool = False,
) -> bool:
    """Make `folder` a store, unless a sound one is there whose description `is_wanted`.

    `write` makes it at a local path. Returns whether it was called. Of several processes one
    writes, and the others wait and then find it done. If the path `is_reserved` for this
    store, anything else there is a remnant of it, and is replaced.
    """

    def is_same() -> bool:
        return bool((description := layout.description_at(folder)) and is_wanted(description))

    def is_done() -> bool:
        return not overwrite and is_same() and not any(faults_of_store(folder))

    # A sound store may be another user's, and is then only read.
    if not any(is_lock(name) or name.startswith(layout.DRAFT) for name in folder.list()):
        with suppress(DscanError):
            if is_done():
                return False
        try:
            if not is_same() and not is_reserved:
                _check_target(folder, overwrite)
        except InputError:
            # Another run may have begun to write since, and passed through any state.
            if is_free(folder) and not is_same():
                _check_target(folder, overwrite)
    with folder.prepared(), locked(folder):
        if is_written := not is_done():
            if not is_same() and not is_reserved:
                _check_target(folder, overwrite)
            elif is_same() and not overwrite:
                logger.warning("The store %s is damaged, and is imported again.", folder)
            for draft in layout.drafts(folder):
                if not draft.endswith(_MOVING):
                    folder.remove(draft)
            with folder.scratch(f"{layout.DRAFT}{unique()}") as made:
                write(made)
                if not (overwrite or is_reserved or is_same() or _was_being_replaced(folder)):
                    _check_same_arrays(folder, made)
                _move_in(folder, made)
        for draft in layout.drafts(folder):
            folder.remove(draft)
    return is_written


def _check_target(path: Folder, overwrite: bool) -> None:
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
    return any(draft.endswith(_MOVING) for draft in layout.drafts(folder))


def _check_same_arrays(folder: Folder, made: Path) -> None:
    """A store that has lost its description can show only by its chunks what it was made from."""
    if not layout.holds_store_arrays(folder):
        return
    end = slice(-layout.CHUNK_SUM_BYTES, None)
    with suppress(FileNotFoundError):
        if all(
            folder.read(str(chunk.relative_to(made)))[end] == chunk.read_bytes()[end]
            for chunk in made.glob("*/c.*")
        ):
            logger.warning("%s was missing or damaged, and is made again.", folder / "zarr.json")
            return
    raise Damaged(
        f"{folder / 'zarr.json'} is missing or damaged, and the arrays beside it are not those of "
        "this input. Choose another path, or replace that store with --overwrite."
    )


def _move_in(folder: Folder, made: Path) -> None:
    check_still_locked(folder)
    # If what follows fails, this shows that the arrays are dscan's own to replace.
    folder.put(f"{made.name}{_MOVING}", b"")
    # Without its zarr.json the folder is no store, so that goes first and comes last.
    folder.remove("zarr.json")
    for name in layout.ALL_ARRAYS:
        folder.remove(name)
        if (made / name).exists():
            folder.take(made / name, name)
    folder.take(made / "zarr.json", "zarr.json")


def write_store(
    path: Path, genotypes: Genotypes, source: dict[str, Any], pool: Pool | None = None
) -> None:
    """For `ensure_store`."""
    pool = pool or Pool()
    try:
        _write(path, genotypes, source, pool)
    finally:
        # A chunk that was written after the draft's removal would bring its folders back.
        pool.settle()


def _write(path: Path, genotypes: Genotypes, source: dict[str, Any], pool: Pool) -> None:
    group = zarr.create_group(path, zarr_format=3)
    samples = len(genotypes.samples)
    contigs: dict[str, int] = {}
    arrays = _variant_arrays(group, samples, pool)
    total, in_order, last_key = 0, True, np.zeros(1, np.int64)
    has_calls = {"diploid": False, "unphased": False}
    for variants in genotypes.variants:
        _note_kinds_of_calls(variants, samples, has_calls)
        columns = _columns(variants, contigs)
        for name, array in arrays.items():
            if name in columns:
                array.append(columns[name])
            else:
                array.append_zeros(len(variants.position))
        keys = columns["variant_contig"].astype(np.int64) << 40 | variants.position
        in_order &= bool(np.all(np.diff(keys, prepend=last_key) >= 0))
        total, last_key = total + len(keys), keys[-1:]
    if total == 0:
        raise InputError(f"{source['files'][0]} has no variants. Give a file with genotypes.")
    digests = {name: array.close() for name, array in arrays.items()}
    if not in_order:
        digests = _sort(group, path, samples, [name for name in arrays if digests[name]], pool)

    names, others = list(contigs), non_autosomes(list(contigs))
    notes = Counter(genotypes.notes)
    notes["repeated sample names, kept"] = samples - len(
        set(zip(genotypes.families or genotypes.samples, genotypes.samples, strict=True))
    )
    lists: list[tuple[str, str, Sequence[Any] | None]] = [
        ("contig_id", "contigs", names),
        ("contig_is_autosome", "contigs", [name not in others for name in names]),
        ("sample_id", "samples", genotypes.samples),
        ("sample_family", "samples", genotypes.families),
        ("sample_phenotype", "samples", genotypes.phenotypes),
    ]
    for name, dimension, values in lists:
        if values is not None:
            kind = type(values[0])
            array = Appender(group, name, kind, (min(len(values), 65536),), (dimension,), pool)
            array.append(np.array(values, _TEXT if kind is str else kind))
            digests[name] = array.close()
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


def _note_kinds_of_calls(variants: Variants, samples: int, has_calls: dict[str, bool]) -> None:
    """It spares a scan of a region from reading the whole store to learn that there are none."""
    none = np.zeros((len(variants.position), row_bytes(samples)), np.uint8)
    het, phased, haploid, missing = (
        variants.planes.get(name, none) for name in ("het", "phased", "haploid", "missing")
    )
    if not has_calls["diploid"]:
        has_calls["diploid"] = bool(np.any(count(haploid | missing) < samples))
    if not has_calls["unphased"]:
        has_calls["unphased"] = not np.array_equal(het, phased)


def _variant_arrays(group: zarr.Group, samples: int, pool: Pool) -> dict[str, Appender]:
    labels, by_variant = (layout.LABEL_CHUNK,), ("variants",)
    plane = (layout.plane_chunk(samples), row_bytes(samples))
    shapes: dict[str, tuple[Any, tuple[int, ...], tuple[str, ...]]] = {
        "variant_contig": (np.int32, labels, by_variant),
        "variant_position": (np.int64, labels, by_variant),
        "variant_cm": (np.float64, labels, by_variant),
        "variant_id": (str, labels, by_variant),
        "variant_allele": (str, (*labels, 2), ("variants", "alleles")),
        "variant_has_phase_set": (np.bool_, labels, by_variant),
    } | dict.fromkeys(layout.PLANE_ARRAYS.values(), (np.uint8, plane, ("variants", "sample_bytes")))
    return {
        name: Appender(
            group, name, *shape, pool, optional=shape[0] in (np.uint8, np.bool_, np.float64)
        )
        for name, shape in shapes.items()
    }


def _columns(variants: Variants, contigs: dict[str, int]) -> Columns:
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


def _sort(
    group: zarr.Group, path: Path, samples: int, names: list[str], pool: Pool
) -> dict[str, str | None]:
    """Write the arrays again in order of contig and position, one array at a time."""

    def opened(name: str) -> "zarr.Array[Any]":
        return zarr.open_array(path / name, mode="r")

    order = np.lexsort(
        [np.asarray(opened(name)[:]) for name in ("variant_position", "variant_contig")]
    )
    arrays = _variant_arrays(group, samples, pool)
    for name in names:
        unsorted = (path / name).rename(path / "unsorted")
        source = opened(unsorted.name)
        if name in layout.VARIANT_ARRAYS:
            arrays[name].append(np.asarray(source[:])[order])
        else:
            for rows in _reordered(source, order, path):
                arrays[name].append(rows)
        shutil.rmtree(unsorted)
    return {name: array.close() for name, array in arrays.items()}


def _reordered(source: "zarr.Array[Any]", order: Places, folder: Path) -> Iterator[Bits]:
    """A plane's rows in `order`, by way of a flat file, since a plane need not fit in memory."""
    step, width = source.chunks
    with tempfile.TemporaryFile(dir=folder) as flat:
        for start in range(0, len(order), step):
            flat.write(np.asarray(source[start : start + step]).tobytes())
        flat.flush()
        for start in range(0, len(order), step):
            wanted = order[start : start + step].tolist()
            rows = b"".join(os.pread(flat.fileno(), width, row * width) for row in wanted)
            yield np.frombuffer(rows, np.uint8).reshape(-1, width)
