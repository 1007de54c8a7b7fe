"""Puts a study at its output path, by the same rules as an import."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dscan.fs import Folder, local_path
from dscan.fs.documents import read_json
from dscan.fs.drafts import clear_scratch, scratch_for, whole_file
from dscan.genotypes.calls import Genotypes
from dscan.genotypes.store.writer import ensure_store, write_store
from dscan.messages.errors import InputError
from dscan.messages.progress import Reporter
from dscan.simulation import files
from dscan.simulation.generator import StudyGenerator
from dscan.simulation.study import Simulation, describe_samples

# Whoever gives one of these expects such a file, and not a store by that name.
_OTHER_FILES = (".vcf", ".bcf", ".gz", ".bgz", ".bim", ".fam", ".pgen", ".ped", ".tped", ".vcz")


def save(study: StudyGenerator, output: Folder, overwrite: bool, report: Reporter) -> Simulation:
    """Write a study as a .bed, a .vcf.gz or a store, by the suffix of `output`."""
    name = str(output)
    record = study.record()
    phenotype_file = None

    def write_bed(paths: list[Path]) -> None:
        """Write the study to a .bed, a .bim and a .fam."""
        files.write_bed(
            paths, study.samples, study.phenotypes, study.variants(report), study.pedigree
        )

    def write_vcf(paths: list[Path]) -> None:
        """Write the study to a VCF and a table of phenotypes."""
        files.write_vcf(paths[0], study.samples, study.genome.contigs, study.variants(report))
        files.write_phenotypes(paths[1], study.samples, study.phenotypes)

    if name.endswith(".bed"):
        prefix = name.removesuffix(".bed")
        _save_files([name, f"{prefix}.bim", f"{prefix}.fam"], write_bed, record, overwrite)
    elif name.endswith(".vcf.gz"):
        phenotype_file = name.removesuffix(".vcf.gz") + ".pheno.tsv"
        _save_files([name, phenotype_file], write_vcf, record, overwrite)
    elif name.endswith(_OTHER_FILES):
        raise InputError(
            f"A study cannot be written as {name}. End the name in .bed or .vcf.gz, or in .zarr "
            "for a store."
        )
    else:
        _save_store(study, output, record, overwrite, report)
    return Simulation(name, record, phenotype_file)


def _save_store(
    study: StudyGenerator, output: Folder, record: dict[str, Any], overwrite: bool, report: Reporter
) -> None:
    """Write a study as a store, unless one with the same options is there."""
    source = {
        "files": ["dscan simulate"],
        "options": record["options"],
        "digest": hashlib.sha256(json.dumps(record["options"]).encode()).hexdigest(),
        "phenotype": describe_samples(record["options"]),
        "phenotype_column": "the simulation",
        "simulation": record,
    }
    genotypes = Genotypes(
        format="simulated",
        samples=study.samples,
        families=study.pedigree.family_names() if study.pedigree else None,
        phenotypes=study.phenotypes,
        variants=study.variants(report),
    )
    ensure_store(
        output,
        lambda description: _has_same_options(description["source"].get("simulation"), record),
        overwrite,
        lambda path: write_store(path, genotypes, source),
    )


def _save_files(
    names: list[str], write: Callable[[list[Path]], None], record: dict[str, Any], overwrite: bool
) -> None:
    """Write a study's files with `write`, and its `record` beside them, unless they are there."""
    paths = [local_path(name) for name in names]
    record_path = local_path(f"{names[0]}.json")
    if _is_already_saved(paths, record_path, record, overwrite):
        return
    with scratch_for(paths[0]), ExitStack() as stack:
        if _is_already_saved(paths, record_path, record, overwrite):
            return
        drafts = [stack.enter_context(whole_file(path)) for path in paths]
        write(drafts)
        # Entered last, the record is renamed first, so no file is ever there without it.
        draft = stack.enter_context(whole_file(record_path))
        checksums = {"sha256": _checksums(paths, drafts)}
        draft.write_text(json.dumps(record | checksums, indent=2) + "\n")


def _is_already_saved(
    paths: list[Path], record_path: Path, record: dict[str, Any], overwrite: bool
) -> bool:
    """Tell whether all files of this study exist already, and refuse to replace any others."""
    for path in (*paths, record_path):
        clear_scratch(path)
    present = [path for path in (*paths, record_path) if os.path.lexists(path)]
    if not present:
        return False
    earlier = _read_record(record_path)
    if earlier is None or not all(path.is_file() for path in present):
        raise InputError(
            f"{present[0]} exists and is not from `dscan simulate`, so dscan will not replace "
            "it. Choose another path."
        )
    if overwrite:
        return False
    kept = [path for path in present if path != record_path]
    changed = _checksums(kept, kept).items() - earlier.get("sha256", {}).items()
    if changed or not _has_same_options(earlier, record):
        raise InputError(
            f"{paths[0]} already holds another study. Choose another path, or replace it "
            "with --overwrite."
        )
    # A run of the same command that was killed leaves only some of the files.
    return len(kept) == len(paths)


def _has_same_options(earlier: dict[str, Any] | None, now: dict[str, Any]) -> bool:
    """Tell whether two studies' records have the same options, whichever dscan made them."""
    return earlier is not None and earlier.get("options") == now["options"]


def _read_record(path: Path) -> dict[str, Any] | None:
    """Read the JSON record of a simulated study, or return None if `path` holds none."""
    try:
        record = read_json(path)
    except (OSError, ValueError):
        return None
    is_record = isinstance(record, dict) and {"dscan_version", "planted"} <= set(record)
    return record if is_record else None


def _checksums(paths: list[Path], contents: list[Path]) -> dict[str, str]:
    """Map the name of each of `paths` to the SHA-256 of the matching file in `contents`."""
    checksums = {}
    for path, content in zip(paths, contents, strict=True):
        with content.open("rb") as file:
            checksums[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return checksums
