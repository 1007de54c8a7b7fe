"""The commands. Each imports the library only when it runs, so that --help is quick."""

import json
import sys
from pathlib import Path
from typing import Any

import click

import dscan
from dscan import options as declared
from dscan.analyses import COMMANDS, Command
from dscan.cli.console import reporting
from dscan.cli.parameters import Argument, Commands, output
from dscan.messages.display import Summarised, as_text, printable

app = Commands(
    help="Scan every pair of genetic variants for interaction or linkage disequilibrium.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
click.version_option(dscan.__version__, message="dscan %(version)s", help="Print the version.")(app)

_EITHER = Argument("path", "PATH", "A store or a result.")
_SCANNED = Argument("result", "RESULT", "The output of a scan.")
_CONTINUE = "To continue, run the same command again (for a hit table, without --overwrite)."


@app.add(
    Argument(
        "folder", "[DIR]", "Where to put the files; by default, dscan-demo.", default="dscan-demo"
    )
)
def demo(folder: str, quiet: bool) -> None:
    """Simulate a study, run both scans, draw them and say what was found."""
    with reporting(quiet) as progress:
        from dscan.cli.demo import run_demo

        account, has_found = run_demo(Path(folder), progress)
    if not (quiet and has_found):
        click.echo(printable(account))
    if not has_found:
        sys.exit(1)


@app.add(
    output("OUTPUT", "A store, or a .bed or .vcf.gz by its suffix."),
    declared.SimulationOptions,
    declared.OutputOptions,
)
def simulate(output: str, quiet: bool, **options: Any) -> None:
    """Write a seeded study with planted pairs."""
    with reporting(quiet, "No study was written.") as progress:
        study = dscan.simulate(output, progress=progress, **options)
    _summarise([study], quiet)


@app.add(
    Argument("input", "INPUT...", "Files of the same samples, or PLINK prefixes.", nargs=-1),
    output("STORE", "The folder for the store."),
    declared.ImportOptions,
    declared.OutputOptions,
    name="import",
)
def import_(input: list[str], output: str, quiet: bool, **options: Any) -> None:
    """Import genotypes into a store, to scan them more than once."""
    with reporting(quiet, "No store was written.") as progress:
        store = dscan.import_genotypes(input, output, progress=progress, **options)
    _summarise([store], quiet)


def _add_analysis(kind: str, command: Command) -> None:
    files = Argument("source", *command.input, nargs=-1), output(*command.output)
    classes = command.options, declared.ClusterOptions, declared.RunOptions

    @app.add(*files, *classes, name=kind, about=command.help)
    def run(source: list[str], output: str, quiet: bool, **options: Any) -> None:
        from dscan import api

        with reporting(quiet, "" if options["dry_run"] else _CONTINUE) as progress:
            value = api.run(kind, source, output, options | {"progress": progress})
        _summarise([value], quiet and not options["dry_run"])


for _entry in COMMANDS.items():
    _add_analysis(*_entry)


@app.add(
    Argument("job", "JOB.toml", "A [cluster] table and [[scan]] tables."),
    declared.ClusterOptions,
    declared.RunOptions,
)
def submit(job: str, quiet: bool, **options: Any) -> None:
    """Run several scans on one cluster: this machine, a Dask scheduler or Slurm.

    The options take the place of what the job file says.
    """
    with reporting(quiet, "" if options["dry_run"] else _CONTINUE) as progress:
        results = dscan.submit(job, progress=progress, **options)
    _summarise(results, quiet and not options["dry_run"])


def _summarise(values: list[Any], quiet: bool) -> None:
    for value in [] if quiet else values:
        title, facts = value.facts() if isinstance(value, Summarised) else (f"Wrote {value}.", [])
        # The warnings were printed as they arose.
        click.echo(as_text(title, [fact for fact in facts if fact[0] != "Warning"]))


@app.add(
    _EITHER,
    click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
    quiet="Print only the description.",
)
def info(path: str, as_json: bool, quiet: bool) -> None:
    """Describe a store or a result, finished or not."""
    from dscan.api import open_either

    with reporting(quiet):
        found = open_either(path)
    click.echo(json.dumps(found.info(), indent=2) if as_json else str(found))


@app.add(_EITHER)
def verify(path: str, quiet: bool) -> None:
    """Read all of a store or a result, and name what is damaged. Exits with 1 if anything is."""
    from dscan.api import open_either

    with reporting(quiet):
        faults = dscan.verify(path)
    for fault in faults:
        click.echo(printable(fault))
    if faults:
        sys.exit(1)
    is_whole = getattr(open_either(path), "complete", True)
    if not (quiet and is_whole):
        click.echo(printable(f"{path} is sound{'' if is_whole else ', but unfinished'}."))


@app.add()
def doctor(quiet: bool) -> None:
    """Check this machine's CPU and GPU kernels, and measure their speed."""
    from dscan.cli.doctor import print_findings

    print_findings(quiet)


@app.add(
    _SCANNED,
    output("FILE", "The file to write; gzipped if it ends in .gz."),
    declared.ExportOptions,
)
def export(result: str, output: str, quiet: bool, **options: Any) -> None:
    """Write the hits as text: epistasis best first, LD in genome order."""
    with reporting(quiet, "No file was written."):
        dscan.open_result(result).export(output, **options)


@app.add(
    Argument("source", "INPUT", "A result; or genotypes or a matrix, for a region's LD."),
    output("FILE", "The .png, .svg or .pdf to write."),
    declared.PlotOptions,
)
def plot(source: str, output: str, quiet: bool, **options: Any) -> None:
    """Draw a heatmap of LD, epistasis hits along the genome, a QQ plot, or one hit's genotypes."""
    with reporting(quiet, "No file was written."):
        dscan.plot(source, output, **options)


@app.add(_SCANNED, output("FILE", "The .html to write."), declared.OutputOptions)
def report(result: str, output: str, quiet: bool, **options: Any) -> None:
    """Write one web page with a result's summary, figures, best rows, command and versions."""
    with reporting(quiet, "No file was written."):
        dscan.report(result, output, **options)
