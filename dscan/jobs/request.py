"""What the user has asked of one job, and which paths that reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dscan.fs import Folder, LocalFolder, folder_at
from dscan.fs.checksums import checksum
from dscan.fs.targets import InputPaths
from dscan.genotypes.importing import GenotypeInput
from dscan.jobs.analysis import Analysis
from dscan.jobs.session import Session
from dscan.messages.errors import DscanError
from dscan.options import Options
from dscan.options.files import files_named_in
from dscan.results.private import private_folder


@dataclass(frozen=True, kw_only=True, eq=False)
class Request:
    """An analysis with its input, output and options."""

    analysis: type[Analysis[Any]]
    paths: tuple[Folder, ...]
    """Its INPUT: a store, a result, or genotype files with the same samples."""
    output: Folder | Path | None
    """A folder for a hit table; else a file, or none."""
    options: Options
    overwrite: bool = False
    replace_other: bool = False
    """As `overwrite`, but only for the output of a different job."""
    label: str = ""
    """Its place in a job file, which its messages name."""
    needs: tuple["Request", ...] = ()
    """The earlier jobs of its file whose outputs it reads."""

    round: int = field(init=False)
    """Jobs run round by round, and each in a later round than those that it `needs`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "round", max((job.round + 1 for job in self.needs), default=0))

    @property
    def input(self) -> Folder:
        """Return the first of its input paths."""
        return self.paths[0]

    @property
    def genotype_inputs(self) -> list[GenotypeInput]:
        """Return the stores and genotype files that the job will open."""
        return self.analysis.genotype_inputs(self.paths, self.options)

    @property
    def outputs(self) -> list[Folder]:
        """Return its result or each of its files, with links followed."""
        if isinstance(self.output, Path):
            files = self.analysis.files(self.output, self.options)
            return [LocalFolder(file).resolved() for file in files]
        return [self.output.resolved()] if self.output else []

    @property
    def key(self) -> str:
        """Return a checksum that is the same whenever the same command is run again."""
        options = self.options.compared(vars(self.options))
        return checksum(ascii((self.analysis.name, self.paths, options)).encode())


def paths_read_by(request: Request, session: Session) -> tuple[list[Folder], list[Folder]]:
    """Return a job's genotype files, and its other inputs: stores, results and side files."""
    genotypes: list[Folder] = []
    others = [*map(folder_at, files_named_in(request.options))]
    try:
        inputs = request.genotype_inputs
        for input in inputs:
            if source := session.source_at(input):
                genotypes += map(LocalFolder, source.all_files)
            else:
                others += input.paths
    except DscanError:
        # The job will say what is wrong, unless an earlier one has yet to write the file.
        inputs = []
    if not inputs:
        others += [*request.paths, *map(private_folder, request.paths)]
    return genotypes, others


def protected_paths(
    requests: Sequence[Request], session: Session, job_file: Path | None
) -> InputPaths:
    """Return all that a command reads, but for what one of its jobs writes for a later one."""
    cluster = session.setup.options
    paths: list[object] = [job_file, cluster.scheduler_file, *files_named_in(cluster)]
    for request in requests:
        genotypes, others = paths_read_by(request, session)
        awaited = {output for earlier in request.needs for output in earlier.outputs}
        paths += genotypes + [path for path in others if path.resolved() not in awaited]
    return InputPaths(filter(None, paths))
