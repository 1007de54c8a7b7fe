"""`dscan.verify`, which looks for damage in a store or a result."""

from dscan.api.paths import Input, input_folder
from dscan.fs import Folder, reading
from dscan.genotypes.store.layout import drafts, looks_like_store
from dscan.genotypes.store.soundness import faults_of_store
from dscan.messages.errors import Damaged, InputError
from dscan.results.manifest import INTERNAL, existing_manifest
from dscan.results.private import faults_of_sample_data, imports_of
from dscan.results.soundness import faults_of_result


def verify(path: Input) -> list[str]:
    """Read all of a store or a result. Return a sentence on each fault, or none if it is sound."""
    folder = input_folder(path)
    with reading(folder):
        return find_faults(folder)


def find_faults(folder: Folder) -> list[str]:
    """Describe each fault of a store, or of a result and the stores that were imported for it."""
    if not folder.exists(INTERNAL):
        if not looks_like_store(folder):
            cause = "is neither a store nor a result" if folder.exists() else "does not exist"
            raise InputError(f"{folder} {cause}. Give the output path of an import or of a scan.")
        if drafts(folder) and not folder.exists("zarr.json"):
            return [f"The import of {folder} has not finished. Wait for it, or run it again."]
        return list(faults_of_store(folder))
    try:
        manifest = existing_manifest(folder)
        faults = faults_of_result(folder, manifest) + faults_of_sample_data(folder, manifest)
    except Damaged as error:
        faults = [str(error)]
    imports = (store for store in imports_of(folder) if not store.is_vacant())
    return faults + [fault for store in imports for fault in find_faults(store)]
