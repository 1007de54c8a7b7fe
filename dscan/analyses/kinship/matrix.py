"""The relationship matrix that a mixed model uses."""

import numpy as np
from numpy.typing import NDArray

from dscan.analyses.kinship.sweep import KinshipSweep
from dscan.arrays import Array, Counts, square_of
from dscan.jobs import Context
from dscan.jobs.context import SkippedWork
from dscan.jobs.pair_analysis import count_variants
from dscan.options import KinshipOptions
from dscan.study import Study


class Relationships:
    """K = X'X n / m for n samples, where X has m variants that are centred and of length 1.

    A missing call is at its variant's mean. So K is positive semidefinite, which GCTA's matrix need
    not be, and its diagonal averages 1.
    """

    def __init__(self, context: Context, study: Study) -> None:
        """Count the study's variants, and take the common autosomal ones."""
        self._context = context
        self._samples = int(study.samples.sum())
        self._selection = selection = count_variants(context, study, {"all": study.samples})
        selection.leave_out_non_autosomes()
        selection.apply_filters(KinshipOptions())
        self.variants = int(selection.paired.sum())
        """The number of variants that the matrix is made of."""

    def compute(self) -> NDArray[np.float32]:
        """Return K as [sample, sample]. Refuse a study without variants, or a too large one."""
        triangles = self._plan_sweep().run(may_start_gpus=False)
        return square_of(triangles.take_rows("products"), self._samples)

    def skipped_work(self) -> SkippedWork:
        """Describe the work of `compute`, for a dry run to project."""
        return self._plan_sweep().skipped_work()

    def _plan_sweep(self) -> KinshipSweep:
        """Return the sweep whose sum is K."""
        selection = self._selection
        if not self.variants:
            raise selection.too_few_error("variant is left to measure kinship")
        values = _unit_values(selection.genotypes[:, selection.paired])
        values *= np.sqrt(self._samples / self.variants)
        codings = {"products": values.astype(np.float32)}
        return KinshipSweep(self._context, selection, codings, makes_square=True)


def _unit_values(genotype_counts: Counts) -> Array:
    """Return the values [variant, code] that centre each variant, and give it the length 1."""
    counts = genotype_counts.T
    dosages = np.arange(3)
    centred = dosages - (counts @ dosages / counts.sum(axis=1))[:, None]
    lengths = np.sqrt((counts * centred**2).sum(axis=1, keepdims=True))
    return np.pad(centred / lengths, [(0, 0), (0, 1)])
