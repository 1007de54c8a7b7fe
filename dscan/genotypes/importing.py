"""Imports genotype files, an array or a Dataset into a store."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dscan.fs import Folder, LocalFolder
from dscan.genotypes.calls import Genotypes
from dscan.genotypes.formats.vcf.fields import DOSAGE_KEYS
from dscan.genotypes.store.layout import looks_like_store
from dscan.genotypes.store.reader import StoreReader
from dscan.machine.threads import Pool
from dscan.messages.errors import DscanError, InputError
from dscan.messages.progress import Reporter
from dscan.options import ImportOptions, ReadOptions, flag_of
from dscan.tables import phenotypes

if TYPE_CHECKING:
    from dscan.genotypes.formats.array import ArraySource
    from dscan.genotypes.formats.dataset import DatasetSource
    from dscan.genotypes.source import GenotypeFiles


class GenotypeInput(NamedTuple):
    """What a job is given to read: a store, or genotype files with the same samples."""

    paths: tuple[Folder, ...]
    options: ReadOptions = ReadOptions()
    is_alone: bool = True
    """Whether it is the job's only input. If not, options for other formats are ignored."""
    as_first_release: bool = False
    """Whether to read the files as the first release did. first_release.py says why."""


def source_at(
    input: GenotypeInput, threads: int | None, memory: int | None
) -> "GenotypeFiles | None":
    """Return the genotype files that an input names, or None if it names a store."""
    files = []
    for path in input.paths:
        if _is_store(path):
            if len(input.paths) == 1:
                return None
            raise InputError(
                f"{path} is a store, and only genotype files can be joined. Give those files, or "
                "give a second store to --input-b."
            )
        if not isinstance(path, LocalFolder):
            raise InputError(
                f"{path} is not a dscan store. Genotype files are read from a file system: import "
                "one with `dscan import FILE -o s3://BUCKET/STORE`."
            )
        files.append(path.root)
    # A scan of a store starts sooner without the readers of files.
    from dscan.genotypes.first_release import FirstReleaseFiles
    from dscan.genotypes.source import find_source

    options = ImportOptions(**asdict(input.options), threads=threads, memory=memory)
    if input.as_first_release:
        return FirstReleaseFiles.find(files, options)
    return find_source(files, options, input.is_alone)


def _is_store(path: Folder) -> bool:
    """Tell whether `path` is meant as a dscan store, and not as a genotype file or VCF Zarr."""
    try:
        # A VCF Zarr is a Zarr group too, with an array that no store has.
        vcz_arrays = (f"call_{key}" for key in ("genotype", *DOSAGE_KEYS))
        return looks_like_store(path) and not any(map(path.exists, vcz_arrays))
    except OSError as error:
        error_type = DscanError if isinstance(error, ConnectionError | TimeoutError) else InputError
        raise error_type(f"Cannot read {path}: {error}.") from error


def check_options(store: StoreReader, options: ReadOptions) -> None:
    """Refuse options for reading files that the store was not imported with."""
    imported_with = store.description["source"].get("options", {})
    for name, value in options.choices().items():
        if imported_with.get(name) != value:
            raise InputError(
                f"{flag_of(name)} says how to read a genotype file, but {store.path} is a store "
                "that was imported otherwise. Leave it out, or give it to `dscan import`."
            )


def import_source(
    source: "GenotypeFiles | ArraySource | DatasetSource",
    digest: str,
    path: Folder,
    overwrite: bool,
    report: Reporter,
    is_reserved: bool = False,
) -> bool:
    """Import `source` into a store at `path`, unless a sound one with this `digest` is there.

    Returns whether it wrote. `overwrite` and `is_reserved` are as for `ensure_store`.
    """
    from dscan.genotypes.store.writer import ensure_store, write_store

    def write(draft: Path) -> None:
        """Read the source, and write it as a store in the folder `draft`."""
        with Pool(source.threads) as pool, source.open(report, pool) as genotypes:
            origin = {
                "files": [str(file) for file in source.files],
                "inputs": source.names,
                "options": source.choices,
                "digest": digest,
                "phenotype": _describe_phenotype(genotypes),
                "phenotype_column": genotypes.phenotype_column,
            }
            write_store(draft, genotypes, origin, pool)

    def is_wanted(description: dict[str, Any]) -> bool:
        """Tell whether a store's description has this source's digest."""
        return bool(description["source"]["digest"] == digest)

    return ensure_store(path, is_wanted, overwrite, write, is_reserved)


def stored_phenotype(
    store: StoreReader,
    values: phenotypes.Values = None,
    is_quantity: bool = False,
    missing_codes: str | None = None,
) -> phenotypes.Phenotype | None:
    """Parse the phenotype that was imported with the genotypes, if the store has one."""
    cells = store.text("sample_phenotype")
    if not cells:
        return None
    column = store.description.get("source", {}).get("phenotype_column")
    return phenotypes.from_input(cells, column, values, is_quantity, missing_codes)


def _describe_phenotype(genotypes: Genotypes) -> str | None:
    """Summarise an input's phenotype in words, such as its numbers of cases and controls."""
    if genotypes.phenotypes is None:
        return None
    values = set(genotypes.phenotypes)
    # With codes given, odd numbers are left for a scan to ask about.
    codes = "none" if genotypes.phenotype_column == phenotypes.PHENOTYPE_ARRAY else "-9"
    if genotypes.phenotype_column and {"0", "1", "2"} <= values and len(values) < 6:
        return "0, 1 and 2: say what they mean with --case-value and --control-value"
    try:
        phenotype = phenotypes.from_input(
            genotypes.phenotypes, genotypes.phenotype_column, codes=codes
        )
    except InputError:
        # LD needs no phenotype, and an epistasis scan will say what is wrong with this one.
        return "none that has both cases and controls"
    if phenotype.quantity is not None:
        return f"{phenotype.coding}, for {phenotype.is_known.sum():,} samples"
    return (
        f"{phenotype.case.sum():,} cases, {phenotype.control.sum():,} controls ({phenotype.coding})"
    )
