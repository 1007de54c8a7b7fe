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
from dscan.simulation.generator import Generator
from dscan.simulation.study import Simulation, describe_samples

# Whoever gives one of these expects such a file, and not a store by that name.
_OTHER_FILES = (".vcf", ".bcf", ".gz", ".bgz", ".bim", ".fam", ".pgen", ".ped", ".tped", ".vcz")


def save(study: Generator, output: Folder, overwrite: bool, report: Reporter) -> Simulation:
    name, record, table = str(output), study.record(), None

    def bed(paths: list[Path]) -> None:
        files.write_bed(paths, study.samples, study.phenotypes, study.variants(report))

    def vcf(paths: list[Path]) -> None:
        files.write_vcf(paths[0], study.samples, study.contigs, study.variants(report))
        files.write_phenotypes(paths[1], study.samples, study.phenotypes)

    if name.endswith(".bed"):
        prefix = name.removesuffix(".bed")
        _save_files([name, f"{prefix}.bim", f"{prefix}.fam"], bed, record, overwrite)
    elif name.endswith(".vcf.gz"):
        table = name.removesuffix(".vcf.gz") + ".pheno.tsv"
        _save_files([name, table], vcf, record, overwrite)
    elif name.endswith(_OTHER_FILES):
        raise InputError(
            f"A study cannot be written as {name}. End the name in .bed or .vcf.gz, or in .zarr "
            "for a store."
        )
    else:
        _save_store(study, output, record, overwrite, report)
    return Simulation(name, record, table)


def _save_store(
    study: Generator, output: Folder, record: dict[str, Any], overwrite: bool, report: Reporter
) -> None:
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
        phenotypes=study.phenotypes,
        variants=study.variants(report),
    )
    ensure_store(
        output,
        lambda found: _is_same(found["source"].get("simulation"), record),
        overwrite,
        lambda path: write_store(path, genotypes, source),
    )


def _save_files(
    names: list[str], write: Callable[[list[Path]], None], record: dict[str, Any], overwrite: bool
) -> None:
    paths, beside = [local_path(name) for name in names], local_path(f"{names[0]}.json")
    if _is_there(paths, beside, record, overwrite):
        return
    with scratch_for(paths[0]), ExitStack() as stack:
        if _is_there(paths, beside, record, overwrite):
            return
        drafts = [stack.enter_context(whole_file(path)) for path in paths]
        write(drafts)
        # Entered last, the record is renamed first, so no file is ever there without it.
        draft = stack.enter_context(whole_file(beside))
        draft.write_text(json.dumps(record | _checksums(paths, drafts), indent=2) + "\n")


def _is_there(paths: list[Path], beside: Path, record: dict[str, Any], overwrite: bool) -> bool:
    """Whether the study need not be written. If it may not be, an error."""
    for path in (*paths, beside):
        clear_scratch(path)
    if present := [path for path in (*paths, beside) if os.path.lexists(path)]:
        earlier = _read_record(beside)
        if earlier is None or not all(path.is_file() for path in present):
            raise InputError(
                f"{present[0]} exists and is not from `dscan simulate`, so dscan will not replace "
                "it. Choose another path."
            )
        if not overwrite:
            kept = [path for path in present if path != beside]
            found, recorded = _checksums(kept, kept)["sha256"], earlier.get("sha256", {})
            if earlier.get("options") != record["options"] or found.items() - recorded.items():
                raise InputError(
                    f"{paths[0]} already holds another study. Choose another path, or replace it "
                    "with --overwrite."
                )
            # A run of the same command that was killed leaves only some of the files.
            return len(kept) == len(paths)
    return False


def _is_same(earlier: dict[str, Any] | None, now: dict[str, Any]) -> bool:
    """Whichever version of dscan made it."""
    return earlier is not None and earlier.get("options") == now["options"]


def _read_record(path: Path) -> dict[str, Any] | None:
    try:
        found = read_json(path)
    except (OSError, ValueError):
        return None
    return found if isinstance(found, dict) and {"dscan_version", "planted"} <= set(found) else None


def _checksums(paths: list[Path], contents: list[Path]) -> dict[str, dict[str, str]]:
    found = {}
    for path, content in zip(paths, contents, strict=True):
        with content.open("rb") as file:
            found[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return {"sha256": found}
