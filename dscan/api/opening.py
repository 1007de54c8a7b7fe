"""Opening stores and results."""

from dscan.analyses import COMMANDS, find_analysis
from dscan.api.paths import PathLike
from dscan.api.store import Store
from dscan.fs import folder_at, reading
from dscan.genotypes.store.layout import looks_like_store
from dscan.messages.errors import InputError
from dscan.results.manifest import INTERNAL, existing_manifest
from dscan.results.result import Result


def open_store(path: PathLike) -> Store:
    """Open a store that `import_genotypes` wrote."""
    return Store(folder_at(path))


def open_result(path: PathLike, *, warn: bool = True) -> Result:
    """Open the result of a scan, finished or not. An unfinished one logs a warning."""
    folder = folder_at(path)
    with reading(folder):
        kind = existing_manifest(folder).scan
        result_class = find_analysis(kind).result_class if kind in COMMANDS else None
        if not result_class:
            raise InputError(
                f"{folder} is the work of {kind!r}, which has no result that this dscan can open. "
                "Upgrade dscan, or read its Parquet files with pandas."
            )
        return result_class(folder, warn)


def open_either(path: PathLike) -> Store | Result:
    """Open the store or the result at `path`, whichever it holds."""
    folder = folder_at(path)
    with reading(folder):
        if folder.exists(INTERNAL):
            return open_result(path, warn=False)
        if looks_like_store(folder):
            return Store(folder)
        cause = "is neither a store nor a result" if folder.exists() else "does not exist"
    raise InputError(f"{folder} {cause}. Give the output path of `dscan import` or of a scan.")
