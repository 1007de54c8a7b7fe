"""What an analysis must say. The driver does the rest, in the same way for all."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple

from dscan.engine import Pass
from dscan.fs import Folder
from dscan.fs.targets import InputPaths, check_file
from dscan.genotypes.importing import GenotypeInput
from dscan.jobs.context import Context
from dscan.jobs.execution import Execution
from dscan.messages.errors import InputError
from dscan.options import Options, OptionsT
from dscan.results.log import State
from dscan.results.manifest import Manifest
from dscan.results.records import Json, StudySummary
from dscan.results.result import Result
from dscan.results.schema import HitTable
from dscan.results.summary import SummaryRows

NUMBERS = rb"[-+.\de\s]+\Z"
"""For `output_starts`: text of nothing but numbers."""


class Fingerprint(NamedTuple):
    """A digest of something that was read, by which a later run knows that it is unchanged."""

    digest: str | None
    subject: str
    """What it is of, for the sentence "its ... were not these"."""


Fingerprints = dict[str, Fingerprint]
"""By their keys in the manifest."""


@dataclass(frozen=True)
class JobPlan:
    """What an analysis will do. It must be the same in every run of a job."""

    passes: Sequence[Pass]
    table: HitTable | None = None
    """The columns of the hit table, for an analysis with a `result_class`."""
    output_bytes: int = 0
    """The size of its files for a dry run, if that is known."""


class Analysis(ABC, Generic[OptionsT]):
    """The driver calls `choose`, `plan` and `run`, and hands what `open` gives to the user.

    After an interruption it does all of that again, and passes go on from their saved states.
    """

    name: ClassVar[str]
    options_class: ClassVar[type[Options]]
    summary_class: ClassVar[type[StudySummary]] = StudySummary
    result_class: ClassVar[type[Result] | None] = None
    """If set, its output is a folder with a hit table. Otherwise it writes `files`."""
    has_private_folder: ClassVar[bool] = True
    """Whether a finished result keeps its sample data and its imports, in the folder beside it."""
    output_starts: ClassVar[tuple[bytes, ...]] = ()
    """A pattern for the start of each of its first `files`, which tells them from a user's own."""
    uses_gpus: ClassVar[bool] = True
    """Whether it accepts --gpus."""
    keeps_every_pair: ClassVar[bool] = False
    """Whether it needs a figure of every pair, which cores give sooner than a GPU does."""

    @classmethod
    def genotype_inputs(cls, paths: tuple[Folder, ...], options: OptionsT) -> list[GenotypeInput]:
        """List the genotypes that it will open, so that a wrong path is found before any import."""
        if len(paths) > 1:
            raise InputError(f"{cls.name} takes one input, not {len(paths)}. Give one.")
        return []

    @classmethod
    def files(cls, output: Path | None, options: OptionsT) -> list[Path]:
        """List the files that it writes, the chief one first."""
        return [output] if output else []

    @classmethod
    def has_gpu_pass(cls, options: OptionsT) -> bool:
        """Tell whether a GPU could run one of its passes. If not, none is started or checked."""
        return cls.uses_gpus and not cls.keeps_every_pair

    @classmethod
    def check_file(cls, path: Path, inputs: InputPaths, overwrite: bool) -> None:
        """Refuse one of `files` that may not be written."""
        check_file(path, inputs, overwrite)

    def __init__(self, options: OptionsT, context: Context) -> None:
        self.options = options
        self.context = context
        self.summary = self.summary_class()
        """What is known before any pass runs. `choose` and `plan` build it, for the manifest."""

    @property
    def oldest_format(self) -> int:
        """Return the oldest format of results whose rows were computed as this job's are.

        An unfinished result of an older format is not continued. Other pairs or tiles are noticed
        without this, so raise it only when a release changes a figure.
        """
        return 1

    @abstractmethod
    def choose(self) -> Fingerprints:
        """Open the inputs, read and check the side files, and return fingerprints of them all."""

    @abstractmethod
    def plan(self) -> JobPlan:
        """Count and filter the variants, and return the passes that `run` will need."""

    def warn(self, *warnings: str) -> None:
        """Add warnings to the summary, before the end of `plan`. Each is logged once."""
        distinct = dict.fromkeys([*self.summary.warnings, *warnings])
        self.summary = self.summary.replace(warnings=list(distinct))

    def amend_manifest(self, manifest: Manifest) -> Manifest:
        """Return the manifest that the driver has made of the plan, with any additions."""
        return manifest

    def run(self, execution: Execution) -> Json:
        """Run the passes and write the output. Return the findings that `open` needs, as JSON."""
        for pass_ in execution.passes:
            execution.run(pass_)
        return {}

    def check_saved(self, findings: Json) -> None:
        """Raise `Damaged` if `open` needs a file of an earlier run's that is not as it was left."""
        return

    def open(self, findings: Json) -> Any:
        """Return what the user gets of the finished job. All else may have been another run's."""
        if self.result_class:
            return self.result_class(self.context.workspace.folder)
        return self.context.output

    def describe(self, manifest: Manifest, state: State) -> SummaryRows:
        """Return the first rows of a dry run's summary."""
        result_class = self.result_class or Result
        return result_class.describe(result_class.info_of(manifest, state))
