"""Run the benchmarks and print a Markdown table. Nothing else should be running."""

import argparse
import platform
import re
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    checks,
    cluster,
    commands,
    components,
    feeding,
    formats,
    importing,
    job_files,
    kernels,
    ld_tools,
    levels,
    matrix,
    null_model,
    peers,
    permuting,
    plotting,
    refining,
    regressions,
    repeating,
    side_files,
    summary_statistics,
    tools_at_scale,
)
from benchmarks.findings import counting
from benchmarks.findings.scenarios import SCENARIOS
from benchmarks.timing import row

SIMULATED: dict[str, Callable[[Path], None]] = {
    "kernel": kernels.run,
    "gwas": commands.gwas,
    "tests": commands.tests,
    "regressions": regressions.speed,
    "unrelated": null_model.unrelated,
    "marginal": commands.marginal,
    "wide": commands.wide,
    "start": commands.start,
    "pairs": commands.region_pairs,
    "permutations": permuting.cost,
    "feeding": feeding.run,
    "dry-run": commands.dry_run,
    "refine": refining.run,
    "balance": cluster.balance,
    "biobank": cluster.biobank,
    "job-files": job_files.run,
    "side-files": side_files.run,
    "components": components.run,
    "dense-ld": tools_at_scale.dense_blocks,
}
REAL: dict[str, Callable[[Path, Path], None]] = {
    "kg": commands.kg,
    "window": commands.window,
    "decay": commands.decay,
    "matrix": matrix.run,
    "ld-tools": ld_tools.speed,
    "plot": plotting.run,
    "import": importing.run,
    "checks": checks.run,
}
# These take many minutes or much disk.
ON_REQUEST: dict[str, Callable[[Path], None]] = {
    "crohns": commands.crohns,
    "repeated": repeating.run,
    "fwer": permuting.family_wise_error,
    "formats": formats.run,
    "import-biobank": importing.biobank,
    "regressions-biobank": regressions.biobank,
    "related": null_model.related,
    "mixed-recall": null_model.recall,
    "mixed-fwer": null_model.permutation_level,
    "sets": regressions.sets,
    "statistics": summary_statistics.run,
    "ld-tools-cluster": tools_at_scale.run,
}
ON_A_STUDY: dict[str, Callable[[Path, Path], None]] = {
    "levels": levels.run,
    "regression-levels": levels.of_regressions,
    "recall": regressions.recall,
}


def describe_processor() -> str:
    """Return the processor's model, for the head of the table."""
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = re.findall(r"^(?:model name|cpu family|model)\s*:.*", text, re.MULTILINE)[:3]
    return ", ".join(" ".join(field.split()) for field in fields) or platform.machine()


def main() -> None:
    """Run the benchmarks that the command line names."""
    usual = [*SIMULATED, *REAL, "prune-memory"]
    on_request = [*ON_REQUEST, *ON_A_STUDY, "ld-tools-memory", "false-findings"]
    names = [*usual, *on_request]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"of {', '.join(names)}; by default, all but {', '.join(on_request)}",
    )
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="for the data")
    parser.add_argument(
        "--vcf",
        type=Path,
        default=Path("../shared/data/1kg_chr20_25k/chr20.1KG.25K.vcf.gz"),
        help="phased, complete genotypes of one contig, for kg, window, matrix, plot and import",
    )
    parser.add_argument(
        "--study",
        type=Path,
        default=Path("../shared/data/snpstats/for_exercise.bed"),
        help="real genotypes with rare variants and LD, for levels and recall",
    )
    parser.add_argument(
        "--linked-vcf",
        type=Path,
        default=Path("../shared/data/pinfsc50/pinf_sc50.vcf.gz"),
        help="real genotypes of which most pairs are in LD, for prune-memory",
    )
    parser.add_argument("--plink2", type=Path, help="a PLINK 2 that has --r2-phased, to time too")
    parser.add_argument("--quickld", type=Path, help="the folder of quickLD's programs, likewise")
    parser.add_argument(
        "--release",
        type=Path,
        metavar="PYTHON",
        help="the Python of an earlier dscan, for false-findings, related and unrelated",
    )
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("../shared/data"),
        help="the folder of public genotype files, for false-findings",
    )
    parser.add_argument(
        "--scenarios",
        nargs="+",
        choices=SCENARIOS,
        default=list(SCENARIOS),
        metavar="NAME",
        help=f"for false-findings, some of {', '.join(SCENARIOS)}",
    )
    parser.add_argument("--traits", type=int, default=40, help="of each scenario of false-findings")
    arguments = parser.parse_args()
    for peer in ("plink2", "quickld", "release"):
        if path := getattr(arguments, peer):
            if not path.exists():
                parser.error(f"--{peer} {path} does not exist")
            peers.paths[peer] = path.absolute()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    if arguments.traits < 1:
        parser.error("--traits must be at least 1")
    folder = arguments.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    print(f"{describe_processor()}\n\n| Workload | Measure | Figure | Target |\n|---|---|---|---|")
    for name in arguments.names or usual:
        if name == "ld-tools-memory":
            ld_tools.memory(folder, arguments.vcf)
        elif name == "prune-memory":
            tools_at_scale.linked_genotypes(folder, arguments.linked_vcf)
        elif name == "false-findings":
            counting.run(folder, arguments.data, arguments.scenarios, arguments.traits)
        elif name in ON_A_STUDY:
            ON_A_STUDY[name](folder, arguments.study)
        elif name in ON_REQUEST:
            ON_REQUEST[name](folder)
        elif name in SIMULATED:
            SIMULATED[name](folder)
        elif arguments.vcf.exists():
            REAL[name](folder, arguments.vcf)
        else:
            row(name, "not run", f"{arguments.vcf} does not exist; see --vcf")


# Processes that a benchmark spawns import this file too.
if __name__ == "__main__":
    main()
