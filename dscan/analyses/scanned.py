"""The genotypes and samples behind a result: from its private folder, or else from its inputs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from dscan.fs import folder_at
from dscan.genotypes.importing import GenotypeInput
from dscan.genotypes.store.reader import StoreReader
from dscan.jobs import Context
from dscan.messages.display import listing
from dscan.messages.errors import DscanError, InputError
from dscan.options import ReadOptions, as_list, flag_of, pick
from dscan.results.private import imports_of
from dscan.results.records import ResultInfo
from dscan.study import Stores


def find_stores(
    info: ResultInfo[Any],
    fingerprints: list[str],
    context: Callable[[], Context],
    moved: Mapping[str, Any],
) -> Stores:
    """Return the stores of the scan that `info` describes, known by their `fingerprints`.

    `context` is called only if genotype files must be imported again. `moved` has the values of
    --input and --input-b.
    """
    stores: dict[str, StoreReader] = {}
    as_scanned = pick(ReadOptions, info.provenance.options)

    def open_paths(paths: list[str]) -> str:
        """Open a store, or import files as the scan did, and return the fingerprint."""
        folders = tuple(map(folder_at, paths))
        input = GenotypeInput(
            folders, as_scanned, is_alone=False, as_first_release=info.format_version == 1
        )
        is_files = context().session.source_at(input)
        store = context().open_input(input if is_files else GenotypeInput(folders))
        stores[store.fingerprint] = store
        return store.fingerprint

    for name, given in moved.items():
        paths = as_list(given)
        if paths and open_paths(paths) not in fingerprints:
            raise InputError(
                f"{flag_of(name)} {listing(paths)} is not what {info.path} was scanned from: "
                "its calls, variants, samples or stored phenotypes differ. Give the same "
                "genotypes, imported with the same options."
            )
    provenance = info.provenance
    scanned_paths = [provenance.joined_paths, *([path] for path in provenance.further_paths)]
    for store in _stores_at_hand(info, scanned_paths):
        stores.setdefault(store.fingerprint, store)
    for number, (fingerprint, paths) in enumerate(zip(fingerprints, scanned_paths, strict=True)):
        cause = "have changed"
        try:
            if fingerprint not in stores:
                open_paths(paths)
        except InputError as error:
            cause = f"cannot be read ({str(error).rstrip('.')})"
        if fingerprint not in stores:
            remedy = "Put them back, or the result's private folder"
            if moved:
                remedy = f"Say where they are now with {'--input-b' if number else '--input'}"
            raise InputError(
                f"{info.path} was scanned from the genotypes at {listing(paths)}, which "
                f"{cause}. {remedy}."
            )
    return Stores([stores[fingerprint] for fingerprint in fingerprints])


def _stores_at_hand(info: ResultInfo[Any], scanned_paths: list[list[str]]) -> Iterator[StoreReader]:
    """Yield the imports that the result owns or shares, and its inputs that are stores."""
    result = folder_at(info.path)
    paths = [*imports_of(result), *(folder_at(paths[0]) for paths in scanned_paths)]
    for shared in info.provenance.input.get("shared_imports", ()):
        # The results of one job file may have moved together.
        moved = (parent / "/".join(shared.split("/")[-2:]) for parent in result.parents()[:1])
        paths += [folder_at(shared), *moved]
    for path in paths:
        with suppress(DscanError):
            yield StoreReader(path)
