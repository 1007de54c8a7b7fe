"""The private folder beside a result, which holds all that a job keeps of single samples.

It has the stores that were imported from genotype files, and a file of *sample data*: which
samples were in each group, their ploidy, and a regression's trait and covariates. While a
pass about single samples runs, as for principal components, it has its *checkpoints* too.
"""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Columns
from dscan.fs import Folder
from dscan.fs.checksums import checksum
from dscan.fs.targets import InputPaths, check_output_path
from dscan.messages.errors import Damaged, InputError
from dscan.results.files import damaged, read_file
from dscan.results.log import State
from dscan.results.manifest import INTERNAL, Manifest, is_import, parts_in
from dscan.tables.rough_range import rough_range

# The keys of sample data. The first is followed by a group's name.
GROUP = "group_"
DIPLOID = "diploid_samples"
HAPLOID = "haploid_samples"
MODEL = "model"

# The job's id and the file's checksum, so that it is never taken for another result's.
_SAMPLE_FILE = re.compile(r"samples-([0-9a-f]{16})-([0-9a-f]{16})\.npz")
_CHECKPOINT = re.compile(r"checkpoint-[0-9a-f]{16}\.npz")


def private_folder(result: Folder) -> Folder:
    """Return the private folder that lies beside a result."""
    return result.beside(".private")


def check_result_folder(result: Folder, inputs: InputPaths) -> None:
    """Refuse a path unless it, and the private folder beside it, are free or a result's."""
    if not result.is_vacant() and not result.exists(INTERNAL):
        raise InputError(
            f"{result} holds something that is not a dscan result, which dscan will not replace. "
            "Choose another output path."
        )
    check_output_path(result, inputs, [INTERNAL, *parts_in(result.list())])
    if not result.parents():
        raise InputError(f"{result} has no place beside it for a private folder. Name one in it.")
    private = private_folder(result)
    with suppress(PermissionError):
        has_own_files = any(imports_in(private)) or sample_files(private) or checkpoints_in(private)
        if not (private.is_vacant() or has_own_files):
            raise InputError(
                f"{private} is needed for the private files of {result}, and holds something "
                "else. Move that away, or choose another output path."
            )


def imports_in(*folders: Folder) -> Iterator[Folder]:
    """Yield the imported stores in those of `folders` that this user may read."""
    for folder in folders:
        with suppress(PermissionError):
            yield from [folder / name for name in folder.list() if is_import(name)]


def imports_of(result: Folder) -> Iterator[Folder]:
    """Yield a result's imported stores. Before format 3, they lay inside it."""
    return imports_in(private_folder(result), result / INTERNAL)


def checkpoint_name(key: str) -> str:
    """Return the name of the file for a pass's state, from a text that fixes that state."""
    return f"checkpoint-{checksum(key.encode())}.npz"


def checkpoints_in(private: Folder) -> list[str]:
    """Return the names of the checkpoints in a private folder, if this user may read it."""
    with suppress(PermissionError):
        return list(filter(_CHECKPOINT.fullmatch, private.list()))
    return []


def sample_files(private: Folder) -> dict[str, tuple[str, str]]:
    """Return the job and the checksum that each file of sample data is named for."""
    matches = filter(None, map(_SAMPLE_FILE.fullmatch, private.list()))
    return {match[0]: (match[1], match[2]) for match in matches}


def write_sample_data(private: Folder, job: str, data: Mapping[str, Array]) -> None:
    """Save a job's sample data, in place of any that it had."""
    archive = io.BytesIO()
    np.savez(archive, **data)  # type: ignore[arg-type]
    content = archive.getvalue()
    new_name = f"samples-{job}-{checksum(content)}.npz"
    with private.prepared_for_owner():
        private.put(new_name, content)
        for name, (other_job, _) in sample_files(private).items():
            if other_job == job and name != new_name:
                private.remove(name)


def read_sample_data(result: Folder, manifest: Manifest, state: State) -> Columns | None:
    """Return a result's sample data, or None if that is gone, damaged or another user's."""
    with suppress(PermissionError, FileNotFoundError):
        for content in _read_sample_files(private_folder(result), manifest.id).values():
            if content:
                return dict(np.load(io.BytesIO(content)))
    if manifest.has_samples_inside:
        with suppress(Damaged, KeyError, pa.ArrowInvalid):
            return _read_embedded(result, manifest, state)
    return None


def has_lost_sample_data(result: Folder, manifest: Manifest) -> bool:
    """Tell whether the result's sample data is gone or damaged, and not just another user's."""
    with suppress(PermissionError):
        return not any(_read_sample_files(private_folder(result), manifest.id).values())
    return False


def faults_of_sample_data(result: Folder, manifest: Manifest) -> list[str]:
    """Return a sentence on each damaged file. A result is sound without any."""
    private = private_folder(result)
    with suppress(PermissionError, FileNotFoundError):
        files = _read_sample_files(private, manifest.id)
        return [str(damaged(private, name, "is damaged")) for name in files if not files[name]]
    return []


def _read_sample_files(private: Folder, job: str) -> dict[str, bytes | None]:
    """Return the content of each of the job's files, or None for one that is damaged."""
    contents: dict[str, bytes | None] = {}
    for name, (owner, expected) in sample_files(private).items():
        if owner == job:
            content = private.read(name)
            contents[name] = content if checksum(content) == expected else None
    return contents


def _read_embedded(result: Folder, manifest: Manifest, state: State) -> Columns:
    """Read the sample data of formats 1 and 2: the variants' metadata, and a model.npy."""

    def read(name: str) -> bytes:
        return read_file(result, name, state.files[name])

    metadata = pa.ipc.open_file(read(manifest.names.variants)).schema.metadata
    data = {
        key.decode(): np.frombuffer(bytes.fromhex(text.decode()), np.uint8)
        for key, text in metadata.items()
        if _is_of_samples(key)
    }
    if manifest.study.get("has_model"):
        data[MODEL] = np.load(io.BytesIO(read(f"{manifest.names.home}/model.npy")))
    if DIPLOID not in data:
        raise KeyError(DIPLOID)
    return data


def without_sample_data(variants: bytes) -> bytes:
    """Return a table of variants without the sample data that formats 1 and 2 kept in it."""
    table = pa.ipc.open_file(variants).read_all()
    kept = {key: text for key, text in table.schema.metadata.items() if not _is_of_samples(key)}
    table = table.replace_schema_metadata(kept)
    content = io.BytesIO()
    with pa.ipc.new_file(content, table.schema) as writer:
        writer.write_table(table)
    return content.getvalue()


def without_extremes(description: Mapping[str, Any]) -> dict[str, Any]:
    """Return a description of format 1 or 2 without the exact ranges of trait and covariates."""
    described = deepcopy(dict(description))
    if phenotype := described.get("phenotype"):
        phenotype["coding"] = re.sub(r"^(a quantity) from [^,]+", r"\1", phenotype["coding"])
    for column in (described.get("covariates") or {}).get("columns", ()):
        if column.get("range"):
            column["range"] = rough_range(np.array(column["range"]))
    return described


def _is_of_samples(key: bytes) -> bool:
    """Tell whether a key of the variants' metadata holds data of single samples."""
    return key.decode().startswith((GROUP, DIPLOID, HAPLOID))
