"""Runs the scenarios, and counts their false findings and the planted pairs that are found."""

import json
import subprocess
import sys
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.findings.panels import Panel, cached
from benchmarks.findings.scenarios import SCENARIOS, Trait
from benchmarks.timing import row
from dscan import InputError
from dscan.simulation.streams import RandomStream

# The default of `refine --locus-r2`.
_TAGGING_R2 = 0.2

Outcome = dict[str, Any]
"""What scanning.py prints for one trait."""


def run(folder: Path, data: Path, names: list[str], count: int) -> None:
    """Report on `count` traits of each named scenario. Their seeds are the same in every run."""
    folder = folder / "false-findings"
    folder.mkdir(exist_ok=True)
    for name in names:
        scenario = SCENARIOS[name]
        try:
            panel_file = cached(scenario.panel, data, folder)
        except (InputError, FileNotFoundError) as error:
            row(name, "not run", f"{error} See --data.")
            continue
        panel = Panel(**np.load(panel_file))
        traits = [
            scenario.draw(panel, RandomStream(seed, zlib.crc32(name.encode())))
            for seed in range(count if scenario.is_random else 1)
        ]
        traits_file = folder / f"{name}.json"
        keywords = [_keywords(trait) | scenario.options for trait in traits]
        traits_file.write_text(json.dumps(keywords))
        start = time.perf_counter()
        outcomes = _scan(panel_file, traits_file)
        _report(name, panel, traits, outcomes)
        row(name, "seconds for each trait", f"{(time.perf_counter() - start) / len(traits):.1f}")


def _keywords(trait: Trait) -> dict[str, Any]:
    """Return the keywords that give a trait to `dscan.epistasis`."""
    keywords = {"pheno": trait.values.tolist()}
    if trait.covariate is not None:
        keywords["covar"] = trait.covariate.tolist()
    return keywords


def _scan(panel_file: Path, traits_file: Path) -> list[Outcome]:
    """Scan a file's traits with the dscan of --release, or else with this one."""
    python = peers.paths.get("release", Path(sys.executable))
    command = [python, Path(__file__).with_name("scanning.py"), panel_file, traits_file]
    # In a checkout, its own dscan could hide the release's from a worker process.
    done = subprocess.run(command, capture_output=True, text=True, cwd=traits_file.parent)
    if done.returncode:
        raise RuntimeError(f"Scanning {traits_file} failed:\n{done.stderr}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def _report(name: str, panel: Panel, traits: list[Trait], outcomes: list[Outcome]) -> None:
    """Print a scenario's counts."""
    false = 0
    found = 0
    for trait, outcome in zip(traits, outcomes, strict=True):
        matches = [
            {pair for pair in trait.planted if _tags_pair(panel, finding, pair)}
            for finding in outcome["findings"]
        ]
        false += not all(matches)
        found += len(set().union(*matches))
    row(name, "traits with a false finding", f"{false} of {len(traits)}")
    if planted := sum(len(trait.planted) for trait in traits):
        row(name, "planted pairs found", f"{found} of {planted}")
    else:
        with_hits = sum(outcome["hits"] > 0 for outcome in outcomes)
        row(name, "traits with a scan hit", f"{with_hits} of {len(traits)}")
    if capped := sum(outcome["is_capped"] for outcome in outcomes):
        row(name, "traits with too many hits to refine all", f"{capped} of {len(traits)}")


def _tags_pair(panel: Panel, finding: list[int], pair: tuple[int, int]) -> bool:
    """Tell whether a finding is in LD with a planted pair at both ends, either way round."""
    return any(
        _tags(panel, finding[0], a) and _tags(panel, finding[1], b) for a, b in (pair, pair[::-1])
    )


def _tags(panel: Panel, first: int, second: int) -> bool:
    """Tell whether two variants are on one contig and in LD."""
    if panel.contigs[first] != panel.contigs[second]:
        return False
    both = panel.genotypes[[first, second]]
    return bool(np.corrcoef(both[:, (both >= 0).all(axis=0)])[0, 1] ** 2 >= _TAGGING_R2)
