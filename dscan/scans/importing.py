"""Brings a genotype file into a store."""

from dscan.calls import Genotypes
from dscan.errors import InputError
from dscan.formats import Source, find_source, phenotypes
from dscan.progress import Reporter
from dscan.storage import Folder, LocalFolder
from dscan.store.layout import description_at, looks_like_store
from dscan.store.writer import check_target, write_store


def source_at(input: Folder) -> Source | None:
    """The genotype files that a scan's input names; None if it names a store."""
    try:
        if looks_like_store(input):
            return None
    except OSError as error:
        raise InputError(f"Cannot read {input}: {error}.") from error
    if isinstance(input, LocalFolder):
        return find_source(input.root)
    raise InputError(
        f"{input} is not a dscan store. Genotype files are read from a file system: import one "
        "with `dscan import FILE -o s3://BUCKET/STORE`."
    )


def import_source(
    source: Source, digest: str, path: Folder, overwrite: bool, report: Reporter
) -> bool:
    """Make `path` a store of `source`, unless it is one already. Returns whether it wrote."""
    existing = description_at(path)
    if existing and existing["source"]["digest"] == digest and not overwrite:
        return False
    check_target(path, overwrite)
    with source.open(report) as genotypes:
        origin = {
            "files": [str(file) for file in source.files],
            "digest": digest,
            "phenotype": _describe_phenotype(genotypes),
        }
        write_store(path, genotypes, origin)
    return True


def _describe_phenotype(genotypes: Genotypes) -> str | None:
    if genotypes.phenotypes is None:
        return None
    try:
        found = phenotypes.from_fam(genotypes.phenotypes)
    except InputError:
        # LD needs no phenotype, and an epistasis scan will say what is wrong with this one.
        return "none that has both cases and controls"
    return f"{found.case.sum():,} cases, {found.control.sum():,} controls ({found.coding})"
