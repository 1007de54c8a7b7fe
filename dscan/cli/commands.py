"""The commands. Each imports the library only when it runs, so that --help is quick."""

import json
import sys
from pathlib import Path
from typing import Any

import click

import dscan
from dscan import options as declared
from dscan.analyses import COMMANDS, AnalysisCommand
from dscan.cli.console import reporting
from dscan.cli.parameters import DescribedArgument, LazyCommandGroup, output_option
from dscan.messages.display import Summarised, as_text, printable

app = LazyCommandGroup(
    help="Scan every pair of genetic variants for interaction or linkage disequilibrium.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
click.version_option(dscan.__version__, message="dscan %(version)s", help="Print the version.")(app)

_STORE_OR_RESULT = DescribedArgument("path", "PATH", "A store or a result.")
_RESULT = DescribedArgument("result", "RESULT", "The output of a scan.")
_HOW_TO_CONTINUE = "To continue, run the same command again (for a hit table, without --overwrite)."


@app.add(
    DescribedArgument(
        "folder", "[DIR]", "The folder for the files. By default, dscan-demo.", default="dscan-demo"
    )
)
def demo(folder: str, quiet: bool) -> None:
    """Simulate a study, run both scans, draw them and say what was found."""
    with reporting(quiet) as progress:
        from dscan.cli.demo import run_demo

        account, found_planted_pair = run_demo(Path(folder), progress)
    if not (quiet and found_planted_pair):
        click.echo(printable(account))
    if not found_planted_pair:
        sys.exit(1)


@app.add(
    output_option(
        "OUTPUT", "The study to write: a store, or a .bed or .vcf.gz if it has that suffix."
    ),
    declared.SimulationOptions,
    declared.OutputOptions,
)
def simulate(output: str, quiet: bool, **options: Any) -> None:
    """Write a seeded study with planted pairs."""
    with reporting(quiet, "No study was written.") as progress:
        study = dscan.simulate(output, progress=progress, **options)
    _print_summaries([study], quiet)


@app.add(
    DescribedArgument(
        "input",
        "INPUT...",
        "Genotype files or PLINK prefixes, all with the same samples.",
        nargs=-1,
    ),
    output_option("STORE", "The folder for the store."),
    declared.ImportOptions,
    declared.OutputOptions,
    name="import",
)
def import_(input: list[str], output: str, quiet: bool, **options: Any) -> None:
    """Import genotypes into a store, to scan them more than once."""
    with reporting(quiet, "No store was written.") as progress:
        store = dscan.import_genotypes(input, output, progress=progress, **options)
    _print_summaries([store], quiet)


def _add_analysis(kind: str, command: AnalysisCommand) -> None:
    """Add the command of an entry of `COMMANDS`."""

    @app.add(
        DescribedArgument("source", *command.input, nargs=-1),
        output_option(*command.output),
        command.options,
        declared.ClusterOptions,
        declared.RunOptions,
        name=kind,
        help=command.help,
    )
    def run_analysis(source: list[str], output: str, quiet: bool, **options: Any) -> None:
        """Run the analysis, and print the summary of its output."""
        from dscan import api

        with reporting(quiet, "" if options["dry_run"] else _HOW_TO_CONTINUE) as progress:
            value = api.run(kind, source, output, options | {"progress": progress})
        _print_summaries([value], quiet and not options["dry_run"])


for _kind, _command in COMMANDS.items():
    _add_analysis(_kind, _command)


@app.add(
    DescribedArgument("job", "JOB.toml", "A job file, with a [cluster] table and [[scan]] tables."),
    declared.ClusterOptions,
    declared.RunOptions,
)
def submit(job: str, quiet: bool, **options: Any) -> None:
    """Run several scans on one cluster: this machine, a Dask scheduler or Slurm.

    The options override the job file.
    """
    with reporting(quiet, "" if options["dry_run"] else _HOW_TO_CONTINUE) as progress:
        results = dscan.submit(job, progress=progress, **options)
    _print_summaries(results, quiet and not options["dry_run"])


def _print_summaries(outputs: list[Any], quiet: bool) -> None:
    """Print a summary of each output, unless `quiet`."""
    if quiet:
        return
    for output in outputs:
        if isinstance(output, Summarised):
            title, facts = output.facts()
        else:
            title = f"Wrote {output}."
            facts = []
        # The warnings were printed as they arose.
        click.echo(as_text(title, [fact for fact in facts if fact[0] != "Warning"]))


@app.add(
    _STORE_OR_RESULT,
    click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
    quiet_help="Print only the description.",
)
def info(path: str, as_json: bool, quiet: bool) -> None:
    """Describe a store or a result, finished or not."""
    from dscan.api import open_either

    with reporting(quiet):
        opened = open_either(path)
    click.echo(json.dumps(opened.info(), indent=2) if as_json else str(opened))


@app.add(_STORE_OR_RESULT)
def verify(path: str, quiet: bool) -> None:
    """Read all of a store or a result, and name what is damaged. Exits with 1 if anything is."""
    from dscan.api import open_either

    with reporting(quiet):
        faults = dscan.verify(path)
    for fault in faults:
        click.echo(printable(fault))
    if faults:
        sys.exit(1)
    is_complete = getattr(open_either(path), "complete", True)
    if not (quiet and is_complete):
        click.echo(printable(f"{path} is sound{'' if is_complete else ', but unfinished'}."))


@app.add()
def doctor(quiet: bool) -> None:
    """Check this machine's CPU and GPU kernels, and measure their speed."""
    from dscan.cli.doctor import print_findings

    print_findings(quiet)


@app.add(
    _RESULT,
    output_option("FILE", "The file to write. It is gzipped if its name ends in .gz."),
    declared.ExportOptions,
)
def export(result: str, output: str, quiet: bool, **options: Any) -> None:
    """Write the hits as text: epistasis best first, LD in genome order."""
    with reporting(quiet, "No file was written."):
        dscan.open_result(result).export(output, **options)


@app.add(
    DescribedArgument(
        "source",
        "INPUT",
        "A result, or else genotypes or a matrix from which to draw a region's LD.",
    ),
    output_option("FILE", "The .png, .svg or .pdf to write."),
    declared.PlotOptions,
)
def plot(source: str, output: str, quiet: bool, **options: Any) -> None:
    """Draw a heatmap of LD, epistasis hits along the genome, a QQ plot, or one hit's genotypes."""
    with reporting(quiet, "No file was written.") as progress:
        dscan.plot(source, output, progress=progress, **options)


@app.add(_RESULT, output_option("FILE", "The .html to write."), declared.OutputOptions)
def report(result: str, output: str, quiet: bool, **options: Any) -> None:
    """Write one web page with a result's summary, figures, best rows, command and versions."""
    with reporting(quiet, "No file was written."):
        dscan.report(result, output, **options)
