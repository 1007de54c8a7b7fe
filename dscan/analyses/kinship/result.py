"""What `dscan.kinship` returns, and the record of its summary."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from dscan.arrays import Array, square_of
from dscan.messages.display import Facts, Summarised, counted
from dscan.results.records import AnalysisInfo, Json, StudySummary, as_analysis_info
from dscan.results.summary import describe_study, labelled_rows
from dscan.tables.escaping import remove_apostrophe
from dscan.tables.samples import Samples

if TYPE_CHECKING:
    import pandas

DEGREES = {"duplicate": 2**-0.5, "first": 2**-1.5, "second": 2**-2.5, "third": 2**-3.5}
"""The least relationship of each degree: halfway, by ratio, from its expectation to the next's."""


class KinshipSummary(StudySummary, frozen=True, kw_only=True):
    related_pairs: dict[str, int] = field(default_factory=dict)
    """How many pairs of samples are of each of the `DEGREES`."""
    unmeasured_pairs: int = 0
    """How many pairs of samples have no variant called in both."""


class Kinship(Summarised):
    """The genomic relationships of some samples."""

    def __init__(
        self, info: Json, files: Sequence[Path], samples: Samples | None, matrix: Array | None
    ) -> None:
        """Hold the `samples` and their whole `matrix`. What is None is taken from the `files`."""
        self._info: AnalysisInfo[KinshipSummary] = as_analysis_info(info, KinshipSummary)
        self.files = [str(path) for path in files]
        """The files that were written."""
        samples = samples or _read_own_ids(files[2])
        self.samples = list(samples.names)
        """The name (IID) of each row's sample."""
        self.families = list(samples.families or ())
        """The family (FID) of each row's sample, or its name if the genotypes have no families."""
        # A file is mapped at once, so that it stays this matrix whatever replaces it.
        self._entries = np.memmap(files[0], "<f4", "r") if matrix is None else matrix

    @cached_property
    def matrix(self) -> NDArray[np.float32]:
        """Return the whole symmetric matrix, as [sample, sample]."""
        if self._entries.ndim == 2:
            return self._entries
        row_ends = np.cumsum(np.arange(1, len(self)))
        return square_of(np.split(self._entries, row_ends), len(self))

    def to_pandas(self) -> "pandas.DataFrame":
        """Return the matrix with the samples' names on its rows and columns."""
        import pandas

        return pandas.DataFrame(self.matrix, self.samples, self.samples, copy=False)

    def info(self) -> dict[str, Any]:
        """Return the options, the samples and variants that were used, and counts of relatives."""
        return {"type": "kinship", "files": self.files, **self._info.to_json()}

    def facts(self) -> tuple[str, Facts]:
        """Return the title and the rows of the printed summary, which names no sample."""
        study = self._info.study
        related = [
            f"{counted(study.related_pairs[degree], 'pair')} from {least:.3f}, as for "
            + ("duplicates or twins" if degree == "duplicate" else f"the {degree} degree")
            for degree, least in DEGREES.items()
        ]
        warnings = list(study.warnings)
        if study.unmeasured_pairs:
            warnings.append(
                f"No variant is called in both samples of {counted(study.unmeasured_pairs, 'pair')}"
                ", whose relationship is given as 0. Leave out samples that have few calls."
            )
        return "dscan kinship", [
            *describe_study(self._info),
            *labelled_rows("Related", related),
            *labelled_rows("Files", self.files),
            *(("Warning", warning) for warning in warnings),
        ]

    def __len__(self) -> int:
        return len(self.samples)

    def __repr__(self) -> str:
        return f"<dscan.Kinship of {counted(len(self), 'sample')}>"


def _read_own_ids(path: Path) -> Samples:
    """Read the .grm.id that an earlier run of the job has written."""
    words = [*map(remove_apostrophe, path.read_text("utf-8").split())]
    return Samples(words[1::2], words[::2])
