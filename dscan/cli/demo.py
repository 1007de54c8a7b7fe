"""A small simulated study with known answers, both scans of it, and their pictures."""

import shlex
from pathlib import Path
from typing import NamedTuple

import dscan
from dscan.fs import new_folders
from dscan.messages.errors import InputError
from dscan.messages.progress import Reporter

# At a MAF of 0.5, the variants of model 4 have no effect alone.
_STUDY = {"model": 4, "maf": 0.5, "cases": 800, "controls": 1200, "missing_rate": 0.005}
_GENOME = {"variants": 6000, "contigs": 3, "ld_block": 25, "ld_model": "genealogy"}
_REGION = "2:500000-620000"

_MARKER = "README.txt"
_ABOUT = "A study simulated by `dscan demo`. It is safe to delete.\n"


class _DemoPaths(NamedTuple):
    """The paths of the demo's files. The defaults are their names within its folder."""

    vcf: str = "study.vcf.gz"
    phenotypes: str = "study.pheno.tsv"
    store: str = "study.zarr"
    epistasis: str = "epistasis"
    ld: str = "ld"
    hit_map: str = "epistasis.png"
    heatmap: str = "ld.png"
    page: str = "report.html"


def run_demo(folder: Path, progress: Reporter) -> tuple[str, bool]:
    """Run the demo. Return an account of its steps, and whether the planted pair is the best."""
    _refuse_foreign_folder(folder)
    paths = _DemoPaths(*(str(folder / name) for name in _DemoPaths()))
    with new_folders(folder):
        (folder / _MARKER).write_text(_ABOUT)
        dscan.simulate(paths.vcf, overwrite=True, progress=progress, **_STUDY, **_GENOME)
    store = dscan.import_genotypes(paths.vcf, paths.store, overwrite=True, progress=progress)
    epistasis = dscan.epistasis(
        store, paths.epistasis, pheno=paths.phenotypes, overwrite=True, progress=progress
    )
    ld = dscan.ld(store, paths.ld, window_kb=100, overwrite=True, progress=progress)
    epistasis.plot(paths.hit_map, overwrite=True)
    ld.plot(paths.heatmap, region=_REGION, overwrite=True)
    dscan.report(epistasis, paths.page, overwrite=True)
    best_ids = [hit[f"id_{side}"] for hit in epistasis.info()["best"][:1] for side in "ab"]
    found_planted_pair = best_ids == ["planted_a", "planted_b"]
    account = _describe_steps(paths, str(store), str(epistasis), str(ld), found_planted_pair)
    return account, found_planted_pair


def _refuse_foreign_folder(folder: Path) -> None:
    """Refuse a path unless it is new, an empty folder, or the folder of an earlier demo."""
    marker = folder / _MARKER
    if marker.is_file() and marker.read_bytes() == _ABOUT.encode():
        return
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} holds something else. Name a new or empty folder for the demo.")


def _quote_path(path: str) -> str:
    """Spell a path so that a shell takes it as one word, and dscan not as a flag."""
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def _describe_steps(
    paths: _DemoPaths,
    store_summary: str,
    epistasis_summary: str,
    ld_summary: str,
    found_planted_pair: bool,
) -> str:
    """Describe the demo's steps as the commands that a user would type, with their output."""
    vcf, phenotypes, store, hits, ld, hit_map, heatmap, page = map(_quote_path, paths)
    verdict = "is the best hit" if found_planted_pair else "was NOT found"
    lines = [
        "Simulated a study in which planted_a and planted_b act together but not alone. Then ran:",
        f"\n$ dscan import {vcf} -o {store}\n{store_summary}",
        f"\n$ dscan epistasis {store} --pheno {phenotypes} -o {hits}\n{epistasis_summary}",
        f"\n$ dscan ld {store} --window-kb 100 -o {ld}\n{ld_summary}",
        f"\n$ dscan plot {hits} -o {hit_map}\n$ dscan plot {ld} --region {_REGION} -o {heatmap}",
        f"$ dscan report {hits} -o {page}",
        f"\nThe planted pair {verdict}. See {hit_map}, {heatmap} and {page}.",
        f"For a spreadsheet: dscan export {hits} -o hits.tsv",
    ]
    return "\n".join(lines)
