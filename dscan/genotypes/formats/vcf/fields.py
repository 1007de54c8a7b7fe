"""Applies a record's depths, qualities and dosages to its calls, in BCF and VCF Zarr.

native/vcf/records.cpp follows the same rules for text.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Flags
from dscan.genotypes.formats import dosages
from dscan.genotypes.formats.alleles import ABSENT, MISSING
from dscan.options import ReadOptions

DEPTH_KEYS: tuple[str, ...] = ("DP", "AD")
DOSAGE_KEYS = ("HDS", "DS", "GP")
"""A record's depths, and its dosages, come from the first of these that it has."""


class RecordNotes(NamedTuple):
    """The words for what is counted in each record, in the order of `RecordFacts`."""

    with_dosages: str
    uncertain: str = dosages.UNCERTAIN
    without_gt: str = "records without GT or dosages, read as missing"
    dosages_unread: str = "records read by GT, whose dosages --hard-call-threshold would read"
    filled: str = "missing calls, read as REF by --missing-calls ref"
    without_reads: str = "calls without reads (DP 0), kept unless --min-dp is given"
    masked: str = "calls below --min-dp or --min-gq, read as missing"
    unjudged: str = "records that lack the DP or GQ which --min-dp or --min-gq asks for"


def keys_to_read(keys: set[str], options: ReadOptions) -> list[str]:
    """Return those of a record's FORMAT keys whose values `amend_calls` needs."""
    wanted = [key for key in DEPTH_KEYS if key in keys][:1]
    if options.min_gq and "GQ" in keys:
        wanted.append("GQ")
    if "GT" not in keys or options.hard_call_threshold is not None:
        wanted += [key for key in DOSAGE_KEYS if key in keys][:1]
    return wanted


def amend_calls(
    calls: NDArray[np.int16],
    phased: Flags,
    alts: int,
    keys: set[str],
    values: Mapping[str, Array],
    options: ReadOptions,
) -> dict[str, int]:
    """Apply dosages, --missing-calls, --min-dp and --min-gq to one record's calls, in place.

    `calls` is [sample, copy], with two copies or more. `values` are [sample, value] floats, with
    NaN where there is none. Returns the record's counts for the import's notes.
    """
    notes = RecordNotes(dosages.dosage_note(options))
    counts: dict[str, int] = {}
    missing_is_ref = options.missing_calls == "ref"
    is_absent = (calls < 0).all(axis=1) if missing_is_ref else np.zeros(len(calls), np.bool_)
    key = next((key for key in DOSAGE_KEYS if key in values), None)
    if key:
        haploid = (calls[:, 0] >= 0) & (calls[:, 1] == ABSENT)
        alleles, uncertain = _call_from_field(key, values[key], max(alts, 1), haploid, options)
        given = uncertain | (alleles[:, 0] >= 0)
        # Where GT says the same, it also has the phase.
        differs = given & (np.sort(calls[:, :2]) != np.sort(alleles)).any(axis=1)
        calls[differs, :2] = alleles[differs]
        calls[differs, 2:] = ABSENT
        phased[differs] = False
        is_absent &= ~given
        counts |= {notes.with_dosages: 1, notes.uncertain: int(uncertain.sum())}
    elif "GT" not in keys:
        return {notes.without_gt: 1}
    elif not keys.isdisjoint(DOSAGE_KEYS):
        counts[notes.dosages_unread] = 1
    if missing_is_ref:
        second_copies = calls[(calls >= 0).any(axis=1), 1]
        ploidy = 1 if len(second_copies) and (second_copies == ABSENT).all() else 2
        calls[is_absent] = ABSENT
        calls[is_absent, :ploidy] = 0
        counts[notes.filled] = int(is_absent.sum())
    return counts | _mask_low_quality(calls, values, notes, options)


def _call_from_field(
    key: str, values: Array, alts: int, haploid: Flags, options: ReadOptions
) -> dosages.HardCalls:
    """Call genotypes from the values of one FORMAT field: DS, HDS or GP."""
    width = {"DS": alts, "HDS": 2 * alts, "GP": (alts + 1) * (alts + 2) // 2}[key]
    lacking = max(0, width - values.shape[1])
    values = np.pad(values[:, :width], ((0, 0), (0, lacking)), constant_values=np.nan)
    if key == "GP":
        return dosages.from_probabilities(values, alts, np.isnan(values[:, -1]), options)
    if key == "HDS":
        first = values[:, :alts]
        second = values[:, alts:]
        return dosages.from_dosages(first + np.nan_to_num(second), np.isnan(second[:, 0]), options)
    # Some programs count a haploid call's dosage up to 2.
    values = np.where(haploid[:, None] & (values > 1.5), values / 2, values)
    return dosages.from_dosages(values, haploid, options)


def _mask_low_quality(
    calls: NDArray[np.int16], values: Mapping[str, Array], notes: RecordNotes, options: ReadOptions
) -> dict[str, int]:
    """Set the calls below --min-dp or --min-gq to missing, and return counts for the notes."""
    if not (values or options.min_dp or options.min_gq):
        return {}
    depth = quality = np.full(len(calls), np.nan)
    if "DP" in values:
        depth = values["DP"][:, 0]
    elif "AD" in values:
        depth = values["AD"][:, 0] + np.nansum(values["AD"][:, 1:], axis=1)
    if "GQ" in values:
        quality = values["GQ"][:, 0]
    is_called = (calls >= 0).any(axis=1)
    low = is_called & ((depth < (options.min_dp or 0)) | (quality < (options.min_gq or 0)))
    calls[low] = MISSING
    lacks_depth = options.min_dp and values.keys().isdisjoint(DEPTH_KEYS)
    return {
        notes.without_reads: int(np.count_nonzero(is_called & ~low & (depth == 0))),
        notes.masked: int(low.sum()),
        notes.unjudged: bool(lacks_depth or (options.min_gq and "GQ" not in values)),
    }
