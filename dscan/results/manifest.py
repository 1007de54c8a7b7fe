"""What a result is a result of, and where its files lie."""

import json
import logging
import os
import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from typing import Any

from dscan.fs import Folder, checksums
from dscan.fs.lock import check_still_locked, is_free, locked
from dscan.messages.errors import Damaged, DscanError, InputError
from dscan.options import as_list
from dscan.results.files import damaged

logger = logging.getLogger(__name__)

FORMAT_VERSION = 3
INTERNAL = "_dscan"
"""The folder in a result that holds all but its hits."""
MANIFEST = f"{INTERNAL}/manifest.json"

_IMPORT = re.compile(r"input-[0-9a-f]{16}\.zarr")
_FILESET_SUFFIXES = [
    ".bed",
    ".bim",
    ".fam",
    ".pgen",
    ".pvar",
    ".psam",
    ".ped",
    ".map",
    ".tped",
    ".tfam",
    ".sample",
]
_PART = re.compile(r"part-\d+-[0-9a-f]{8}\.parquet")
_JOB = re.compile(r"job-[0-9a-f]{16}")


class Names:
    """A job's files. They carry its id, so no job can write among another's."""

    def __init__(self, id: str) -> None:
        self.id = id
        self.home = home = f"{INTERNAL}/job-{id}"
        self.variants = f"{home}/variants.arrow"
        self.extents = f"{home}/extents.json"
        self.log = f"{home}/log"
        self.work = f"{home}/work"
        self.drafts = f"{home}/drafts"
        self.copy = f"{home}/manifest.json"
        """Of the manifest."""

    def record(self, number: int) -> str:
        """Return the name of the log's record with this number."""
        return f"{self.log}/{number:08}.json"

    def replacing_note(self, command: str) -> str:
        """Return the name of a note that a command was told to replace this job."""
        return f"{self.home}/overwrite-{command}"

    def part(self, number: int) -> str:
        """Return the name of the hit table's part with this number."""
        return f"part-{number:05}-{self.id[:8]}.parquet"


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """What a job is: its analysis, options, inputs and tiles. It never changes."""

    format_version: int = FORMAT_VERSION
    id: str
    scan: str
    """The name of the analysis."""
    options: dict[str, Any]
    input: dict[str, Any]
    """The store's path, and fingerprints of the genotypes and of the samples' groups."""
    figures: list[str]
    """The hit table's columns after those of the two variants; none if the job has no table."""
    top: int | None = None
    """If set, the table keeps only so many of the best hits."""
    grid: dict[str, Any]
    pairs_tested: int
    study: dict[str, Any]
    """Samples, variants, method and threshold, as the summary gives them."""
    versions: dict[str, str]

    @property
    def names(self) -> Names:
        """Return the names of the job's files."""
        return Names(self.id)

    @property
    def tables(self) -> list[str]:
        """Name the files that planning makes, and can make again."""
        # The extents of many contigs have a file of their own, since this is read at every commit.
        if not self.figures:
            return []
        has_extents_file = self.study.get("extents", True) is None
        return (
            [self.names.variants, self.names.extents] if has_extents_file else [self.names.variants]
        )

    @property
    def has_samples_inside(self) -> bool:
        """Tell whether the result is of a format that kept single samples' data in its folder."""
        return self.format_version < 3

    @property
    def input_paths(self) -> list[str]:
        """Return the stores and files that the job has read."""
        if "files" in self.input:
            return list(self.input["files"])
        # Before format 3 there was no list, but side files were among the options.
        given = [
            self.input["path"],
            *self.input.get("joined_paths", []),
            *self.input["further_paths"],
        ]
        stems = {*given, *(os.path.splitext(path)[0] for path in given)}
        filesets = [stem + suffix for stem in stems for suffix in _FILESET_SUFFIXES]
        values = [str(item) for value in self.options.values() for item in as_list(value)]
        return given + [
            path for path in filesets + values if os.path.isabs(path) and os.path.isfile(path)
        ]


def import_name(digest: str) -> str:
    """Return the name of a store that a job imports."""
    return f"input-{digest[:16]}.zarr"


def is_import(name: str) -> bool:
    """Tell whether a name is that of a store which a job has imported."""
    return bool(_IMPORT.fullmatch(name))


def parts_in(names: Iterable[str]) -> list[str]:
    """Return those of `names` that are parts of a hit table."""
    return list(filter(_PART.fullmatch, names))


def other_jobs(folder: Folder, manifest: Manifest | None) -> list[str]:
    """Return the folders of the jobs in a result, but for that of `manifest`."""
    homes = (f"{INTERNAL}/{name}" for name in folder.list(INTERNAL) if _JOB.fullmatch(name))
    return [home for home in homes if not manifest or home != manifest.names.home]


def read_manifest(folder: Folder, name: str = MANIFEST) -> Manifest | None:
    """Read a folder's manifest or a copy of it. Return None if there is none."""
    try:
        stored = json.loads(folder.read(name))
        fields = checksums.checked(stored)
        if fields["format_version"] <= FORMAT_VERSION:
            if checksums.KEY not in stored and fields["format_version"] != 1:
                raise ValueError("it has no checksum")
            # Format 1 had `top` only among the options.
            return Manifest(**{"top": fields["options"].get("top")} | fields)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise damaged(folder, name, "is damaged") from error
    raise InputError(f"{folder} was written by a newer dscan. Upgrade dscan to read it.")


def existing_manifest(folder: Folder) -> Manifest:
    """Read a result's manifest for a reader, and wait if another run is replacing it."""
    with suppress(Damaged):
        return _checked_manifest(folder)
    with ExitStack() as stack:
        # Another run may be replacing the job. A reader that may not write cannot wait its turn.
        with suppress(OSError):
            if not is_free(folder / INTERNAL):
                stack.enter_context(locked(folder / INTERNAL))
        return _checked_manifest(folder)


def job_in(folder: Folder) -> str | None:
    """Return the id of the folder's job, if its manifest can be read."""
    with suppress(OSError, DscanError):
        if manifest := read_manifest(folder):
            return manifest.id
    return None


def _checked_manifest(folder: Folder) -> Manifest:
    """Read a result's manifest, or raise the error that says why the folder has none."""
    manifest = read_manifest(folder)
    if _copy_of_lost_manifest(folder, manifest):
        raise damaged(folder, MANIFEST, "is another result's" if manifest else "is missing")
    if manifest:
        return manifest
    if parts_in(folder.list()):
        raise damaged(folder, MANIFEST, "is missing")
    if folder.exists(INTERNAL):
        raise InputError(
            f"{folder} is unfinished: its scan has not yet begun on the pairs. "
            "Wait for it, or run it again."
        )
    raise InputError(f"{folder} is not a dscan result. Give the output path of a scan.")


def recovered_manifest(folder: Folder) -> Manifest | None:
    """Read a result's manifest for a writer, and put it back from its copy if it is lost."""
    manifest = error = None
    try:
        manifest = read_manifest(folder)
    except Damaged as damage:
        error = damage
    if _copy_of_lost_manifest(folder, manifest):
        with locked(folder / INTERNAL):
            # Another run may have been replacing the job.
            with suppress(Damaged):
                manifest = read_manifest(folder)
            if copy := _copy_of_lost_manifest(folder, manifest):
                logger.warning("%s is put back from its copy.", folder / MANIFEST)
                folder.remove(MANIFEST)
                folder.create(MANIFEST, _encode(copy))
        return read_manifest(folder)
    if error or (not manifest and _has_only_parts(folder)):
        raise Unidentified(
            f"{folder / MANIFEST} is {'damaged' if error else 'missing'}. Copy it again, or scan "
            "again with --overwrite."
        ) from error
    return manifest


def _has_only_parts(folder: Folder) -> bool:
    """Tell whether a folder has parts of a hit table, but no manifest."""
    if not parts_in(folder.list()):
        return False
    # Another run may have been replacing the job.
    with locked(folder / INTERNAL):
        return not folder.exists(MANIFEST) and bool(parts_in(folder.list()))


def _copy_of_lost_manifest(folder: Folder, manifest: Manifest | None) -> Manifest | None:
    """Return the copy of the folder's own manifest, if `manifest` is missing or another job's."""
    if manifest and folder.exists(manifest.names.home):
        return None
    for home in other_jobs(folder, manifest):
        with suppress(Damaged):
            copy = read_manifest(folder, f"{home}/manifest.json")
            if copy and copy.names.home == home:
                return copy
    return None


def faults_of_copy(folder: Folder, manifest: Manifest, is_due: bool = False) -> list[str]:
    """Return a sentence if the manifest's copy is damaged, or is missing though it `is_due`."""
    name = manifest.names.copy
    try:
        is_sound = folder.read(name) == _encode(manifest)
    except FileNotFoundError:
        is_missed = is_due and manifest.format_version > 1
        return [str(damaged(folder, name, "is missing"))] if is_missed else []
    return [] if is_sound else [str(damaged(folder, name, "is damaged"))]


def keep_copy(folder: Folder, manifest: Manifest) -> None:
    """Write the copy of a manifest, if that is missing or damaged."""
    if faults_of_copy(folder, manifest):
        folder.remove(manifest.names.copy)
    if manifest.format_version > 1 and not folder.exists(manifest.names.copy):
        folder.create(manifest.names.copy, _encode(manifest))


def _encode(manifest: Manifest) -> bytes:
    """Return a manifest as JSON with a checksum."""
    return json.dumps(checksums.with_checksum(asdict(manifest)), indent=1).encode()


class Unidentified(Damaged):
    """Without its manifest, a result cannot show which job it is of."""


class Raced(DscanError):
    """Another run is writing the same result."""


def install(folder: Folder, manifest: Manifest, overwrite: bool, imports: set[Folder]) -> None:
    """Make `manifest` the folder's, and remove what earlier jobs wrote. It needs its `imports`."""
    with locked(folder / INTERNAL):
        # A rival's install removes whatever this job had written by then.
        is_whole = all(map(folder.exists, [manifest.names.record(1), *manifest.tables]))
        is_whole &= all(store.exists() for store in imports)
        if not is_whole or (folder.exists(MANIFEST) and not overwrite):
            raise Raced(
                f"Another run has just started to write {folder}. Wait for it, or choose another "
                "path."
            )
        jobs = other_jobs(folder, manifest)
        check_still_locked(folder / INTERNAL)
        # The copies first, or a kill would bring an earlier job back.
        for name in [*(f"{job}/manifest.json" for job in jobs), MANIFEST, *jobs]:
            folder.remove(name)
        # Before format 3, a result held its imported genotypes.
        for name in filter(is_import, folder.list(INTERNAL)):
            folder.remove(f"{INTERNAL}/{name}")
        # Before the manifest appears, so that it never stands beside another job's rows. They are
        # listed only now, when a run that is still going has no file left to publish.
        for name in parts_in(folder.list()):
            folder.remove(name)
        folder.create(MANIFEST, _encode(manifest))
        keep_copy(folder, manifest)
