"""Finding principal components: which variants they are made of, and what is saved on the way."""

import hashlib
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import numpy as np

from dscan.analyses.pca import projection
from dscan.analyses.pca.sweeps import Sweeps
from dscan.analyses.prune.pruning import Pruning
from dscan.arrays import Columns, Flags, Floats, Ints, pack, unpack
from dscan.engine.passes import check_memory
from dscan.genotypes.store.layout import plane_chunk
from dscan.jobs import Context, Fingerprint
from dscan.jobs.context import SkippedWork
from dscan.jobs.pair_analysis import count_variants
from dscan.machine.cores import core_count
from dscan.machine.resources import available_memory
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options import PcaOptions
from dscan.stats.components import Eigenpairs
from dscan.study import Selection, Stores, Study
from dscan.version import __version__


def components_of(
    context: Context, study: Study, count: int, may_start_gpus: bool = False
) -> Floats:
    """Return the components for --pcs as [component, sample], found as by `dscan pca`.

    A dry run gets stand-ins, unless an earlier run has saved the real ones.
    """
    selection = count_variants(context, study, {"all": study.samples})
    search = ComponentSearch(context, selection, PcaOptions(pcs=count))
    if saved := search.saved_components():
        return saved.vectors
    if context.session.dry_run:
        if not search.finished_sweeps():
            context.skipped.extend(map(SkippedWork, search.pruning.passes))
        search.project_sweeps()
        return projection.stand_in_components(selection, count)
    offsets = search.prune(partial(context.compute, checkpoint=search.digest))
    return search.solve(offsets, may_start_gpus).vectors


def pruning_fingerprint(stores: Stores, pcs: int | None) -> Fingerprint:
    """Tell a job's components from those of releases that pruned variants of unknown distance."""
    is_other = pcs and stores.lacks_distances(np.arange(stores.first.n_variants)).any()
    return Fingerprint("placed variants" if is_other else None, "principal components")


class ComponentSearch:
    """One search for components. An `offset` is a variant's number in its selection."""

    def __init__(self, context: Context, selection: Selection, options: PcaOptions) -> None:
        """Filter the selection and plan its pruning. Refuse a --memory that is too small."""
        selection.leave_out_non_autosomes()
        selection.apply_filters(options)
        self._context = context
        self._selection = selection
        self._options = options
        self._paired = np.flatnonzero(selection.paired)
        rows = selection.rows[self._paired]
        self.unpruned = int(selection.study.stores.lacks_distances(rows).sum())
        """How many of the variants are not pruned, as no other is known to be near them."""
        self.pruning = self._plan_pruning(selection)
        # Without an output, no later run could find what is saved.
        self.digest = self._digest_inputs() if context.output else ""
        """Names the checkpoints. It is empty if there are none."""
        self._checkpoint = context.checkpoint(self.digest)
        most = min(int(selection.study.samples.sum()) - 1, len(self._paired))
        if context.memory_limit and options.pcs <= most:
            sweep = self._plan_sweeps(self._paired).typical_pass()
            check_memory([*self.pruning.passes, sweep], context.memory_limit)

    def prune(self, run: Callable[..., Columns]) -> Ints:
        """Return the offsets of the variants that pruning keeps. `run` runs its pass."""
        return self._paired[self.pruning.kept(run)]

    def called_samples(self, offsets: Ints) -> Flags:
        """Flag the study's samples that have a call at any of these variants."""
        study = self._selection.study
        rows = self._selection.rows[offsets]
        step = plane_chunk(study.stores.n_samples)
        uncalled = pack(study.samples)
        for start in range(0, len(rows), step):
            missing = study.stores.calls(["missing"], rows[start : start + step]).get("missing")
            if missing is None or not (uncalled := uncalled & np.bitwise_and.reduce(missing)).any():
                return study.samples
        is_called: Flags = study.samples & ~unpack(uncalled, len(study.samples))
        return is_called

    def saved_components(self) -> Eigenpairs | None:
        """Return the components, if an earlier run of the job has found them."""
        saved = self._checkpoint.load()
        return Eigenpairs(saved["values"], saved["vectors"]) if "vectors" in saved else None

    def finished_sweeps(self) -> int:
        """Count the sweeps that an earlier run's saved solver has had."""
        return int(self._checkpoint.load().get("products", 0))

    def solve(self, offsets: Ints, may_start_gpus: bool) -> Eigenpairs:
        """Find the components of these variants, and save them in place of the solver.

        `may_start_gpus` is for an analysis that has started none, since its other passes use none.
        """
        self._check_count(offsets)
        sweeps = self._plan_sweeps(offsets)
        starts_gpus = may_start_gpus and sweeps.spec.uses_gpus
        with self._context.with_gpus() if starts_gpus else nullcontext(self._context) as context:
            components = sweeps.solve(context, self._checkpoint, self.digest)
        self._checkpoint.save(components._asdict())
        return components

    def project_sweeps(self) -> None:
        """Tell a dry run of the sweeps, over as many variants as pruning keeps of a sample."""
        share_kept = 1.0
        if self.pruning.passes:
            sample = projection.sample_for_pruning(self._selection)
            share_kept = self._plan_pruning(sample).kept(self._context.compute).mean()
        offsets = projection.evenly_spaced(self._paired, round(share_kept * len(self._paired)))
        self._check_count(offsets)
        sweeps = self._plan_sweeps(offsets)
        self._context.skipped.append(projection.skipped_sweeps(sweeps, self.finished_sweeps()))

    def _plan_pruning(self, selection: Selection) -> Pruning:
        """Return the pruning of a selection's paired variants, as far as distances are known."""
        options = self._options
        memory = self._context.memory_limit
        exempt = selection.study.stores.lacks_distances(selection.rows)
        return Pruning(selection, options.max_r2, options.window_kb, memory=memory, exempt=exempt)

    def _plan_sweeps(self, offsets: Ints) -> Sweeps:
        """Return the sweeps over these variants."""
        threads = self._context.session.setup.options.threads or core_count()
        memory = self._context.memory_limit or available_memory()
        return Sweeps(self._selection, offsets, self._options.pcs, threads, memory)

    def _digest_inputs(self) -> str:
        """Return a digest of all that the pruning and the components depend on."""
        study = self._selection.study
        options = self._options
        settings = (__version__, options.pcs, options.max_r2, options.window_kb, self.unpruned)
        digest = hashlib.sha256(f"pca {study.stores.fingerprint} {settings}".encode())
        digest.update(pack(study.samples).tobytes())
        digest.update(self._selection.rows[self._paired].tobytes())
        return digest.hexdigest()

    def _check_count(self, offsets: Ints) -> None:
        """Refuse more components than the samples and these variants can give."""
        called = int(self.called_samples(offsets).sum())
        most = max(0, min(called - 1, len(offsets)))
        if self._options.pcs > most:
            samples = counted(called or int(self._selection.study.samples.sum()), "sample")
            variants = counted(len(offsets), "common autosomal variant")
            raise InputError(
                f"{samples} and {variants} that are not in LD give at most "
                f"{counted(most, 'principal component')}. Lower --pcs, or give more of the genome."
            )
