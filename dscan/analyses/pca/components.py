"""Which variants principal components are made of, and the sweeps over their genotypes."""

from collections.abc import Callable, Iterable

import numpy as np

from dscan.analyses.prune.pruning import Pruning
from dscan.arrays import Array, Bits, Flags, Floats, pack, unpack
from dscan.jobs import Context
from dscan.jobs.pair_analysis import count_variants
from dscan.kernels.packing import select
from dscan.machine.cores import core_count
from dscan.machine.threads import Pool
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.messages.progress import Progress
from dscan.options import PcaOptions
from dscan.stats.components import Block, Components, leading_components
from dscan.study import Selection, Study

_BLOCK_CALLS, _MOST_THREADS = 1 << 23, 4
# Of planes that stay in memory between sweeps.
_KEPT_BYTES = 256 << 20


def components_of(context: Context, study: Study, count: int) -> Floats:
    """[component, sample of the study], for --pcs: as `dscan pca` finds them by default."""
    selection = count_variants(context, study, {"all": study.samples})
    pruning = prune_for_components(selection, PcaOptions())
    return solve(context, selection, pruning.kept(context.compute), count).vectors


def prune_for_components(selection: Selection, options: PcaOptions) -> Pruning:
    selection.leave_out_non_autosomes()
    selection.apply_filters(options)
    return Pruning(selection, options.max_r2, options.window_kb)


def solve(context: Context, selection: Selection, kept: Flags, count: int) -> Components:
    """Of the `kept` ones among the listed variants."""
    study, places = selection.study, np.flatnonzero(selection.listed)[kept]
    samples, mask = int(study.samples.sum()), pack(study.samples)
    if count > (most := min(samples - 1, len(places))):
        raise InputError(
            f"{counted(samples, 'sample')} and {counted(len(places), 'common autosomal variant')} "
            f"that are not in LD give at most {counted(most, 'principal component')}. Lower --pcs, "
            "or give more of the genome."
        )
    _, het, hom_alt = genotypes = selection.genotypes[:, places]
    frequency = (het + 2 * hom_alt) / (2 * genotypes.sum(axis=0))
    values = (np.arange(4) - 2 * frequency[:, None]) / np.sqrt(2 * frequency * (1 - frequency))[
        :, None
    ]
    values[:, 3] = 0
    step, held = max(1, _BLOCK_CALLS // samples), dict[int, Bits]()

    def block(first: int) -> Block:
        if (planes := held.get(first)) is None:
            read = study.stores.planes(selection.rows[places[first : first + step]])
            planes = np.stack(
                [select(bits, mask) for bits in (read[0] | read[2], read[1] | read[2])]
            )
            if (len(held) + 1) * planes.nbytes <= _KEPT_BYTES:
                held[first] = planes
        low, high = unpack(planes, samples).view(np.uint8)
        codes, standardised = low + 2 * high, np.empty((len(low), samples), np.float32)
        for own, row, out in zip(
            values[first : first + step].astype(np.float32), codes, standardised, strict=True
        ):
            own.take(row, out=out, mode="clip")
        return standardised

    def sweep(function: Callable[[Block], Array]) -> Iterable[Array]:
        firsts = range(0, len(places), step)
        with Pool(
            min(context.session.setup.options.threads or core_count(), _MOST_THREADS)
        ) as pool:
            for first, part in zip(
                firsts, pool.map(lambda at: function(block(at)), firsts), strict=True
            ):
                context.session.report(Progress(stage="pca", done=first, total=len(places)))
                yield part
        study.stores.check_unchanged()

    return leading_components(sweep, len(places), samples, count)
