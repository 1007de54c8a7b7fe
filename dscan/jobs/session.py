"""What the jobs of one command share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dscan.cluster.connect import ClusterSetup
from dscan.cluster.work import Runner
from dscan.fs.targets import InputPaths
from dscan.genotypes.importing import GenotypeInput, source_at
from dscan.genotypes.store.reader import StoreReader
from dscan.messages.progress import Reporter

if TYPE_CHECKING:
    from dscan.genotypes.source import GenotypeFiles


@dataclass
class Session:
    """One command's workers, progress reporter and open inputs."""

    setup: ClusterSetup
    report: Reporter
    dry_run: bool
    runner: Callable[[], Runner] = field(init=False)
    """Starts the workers on first use. It is set once all outputs have been checked."""
    stores: dict[GenotypeInput, StoreReader] = field(default_factory=dict)
    """By the input that was given, so that a file is imported once for all jobs."""
    protected: InputPaths = field(default_factory=InputPaths)
    """The inputs of all its jobs, which none may write over."""
    _sources: "dict[GenotypeInput, GenotypeFiles | None]" = field(default_factory=dict)

    def source_at(self, input: GenotypeInput) -> "GenotypeFiles | None":
        """Return the genotype files of an input, or None if it is a store."""
        if input not in self._sources:
            options = self.setup.options
            self._sources[input] = source_at(input, options.threads, options.memory)
        return self._sources[input]
