"""Frozen records of what an analysis says of its study, and their one way to and from JSON.

Each analysis has a subclass of `StudySummary` beside its result class. A field that is `UNSET` is
left out of the JSON, whereas `None` is written as null. Both are false. The JSON is part of the
stored formats: see docs/formats.md.
"""

from dataclasses import dataclass, fields
from typing import Any, Generic, Self, TypeVar

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from dscan.options import OptionsT

Json = dict[str, Any]
"""A JSON object, as the manifest and the commit log hold it."""

Hit = dict[str, Any]
"""A row of a hit table, by the names of its columns."""


class JsonRecord(msgspec.Struct, frozen=True, kw_only=True):
    """The base of all records. A subclass must repeat `frozen=True, kw_only=True`."""

    @classmethod
    def from_json(cls, value: "Json | JsonRecord") -> Self:
        """Return the record for a JSON object or another record, ignoring keys that it lacks."""
        return msgspec.convert(_as_builtins(value), cls)

    def to_json(self) -> Json:
        """Return the record as a new JSON object."""
        converted: Json = _as_builtins(self)
        return converted

    def replace(self, **changes: Any) -> Self:
        """Return a copy of the record with some fields changed."""
        return msgspec.structs.replace(self, **changes)


def _as_builtins(value: object) -> Any:
    """Return a deep copy of `value` that holds neither records nor NumPy's numbers."""
    return msgspec.to_builtins(value, enc_hook=_as_builtin)


def _as_builtin(value: str | np.generic) -> Any:
    """Convert a NumPy number, or an instance of a subclass of `str`, to Python's own type."""
    return str(value) if isinstance(value, str) else value.item()


class UsageCounts(JsonRecord, frozen=True, kw_only=True):
    """How many of the input's variants or samples were used."""

    total: int = 0
    used: int = 0
    removed: dict[str, int] = {}
    """How many were left out, by the reasons in `summary.REMOVED`."""


class SampleCounts(UsageCounts, frozen=True, kw_only=True):
    """The same for samples, with the sizes of any groups of cases and controls."""

    cases: int | UnsetType = UNSET
    controls: int | UnsetType = UNSET


class VariantLabel(JsonRecord, frozen=True, kw_only=True):
    """A variant that a summary names."""

    index: int
    id: str
    chrom: str
    pos: int


class ContigExtent(msgspec.Struct, frozen=True, array_like=True):
    """The first and last position of the scanned variants on a contig."""

    contig: str
    first: int
    last: int


class SideExtents(JsonRecord, frozen=True, kw_only=True):
    """Where the first and the second variants of the pairs lie, in the order of the store."""

    a: list[ContigExtent]
    b: list[ContigExtent]


class RegionPairSummary(JsonRecord, frozen=True, kw_only=True):
    """One line of --pairs."""

    a: str
    b: str
    input_a: int | UnsetType = UNSET
    """Which of the job's inputs holds region a, from 0, if the job has several."""
    input_b: int | UnsetType = UNSET
    skipped: bool | UnsetType = UNSET
    """True if one of the regions has no variant."""

    @property
    def inputs(self) -> tuple[int, int]:
        """Return the numbers of the inputs that hold regions a and b."""
        return self.input_a or 0, self.input_b or 0


class ThresholdSummary(JsonRecord, frozen=True, kw_only=True):
    """The rule that makes a pair a hit, in words, and the limits that it comes to."""

    p: float | UnsetType | None = UNSET
    statistic: float | UnsetType | None = UNSET
    r2: float | UnsetType = UNSET
    rule: str


class SampleFileSummary(JsonRecord, frozen=True, kw_only=True):
    """How a table of samples matched the samples of the genotypes."""

    source: str
    samples_not_in_file: int = 0
    unmatched_rows: int = 0


class CovariateSummary(JsonRecord, frozen=True, kw_only=True):
    """One column of --covar."""

    name: str
    terms: int
    """How many terms it adds to the model."""
    missing: int
    left_out: str | None
    """Why the model does without it, if it does."""
    type: str
    """`numeric`, with a `range` unless it has no value, or `categorical`, with `categories`."""
    range: list[float] | UnsetType = UNSET
    categories: list[str] | UnsetType = UNSET


class CovariateFileSummary(SampleFileSummary, frozen=True, kw_only=True):
    """The table of --covar."""

    columns: list[CovariateSummary] = []


class StudySummary(JsonRecord, frozen=True, kw_only=True):
    """What any analysis may say of its samples, its variants and its method."""

    samples: SampleCounts = SampleCounts()
    variants: UsageCounts = UsageCounts()
    import_notes: dict[str, int] = {}
    warnings: list[str] = []
    unplaced_variants: int | UnsetType = UNSET
    pairs_too_close: int | UnsetType = UNSET
    extents: SideExtents | UnsetType | None = UNSET
    """Unset with `region_pairs`. None in a manifest whose extents have a file to themselves."""
    region_pairs: list[RegionPairSummary] | UnsetType = UNSET
    contigs_description: str | UnsetType | None = UNSET
    method: str | UnsetType = UNSET
    method_description: str | UnsetType = UNSET
    threshold: ThresholdSummary | UnsetType = UNSET
    covariates: CovariateFileSummary | UnsetType | None = UNSET
    pcs: int | UnsetType | None = UNSET
    has_model: bool | UnsetType = UNSET
    """Only in format 2: whether the result's own folder holds each sample's covariates."""


class Provenance(JsonRecord, frozen=True, kw_only=True):
    """What a job read, with which options, and which versions ran it."""

    input: Json = {}
    """The paths below, and fingerprints under keys that the analysis chooses."""
    options: Json = {}
    versions: dict[str, str] = {}

    @property
    def path(self) -> str:
        """Return the path of the first input."""
        return str(self.input["path"])

    @property
    def joined_paths(self) -> list[str]:
        """Return the first input's path, and those of any files that were joined to it."""
        return [self.path, *self.input.get("joined_paths", [])]

    @property
    def further_paths(self) -> list[str]:
        """Return the paths of the inputs that --input-b or --pairs added."""
        return list(self.input["further_paths"])

    @property
    def files(self) -> list[str]:
        """Return every store and file that the job read. Before format 3, none was recorded."""
        return list(self.input.get("files", []))

    def options_as(self, options_class: type[OptionsT]) -> OptionsT:
        """Return the job's options as an `options_class`, with defaults for those that it lacked.

        They are not checked again, since a released result must open even if today's checks would
        refuse its options.
        """
        options = object.__new__(options_class)
        values = options_class.earlier_values | self.options
        for option in fields(options_class):
            object.__setattr__(options, option.name, values.get(option.name, option.default))
        return options


StudyT = TypeVar("StudyT", bound=StudySummary, covariant=True)


@dataclass(frozen=True, kw_only=True)
class AnalysisInfo(Generic[StudyT]):
    """An analysis's summary of its study, with its provenance. In JSON they share one object."""

    study: StudyT
    provenance: Provenance

    def to_json(self) -> Json:
        """Return the fields of the study and of the provenance in one JSON object."""
        return self.study.to_json() | self.provenance.to_json()


def as_analysis_info(
    info: "AnalysisInfo[StudyT] | Json", study_class: type[StudyT]
) -> AnalysisInfo[StudyT]:
    """Return `info` as a record, if it is the JSON that a job saved."""
    if isinstance(info, AnalysisInfo):
        return info
    return AnalysisInfo(study=study_class.from_json(info), provenance=Provenance.from_json(info))


class WorkerSummary(JsonRecord, frozen=True, kw_only=True):
    """What one worker has done of a scan."""

    name: str
    device: str
    threads: int
    pairs_done: int
    seconds: float


@dataclass(frozen=True, kw_only=True)
class ResultInfo(AnalysisInfo[StudyT]):
    """All that a result with a hit table says of itself, at one moment of its scan."""

    path: str = ""
    private: str | None = None
    """The folder that holds the data of single samples, if there is one."""
    format_version: int
    scan: str
    """The name of the analysis."""
    complete: bool
    pairs_tested: int
    pairs_done: int
    hits: int
    seconds: float
    workers: list[WorkerSummary]
    best: list[Hit]

    def to_json(self) -> Json:
        """Return what `dscan info --json` prints."""
        nested = ("study", "provenance")
        own_names = [field.name for field in fields(self) if field.name not in nested]
        progress = _as_builtins({name: getattr(self, name) for name in own_names})
        return {"type": "result", **progress, **super().to_json()}
