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
"""The attribute that describes an LD matrix. It differs, so that none is taken for a store."""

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
    "sample_sex",
)
NOT_IN_FINGERPRINT = ("variant_cm", "sample_sex")
"""These are no part of what makes two stores the same genotypes, and older stores lack them."""

DRAFT = ".importing-"
"""The prefix of the temporary folder in which an import writes."""

LABEL_CHUNK = 8192

CHUNK_SUM_BYTES = 4
CHUNK_SUMS = "chunk_checksums"
"""An array's attribute, with the last bytes of each chunk: Zstandard's checksum of its content."""

REMEDY = "Run the same import again, which repairs it, or copy it again."


def plane_chunk(samples: int) -> int:
    """Return the number of variants in a chunk of a plane: a power of two, within 4 MiB."""
    fitting = max(1, min(1024, (4 << 20) // row_bytes(samples)))
    return 1 << (fitting.bit_length() - 1)


def hashed_form(rows: Array) -> bytes | memoryview:
    """Return the bytes that stand for some rows of an array in its digest."""
    if rows.dtype.kind == "T":
        return "\t".join([*rows.ravel().tolist(), ""]).encode()
    return np.ascontiguousarray(rows).data


def fingerprint_of(digests: Mapping[str, object]) -> str:
    """Combine the digests of a store's arrays into its fingerprint."""
    counted = {name: digests[name] for name in sorted(digests) if name not in NOT_IN_FINGERPRINT}
    return hashlib.sha256(json.dumps(counted).encode()).hexdigest()


def description_at(folder: Folder, attribute: str = ATTRIBUTE) -> dict[str, Any] | None:
    """Return the description of the finished store in `folder`; None if absent or damaged."""
    try:
        group = parse_json(folder.read("zarr.json"), folder)
        description = group["attributes"][attribute]
        # A store from before there were checksums has neither key.
        has_both_or_neither = ("checksums" in description) == (checksums.KEY in description)
        if (group["node_type"], group["zarr_format"]) != ("group", 3) or not has_both_or_neither:
            return None
        return checksums.checked(description)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None
    except OSError as error:
        raise DscanError(f"Cannot read the store {folder}: {error}.") from error


def holds_store_arrays(folder: Folder) -> bool:
    """Tell whether `folder` has arrays with names that only a dscan store uses."""
    return {"contig_is_autosome", "variant_id"} <= set(folder.list())


def has_lost_its_description(folder: Folder) -> bool:
    """Tell whether `folder` holds a store's arrays with no description, or with another store's."""
    description = description_at(folder)
    if description is None:
        return holds_store_arrays(folder)
    expected = description.get("checksums", {})
    planes = [name for name in expected if name.startswith("call")]
    for name in planes:
        with suppress(FileNotFoundError):
            if checksums.checksum(folder.read(f"{name}/zarr.json")) == expected[name]:
                return False
    return bool(planes)


def drafts(folder: Folder) -> list[str]:
    """List the temporary folders and markers of unfinished imports in `folder`."""
    return [name for name in folder.list() if name.startswith(DRAFT)]


def looks_like_store(folder: Folder) -> bool:
    """Tell whether `folder` is meant as a store, even an unfinished or another program's one."""
    return folder.exists("zarr.json") or bool(drafts(folder)) or holds_store_arrays(folder)
