"""What the store's reader and writer must agree on."""

import json
from typing import Any

from dscan.calls import PLANES, row_bytes
from dscan.errors import DscanError
from dscan.storage import Folder

FORMAT_VERSION = 1
ATTRIBUTE = "dscan"
"""The group's attribute that describes the store. It is written last."""
MATRIX_ATTRIBUTE = "dscan_ld_matrix"
"""That of an LD matrix is another, so that neither is ever taken for the other."""

VARIANT_ARRAYS = (
    "variant_contig",
    "variant_position",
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


def plane_chunk(samples: int) -> int:
    """Variants in a chunk of a plane: a power of two that keeps the chunk within 4 MiB."""
    fitting = max(1, min(1024, (4 << 20) // row_bytes(samples)))
    return 1 << (fitting.bit_length() - 1)


def description_at(folder: Folder, attribute: str = ATTRIBUTE) -> dict[str, Any] | None:
    """The description of the finished store in `folder`, if there is one."""
    try:
        found = json.loads(folder.read("zarr.json"))["attributes"][attribute]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None
    except OSError as error:
        raise DscanError(f"Cannot read the store {folder}: {error}.") from error
    return found if isinstance(found, dict) else None


def drafts(folder: Folder) -> list[str]:
    return [name for name in folder.list() if name.startswith(DRAFT)]


def looks_like_store(folder: Folder) -> bool:
    """Whether `folder` is meant as a store, though it may be unfinished or another program's."""
    return folder.exists("zarr.json") or bool(drafts(folder))
