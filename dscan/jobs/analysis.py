"""What an analysis must say. The driver does the rest, in the same way for all."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, cast

from dscan.arrays import Bits, Columns, Flags, pack
from dscan.engine import Hits, Measure, PairSource, Pass, TopK
from dscan.engine.imputation import Imputer
from dscan.fs.targets import InputPaths, check_file
from dscan.genotypes.importing import Input
from dscan.kernels import Packing
from dscan.messages.errors import InputError
from dscan.options import DataOptions, Options, OptionsT
from dscan.results.log import State
from dscan.results.manifest import Manifest
from dscan.results.result import Result
from dscan.results.schema import HitTable
from dscan.results.summary import Info, describe_study
from dscan.study import Chooser, Rules, Selection, Study, further_inputs

if TYPE_CHECKING:
    from dscan.jobs.job import Job
    from dscan.jobs.request import Request

DataT = TypeVar("DataT", bound=DataOptions)

Fingerprints = dict[str, tuple[str | None, str]]
"""By its key in the manifest: a digest of something that was read, and what that is in words."""


NUMBERS = rb"[-+.\de\s]+\Z"
"""For `output_starts`: text of nothing but numbers."""


def fingerprint_of_groups(groups: dict[str, Flags]) -> str:
    return hashlib.sha256(b"".join(pack(one).tobytes() for one in groups.values())).hexdigest()


class Analysis(ABC, Generic[OptionsT]):
    """The driver calls `choose`, `plan` and `run`, and hands what `open` gives to the user.

    After an interruption it does all of that again, and passes go on from their saved states.
    """

    name: ClassVar[str]
    options_class: ClassVar[type[Options]]
    result_class: ClassVar[type[Result] | None] = None
    """If set, its output is a folder with a hit table. Otherwise it writes `files`."""
    has_private_folder: ClassVar[bool] = True
    """Whether a finished result keeps its sample data and its imports, in the folder beside it."""
    output_starts: ClassVar[tuple[bytes, ...]] = ()
    """A pattern for the start of each of its first `files`, which tells them from a user's own."""
    uses_gpus: ClassVar[bool] = True
    keeps_every_pair: ClassVar[bool] = False
    """Whether it needs a figure of every pair, which cores give sooner than a card does."""

    table: HitTable | None = None
    """With a `result_class`, `plan` sets it."""
    output_bytes = 0
    """For a dry run, if `plan` can tell."""

    @classmethod
    def inputs(cls, request: "Request") -> list[Input]:
        """The genotypes that it will open, so that a wrong path is found before any import."""
        if len(request.paths) > 1:
            raise InputError(f"{cls.name} takes one input, not {len(request.paths)}. Give one.")
        return []

    @classmethod
    def files(cls, output: Path | None, options: OptionsT) -> list[Path]:
        """Those that it writes, the chief one first. Without any, it returns all that it finds."""
        return [output] if output else []

    @classmethod
    def has_gpu_pass(cls, options: OptionsT) -> bool:
        """Say whether a card could run one of its passes. If not, none is started or checked."""
        return cls.uses_gpus and not cls.keeps_every_pair

    @classmethod
    def check_file(cls, path: Path, inputs: InputPaths, overwrite: bool) -> None:
        """Refuse one of `files` that may not be written."""
        check_file(path, inputs, overwrite)

    def __init__(self, job: "Job") -> None:
        self.job = job
        self.options: OptionsT = job.options
        self.fingerprints: Fingerprints = {}
        self.description: Info = {"warnings": []}
        """What is known before any pass runs, for the manifest and the summary."""

    @abstractmethod
    def choose(self) -> None:
        """Open the inputs, read the side files, and check all that needs no genotype."""

    def warn(self, *warnings: str) -> None:
        """Before the end of `plan`. Each is logged once, and stays in the summary."""
        self.description["warnings"] = [*dict.fromkeys([*self.description["warnings"], *warnings])]

    @abstractmethod
    def plan(self) -> list[Pass]:
        """The passes that `run` will ask for. It must give the same ones in every run."""

    def manifest(self, begun: Manifest) -> Manifest:
        """It may add to the manifest that the driver has made of the plan."""
        return begun

    def run(self, passes: list[Pass]) -> Info:
        """Give each pass to `job.run`, and write the output. Returns what `open` is to know."""
        for one in passes:
            self.job.run(one)
        return {}

    def check_saved(self, summary: Info) -> None:
        """Raise `Damaged` if `open` needs a file of an earlier run's that is not as it was left."""
        return None

    def open(self, summary: Info) -> Any:
        """Return what the user gets of the finished job. All else may have been another run's."""
        return self.result_class(self.job.folder) if self.result_class else self.job.request.output

    def describe(self, manifest: Manifest, state: State) -> list[tuple[str, str]]:
        """The first rows of a dry run's summary."""
        info = (self.result_class or Result).info_of(manifest, state)
        return self.result_class.describe(info) if self.result_class else describe_study(info)


class PairAnalysis(Analysis[DataT]):
    """An analysis of the pairs of a study, which the usual options choose."""

    @classmethod
    def inputs(cls, request: "Request") -> list[Input]:
        options = cast(DataOptions, request.options).as_scan()
        further = [(path,) for path in further_inputs(options)]
        return [Input(paths, options.reading(), not further) for paths in (request.paths, *further)]

    def choose(self) -> None:
        job, options = self.job, self.options.as_scan()
        first, *further = [(one.paths[0], job.inputs.open(one)) for one in self.inputs(job.request)]
        self.study = study = Chooser(first[1], dict(further), options).study()
        self.fingerprints = {
            "fingerprint": (study.stores.fingerprint, "genotypes"),
            "samples_fingerprint": (None, ""),
            "lists_fingerprint": (study.fingerprint, "regions or its lists of variants"),
        }
        self.use_groups({"all": study.samples})
        notes = sum((Counter(one.description["notes"]) for one in study.stores.readers), Counter())
        self.description = {
            "samples": study.describe_samples(int(study.samples.sum())),
            "import_notes": dict(notes),
            "warnings": list(study.warnings),
        }

    def use_groups(self, groups: dict[str, Flags]) -> None:
        """Say which groups of samples it tells apart. By default, all chosen ones are `all`."""
        self.groups = groups
        words = "samples, or its cases and controls,"
        self.fingerprints["samples_fingerprint"] = fingerprint_of_groups(groups), words

    def select(
        self,
        study: Study | None = None,
        hwe_samples: Flags | None = None,
        rank_reach: float = 0,
        figures: Callable[[Bits], Columns] | None = None,
    ) -> Selection:
        """Count the variants in its groups, or else in all samples of another `study`.

        Distances in variants matter up to `rank_reach` bases, so that those between regions count.
        `figures` adds columns to the counts.
        """
        study, groups = (study, {"all": study.samples}) if study else (self.study, self.groups)
        return self.job.select(study, groups, hwe_samples, rank_reach, figures)

    def pairs(
        self,
        selection: Selection,
        rules: Rules,
        packing: Packing,
        columns: Columns | None = None,
        largest_block: int | None = None,
        imputer: Imputer | None = None,
        kind: Callable[..., PairSource] = PairSource,
    ) -> PairSource:
        """The pairs of the variants that are left. `columns` have a value for each counted one."""
        job, stores, columns = self.job, selection.study.stores, columns or {}
        block_size = job.earlier.grid["block_size"] if job.earlier and self.result_class else None
        sections = selection.study.sections((loci := selection.loci()).row)
        source = kind(
            stores,
            loci,
            rules,
            packing,
            largest_block,
            block_size,
            sections,
            selection.take_reaches(rules),
        )
        if not source.total:
            raise selection.no_pairs(rules)
        source.imputer = imputer
        self.description |= selection.describe(rules)
        self.warn(*selection.named_but_left_out())
        job.send_variants(source, selection, columns)
        return source

    def hits(self, *measures: Measure, top: int | None = None) -> Hits:
        """The fold that fills its hit table. There is a measure for each packing of the source."""
        assert self.result_class
        figures = measures[0].figures + ("region_pair",) * bool(self.study.region_pairs)
        earlier = self.job.earlier
        self.table = self.result_class.table(earlier.figures if earlier else figures, top)
        return (TopK if top else Hits)(measures, self.table, self.job.folder, self.job.names)

    def manifest(self, begun: Manifest) -> Manifest:
        # A long queue of jobs must not hold arrays for each one's variants.
        self.study.stores.forget()
        return replace(begun, input=begun.input | {"further_paths": self.study.further_paths})
