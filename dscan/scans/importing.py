"""Brings a genotype file into a store."""

from pathlib import Path

from dscan.calls import Genotypes
from dscan.errors import InputError
from dscan.formats import Source, phenotypes
from dscan.progress import Reporter
from dscan.store.layout import description_at
from dscan.store.writer import check_target, write_store


def import_source(
    source: Source, digest: str, path: Path, overwrite: bool, report: Reporter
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
