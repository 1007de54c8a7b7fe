"""What the user has asked for, and what the jobs of one command share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dscan.cluster.connect import ClusterSetup
from dscan.cluster.work import Runner
from dscan.fs import Folder, LocalFolder
from dscan.fs.checksums import checksum
from dscan.fs.targets import InputPaths
from dscan.genotypes.importing import Input, source_at
from dscan.genotypes.store.reader import StoreReader
from dscan.jobs.analysis import Analysis
from dscan.messages.progress import Reporter
from dscan.options import Options

if TYPE_CHECKING:
    from dscan.genotypes.source import Source


@dataclass(frozen=True, kw_only=True, eq=False)
class Request:
    analysis: type[Analysis[Any]]
    paths: tuple[Folder, ...]
    """Its INPUT: a store, a result, or genotype files with the same samples."""
    output: Folder | Path | None
    """A folder for a hit table; else a file, or none."""
    options: Options
    overwrite: bool = False
    replace_other: bool = False
    """Overwrite, but only the output of a different job."""
    label: str = ""
    """Its place in a job file, which its messages name."""
    needs: tuple["Request", ...] = ()
    """The earlier jobs of its file whose outputs it reads."""

    @property
    def round(self) -> int:
        """Jobs run round by round, and each in a later round than those that it `needs`."""
        return max((other.round + 1 for other in self.needs), default=0)

    @property
    def input(self) -> Folder:
        return self.paths[0]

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


@dataclass
class Session:
    setup: ClusterSetup
    report: Reporter
    dry_run: bool
    runner: Callable[[], Runner] = field(init=False)
    """Starts it on first use."""
    stores: dict[Input, StoreReader] = field(default_factory=dict)
    """By the input that was given, so that a file is imported once for all jobs."""
    protected: InputPaths = field(default_factory=InputPaths)
    """The inputs of all its jobs, which none may write over."""
    _sources: "dict[Input, Source | None]" = field(default_factory=dict)

    def source_at(self, input: Input) -> "Source | None":
        """Return the genotype files of an input; None if it is a store."""
        if input not in self._sources:
            limits = self.setup.options
            self._sources[input] = source_at(input, limits.threads, limits.memory)
        return self._sources[input]
