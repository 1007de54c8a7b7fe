"""A small simulated study with known answers, both scans of it, and their pictures."""

import shlex
from pathlib import Path

import dscan
from dscan import api
from dscan.fs import new_folders
from dscan.messages.errors import InputError
from dscan.messages.progress import Reporter

# At a MAF of 0.5, the variants of model 4 have no effect alone.
_STUDY = {"model": 4, "maf": 0.5, "cases": 800, "controls": 1200, "missing_rate": 0.005}
_GENOME = {"variants": 6000, "contigs": 3, "ld_block": 25, "ld_model": "genealogy"}
_REGION = "2:500000-620000"

_NAMES = ["study.vcf.gz", "study.pheno.tsv", "study.zarr", "epistasis", "ld"]
_NAMES += ["epistasis.png", "ld.png", "report.html"]
_MARKER = "README.txt"
_ABOUT = "A study simulated by `dscan demo`. It is safe to delete.\n"


def run_demo(folder: Path, progress: Reporter) -> tuple[str, bool]:
    """An account of what was run, and whether the planted pair is the best hit."""
    marker = folder / _MARKER
    ours = marker.is_file() and marker.read_bytes() == _ABOUT.encode()
    if not ours and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} holds something else. Name a new or empty folder for the demo.")
    paths, how = [folder / name for name in _NAMES], {"overwrite": True, "progress": progress}
    vcf, table, store, hits, ld, hit_map, heatmap, page = map(str, paths)
    with new_folders(folder):
        marker.write_text(_ABOUT)
        dscan.simulate(vcf, overwrite=True, progress=progress, **_STUDY, **_GENOME)
    imported = dscan.import_genotypes(vcf, store, overwrite=True, progress=progress)
    tested = api.run("epistasis", store, hits, {"pheno": table, **how})
    linked = api.run("ld", store, ld, {"window_kb": 100, **how})
    tested.plot(hit_map, overwrite=True)
    linked.plot(heatmap, region=_REGION, overwrite=True)
    dscan.report(tested, page, overwrite=True)
    best = [hit[f"id_{side}"] for hit in tested.info()["best"][:1] for side in "ab"]
    has_found = best == ["planted_a", "planted_b"]
    vcf, table, store, hits, ld, hit_map, heatmap, page = (
        shlex.quote(f"./{path}" if str(path).startswith("-") else str(path)) for path in paths
    )
    verdict = "is the best hit" if has_found else "was NOT found"
    lines = [
        "Simulated a study in which planted_a and planted_b act together but not alone. Then ran:",
        f"\n$ dscan import {vcf} -o {store}\n{imported}",
        f"\n$ dscan epistasis {store} --pheno {table} -o {hits}\n{tested}",
        f"\n$ dscan ld {store} --window-kb 100 -o {ld}\n{linked}",
        f"\n$ dscan plot {hits} -o {hit_map}\n$ dscan plot {ld} --region {_REGION} -o {heatmap}",
        f"$ dscan report {hits} -o {page}",
        f"\nThe planted pair {verdict}. See {hit_map}, {heatmap} and {page}.",
        f"For a spreadsheet: dscan export {hits} -o hits.tsv",
    ]
    return "\n".join(lines), has_found
