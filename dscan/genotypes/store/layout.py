"""What the store's reader and writer must agree on."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from dscan.arrays import Array, row_bytes
from dscan.fs import Folder, checksums
from dscan.fs.documents import parse_json
from dscan.genotypes.calls import PLANES
from dscan.messages.errors import DscanError

FORMAT_VERSION = 1
ATTRIBUTE = "dscan"
"""The group's attribute that describes the store. It is written last."""
MATRIX_ATTRIBUTE = "dscan_ld_matrix"
"""That of an LD matrix is another, so that neither is ever taken for the other."""

VARIANT_ARRAYS = (
    "variant_contig",
    "variant_position",
    "variant_cm",
    "variant_id",
    "variant_allele",
    "variant_has_phase_set",
)
PLANE_ARRAYS = {plane: f"call_{plane}_bits" for plane in PLANES}
ALL_ARRAYS = (
    *VARIANT_ARRAYS,
    *PLANE_ARRAYS.values(),
    "contig_id",
    "contig_is_autosome",
    "sample_id",
    "sample_family",
    "sample_phenotype",
)

DRAFT = ".importing-"
"""How the name of the folder begins in which an import writes."""

LABEL_CHUNK = 8192

CHUNK_SUMS, CHUNK_SUM_BYTES = "chunk_checksums", 4
"""An array's attribute, with the last bytes of each chunk: Zstandard's checksum of its content."""

REMEDY = "Run the same import again, which repairs it, or copy it again."


def plane_chunk(samples: int) -> int:
    """Variants in a chunk of a plane: a power of two that keeps the chunk within 4 MiB."""
    fitting = max(1, min(1024, (4 << 20) // row_bytes(samples)))
    return 1 << (fitting.bit_length() - 1)


def hashed_form(rows: Array) -> bytes | memoryview:
    """Of some rows of an array, for its digest."""
    if rows.dtype.kind == "T":
        return "\t".join([*rows.ravel().tolist(), ""]).encode()
    return np.ascontiguousarray(rows).data


def fingerprint_of(digests: Mapping[str, object]) -> str:
    """A genetic map is no part of what makes two stores the same genotypes."""
    own = {name: digests[name] for name in sorted(digests) if name != "variant_cm"}
    return hashlib.sha256(json.dumps(own).encode()).hexdigest()


def description_at(folder: Folder, attribute: str = ATTRIBUTE) -> dict[str, Any] | None:
    """The description of the finished store in `folder`, if there is one and it is sound."""
    try:
        group = parse_json(folder.read("zarr.json"), folder)
        found = group["attributes"][attribute]
        # A store from before there were checksums has neither key.
        if (group["node_type"], group["zarr_format"]) != ("group", 3) or (
            ("checksums" in found) != (checksums.KEY in found)
        ):
            return None
        return checksums.checked(found)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None
    except OSError as error:
        raise DscanError(f"Cannot read the store {folder}: {error}.") from error


def holds_store_arrays(folder: Folder) -> bool:
    """By their names, whatever their content. No other program's Zarr group has them."""
    return {"contig_is_autosome", "variant_id"} <= set(folder.list())


def has_lost_its_description(folder: Folder) -> bool:
    """Whether it holds a store's arrays, with a description that is not theirs, or none."""
    if (description := description_at(folder)) is None:
        return holds_store_arrays(folder)
    planes = {n: own for n, own in description.get("checksums", {}).items() if n.startswith("call")}
    for name, own in planes.items():
        with suppress(FileNotFoundError):
            if checksums.checksum(folder.read(f"{name}/zarr.json")) == own:
                return False
    return bool(planes)


def drafts(folder: Folder) -> list[str]:
    return [name for name in folder.list() if name.startswith(DRAFT)]


def looks_like_store(folder: Folder) -> bool:
    """Whether `folder` is meant as a store, though it may be unfinished or another program's."""
    return folder.exists("zarr.json") or bool(drafts(folder)) or holds_store_arrays(folder)
