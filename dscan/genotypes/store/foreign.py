"""Opens other programs' Zarr groups, for the readers of formats that are built on Zarr."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import zarr
from zarr.storage import LocalStore, ZipStore

from dscan.fs.documents import check_json_size, parse_json, read_json
from dscan.fs.text_limits import binary_size
from dscan.messages.display import excerpt
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_CHUNK_BYTES

_METADATA_FILES = ("zarr.json", ".zgroup", ".zarray", ".zattrs")
_DAMAGE = (OSError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error)
# Zarr lets these escape where metadata hold values of the wrong type or size.
_BAD_METADATA = (ArithmeticError, AttributeError, LookupError, TypeError)


@contextmanager
def open_arrays(path: Path, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Open the named arrays of a Zarr group, leaving out those that it lacks.

    The group is a folder or a zip file, of Zarr format 2 or 3.
    """
    with _reporting_damage(path, _DAMAGE):
        group_path = "" if path.is_dir() else _group_in_zip(path)
        _check_metadata(path, [PurePosixPath(group_path, name) for name in ("", *names)])
        store = LocalStore(path, read_only=True) if path.is_dir() else ZipStore(path, mode="r")
        with closing(store):
            with _reporting_damage(path, _BAD_METADATA):
                group = zarr.open_group(store, path=group_path, mode="r", use_consolidated=False)
                members = {name: group.get(name) for name in names}
                arrays = {name: array for name, array in members.items() if array is not None}
                for name, array in arrays.items():
                    _check_chunks(path, name, array)
            yield arrays


@contextmanager
def _reporting_damage(path: Path, errors: tuple[type[Exception], ...]) -> Iterator[None]:
    """Turn these `errors` into an InputError that calls the Zarr group damaged."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        cause = excerpt(str(error), 200)
        raise InputError(
            f"{path} is damaged, truncated or no Zarr group ({cause}). Copy it again."
        ) from error


def _check_metadata(path: Path, nodes: list[PurePosixPath]) -> None:
    """Check the size and nesting of the nodes' JSON, on which Zarr puts no limits."""
    names = [str(node / name) for node in nodes for name in _METADATA_FILES]
    if path.is_dir():
        for name in names:
            if (path / name).is_file():
                read_json(path / name)
        return
    with zipfile.ZipFile(path) as archive:
        for name in sorted(set(names).intersection(archive.namelist())):
            check_json_size(path / name, archive.getinfo(name).file_size)
            parse_json(archive.read(name), path / name)


def _check_chunks(path: Path, name: str, array: Any) -> None:
    """Refuse an array whose chunks are empty or too large to decode."""
    chunk_bytes = math.prod(array.chunks) * array.dtype.itemsize
    has_values = all(array.shape)
    if not array.shape or (has_values and not 0 < chunk_bytes <= MAX_CHUNK_BYTES):
        raise InputError(
            f"{path}: the chunks of {name} are empty or larger than "
            f"{binary_size(MAX_CHUNK_BYTES)}, which is dscan's limit. Copy it again, or write it "
            "with smaller chunks."
        )


def _group_in_zip(path: Path) -> str:
    """Return the path within a zip file of its outermost Zarr group.

    Zipping a folder puts the group one level down.
    """
    with zipfile.ZipFile(path) as archive:
        names = [PurePosixPath(name) for name in archive.namelist()]
    groups = [name.parent.parts for name in names if name.name in (".zgroup", "zarr.json")]
    if not groups:
        raise InputError(
            f"{path} is a zip file, but not of a VCF Zarr. Unpack it, or if it is a workbook, "
            "save it as text."
        )
    groups.sort(key=len)
    return "/".join(groups[0])
