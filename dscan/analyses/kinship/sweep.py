"""The pass that sums the products of each two samples' genotypes over some variants."""

import hashlib
from contextlib import nullcontext
from dataclasses import replace

from threadpoolctl import threadpool_limits

from dscan.arrays import Columns
from dscan.cluster.thread_runner import ThreadRunner
from dscan.engine import Pass
from dscan.engine.bands import BandGramFold, BandSpec, Triangles
from dscan.engine.gram import is_worth_a_card
from dscan.engine.single_blocks import MOST_KEPT_BYTES
from dscan.jobs import Context
from dscan.jobs.context import SkippedWork
from dscan.machine.cores import core_count
from dscan.machine.resources import available_memory
from dscan.messages.display import counted, size
from dscan.messages.errors import InputError
from dscan.native import native
from dscan.study import Selection
from dscan.version import __version__

_MOST_BYTES_OUT = 1 << 30


class KinshipSweep:
    """The sums Z'Z over a selection's paired variants, for each of some codings as Z."""

    def __init__(
        self, context: Context, selection: Selection, codings: Columns, makes_square: bool
    ) -> None:
        """Cut the work into tiles. A coding is [paired variant, code].

        With `makes_square`, there must be room to turn one triangle into a whole matrix.
        """
        self._context = context
        self._codings = codings
        spec = BandSpec.of(selection.study, selection.rows[selection.paired])
        threads = context.session.setup.options.threads or core_count()
        multiplications = len(codings) * spec.sample_count**2 * spec.total // 2
        self._spec = replace(spec, uses_gpus=is_worth_a_card(multiplications, threads))
        self._held_bytes = len(codings) * Triangles.bytes_needed(spec.bands)
        if makes_square:
            self._held_bytes += 2 * spec.sample_count**2
        self._fingerprint = selection.study.stores.fingerprint
        self._pass = self._plan_pass()

    def skipped_work(self) -> SkippedWork:
        """Describe the sweep for a dry run, which times tiles of its first block."""
        spec = self._spec
        kept = spec.kept if spec.packed_bytes <= MOST_KEPT_BYTES else None
        first_block = replace(spec, rows=spec.rows[: spec.block_size], kept=kept)
        sample = replace(self._pass, source=first_block)
        return SkippedWork(self._pass, sample=sample, label="Kinship")

    def run(self, may_start_gpus: bool) -> Triangles:
        """Run the sweep on the workers, from any checkpoint that an earlier run has left.

        `may_start_gpus` is for an analysis that has started none, since its other passes use none.
        """
        triangles = Triangles(self._spec.bands)
        # Without an output, no later run could find what is saved.
        digest = self._digest() if self._context.output else ""
        starts_gpus = may_start_gpus and self._spec.uses_gpus
        with (
            self._context.with_gpus() if starts_gpus else nullcontext(self._context) as context,
            # The workers' threads take every core, so those of BLAS would only compete with them.
            threadpool_limits(1, "blas"),
        ):
            context.compute(self._pass, triangles, digest)
        if self._spec.kept:
            self._spec.kept.clear()
        native.trim_heap()
        return triangles

    def _plan_pass(self) -> Pass:
        """Return the pass, with as many tiles on their way as fit. Refuse too little memory."""
        context = self._context
        fold = BandGramFold(self._spec, self._codings)
        needed = self._held_bytes + self._spec.needs(fold).least
        memory = context.memory_limit or available_memory()
        if needed > memory:
            raise InputError(
                f"The relationships of {counted(self._spec.sample_count, 'sample')} need "
                f"{size(needed)} of memory, and {size(memory)} may be used. Take fewer samples, "
                f"or give --memory {-(-needed // 10**6)}MB or more on a machine that has it."
            )
        # A tile is copied once as it arrives, and further threads need room too.
        bytes_out = min(_MOST_BYTES_OUT, (memory - needed) // 4)
        if context.memory_limit and isinstance(context.session.runner(), ThreadRunner):
            fold.base_bytes = self._held_bytes + bytes_out
        tiles_out = max(1, bytes_out // fold.state_bytes)
        return Pass("kinship", self._spec, fold, most_tiles_out=tiles_out, in_order=True)

    def _digest(self) -> str:
        """Return a digest of all that the sums depend on."""
        spec = self._spec
        settings = (__version__, spec.bands, spec.tile_size, list(self._codings))
        digest = hashlib.sha256(f"kinship {self._fingerprint} {settings}".encode())
        digest.update(spec.samples.tobytes())
        digest.update(spec.rows.tobytes())
        for values in self._codings.values():
            digest.update(values.tobytes())
        return digest.hexdigest()
