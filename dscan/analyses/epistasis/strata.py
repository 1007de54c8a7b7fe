"""The groups of samples within which labels are shuffled."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dscan.arrays import Array, Counts, Flags
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import EpistasisOptions
from dscan.study import Study
from dscan.tables.lists import all_groups

logger = logging.getLogger(__name__)


class Strata(NamedTuple):
    """The strata of --strata."""

    codes: Counts
    """-1 for a sample that is not scanned. The rest do not depend on the file's names or order."""
    number: int
    source: str
    without: int
    """Samples with a phenotype that have no stratum."""
    warnings: list[str]


def read_strata(study: Study, options: EpistasisOptions, scanned: Flags, trait: Array) -> Strata:
    """Read the strata of the `scanned` samples, and check that labels can be shuffled in them."""
    path = Path(options.strata or "")
    samples = study.stores.first.samples
    groups = all_groups(options.strata or "", options.strata_name, "--strata-name", samples)
    used = scanned & (groups.codes >= 0)
    _, firsts, inverse = np.unique(groups.codes[used], return_index=True, return_inverse=True)
    codes = np.full(len(used), -1, np.int32)
    codes[used] = firsts.argsort().argsort()[inverse]
    varies = trait[used] != trait[used][firsts][inverse]
    mixed = np.isin(codes, codes[used][varies])
    both = "both cases and controls" if trait.dtype == np.bool_ else "two values of the phenotype"
    if not mixed.any() and len(np.unique(trait[scanned])) > 1:
        raise InputError(
            f"No stratum of {groups.source} holds {both}, so no label can be shuffled. Give "
            "--strata wider groups, such as populations or batches."
        )
    warnings = []
    without = np.flatnonzero(scanned & ~used).tolist()
    if without:
        warnings.append(
            f"{path.name} gives no stratum to {counted(len(without), 'sample')}, which the scan "
            "leaves out."
        )
        # A warning stays in the result, which names no sample.
        names = [samples.names[offset] for offset in without]
        logger.info("The samples without a stratum are %s.", listing(names, 3))
    if 2 * mixed.sum() < used.sum():
        warnings.append(
            f"Only {mixed.sum():,} of {used.sum():,} samples are in a stratum with {both}. "
            "The others keep their labels, so hardly any pair can be a hit."
        )
    return Strata(codes, len(firsts), groups.source, len(without), warnings)
