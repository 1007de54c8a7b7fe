"""The samples' sex, as their files state it or as their calls on sex chromosomes show it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dscan.arrays import Floats, Ints, unpack
from dscan.genotypes.calls import FEMALE, MALE
from dscan.genotypes.formats.alleles import HALF_CALLS
from dscan.study.study import Study

_FILES_WITH_SEX = {
    "bed": ".fam",
    "ped": ".ped",
    "tped": ".tfam",
    "pgen": ".psam",
    "raw": ".raw",
    "bgen": ".sample",
    "gen": ".sample",
}
# Whether the sex with one copy of a chromosome is the male.
_MALE_HAS_ONE = {"X": 1.0, "Y": 1.0, "Z": 0.0, "W": 0.0}
# A store is read in chunks, so the variants are taken in runs from along the chromosome.
_RUNS = 32
_RUN_LENGTH = 32
# Most of the variants may be pseudoautosomal, and so diploid in both sexes.
_LEAST_HAPLOID_SHARE = 0.1
# With fewer variants, missing calls could be chance.
_FEWEST_FOR_ABSENCE = 3


class Sex(NamedTuple):
    """Each sample's sex, and how it is known."""

    values: Floats
    """For each sample of the first store: 1 for a male, 0 for a female, and NaN if unknown."""
    source: str
    """Words to follow "from", such as "the .fam"."""


class _CallCounts(NamedTuple):
    """Each sample's calls at some variants of one kind of chromosome."""

    variants: int
    called: Ints
    haploid: Ints
    het: Ints


def sex_chromosomes(study: Study, rows: Ints) -> list[str]:
    """Name the X, Y, Z and W contigs on which any of `rows` lie."""
    stores = study.stores
    names = (stores.contigs[code] for code in np.unique(stores.contig[rows]).tolist())
    return [name for name in dict.fromkeys(names) if study.non_autosomes.get(name) in _MALE_HAS_ONE]


def sex_of(study: Study) -> Sex | None:
    """Return the samples' sex, or None if nothing tells that of any chosen sample.

    Each source fills in the samples that those before it have left unknown.
    """
    values = np.full(study.stores.n_samples, np.nan)
    sources = []
    for found in _each_source(study):
        is_new = np.isnan(values) & ~np.isnan(found.values)
        if is_new[study.samples].any():
            values[is_new] = found.values[is_new]
            sources.append(found.source)
        if not np.isnan(values[study.samples]).any():
            break
    if sources:
        return Sex(values, " and ".join(dict.fromkeys(sources)))
    return _one_sex_with_two_copies(study)


def _each_source(study: Study) -> Iterator[Sex]:
    """Yield what each source says, the most trusted first. Calls are read only when asked for."""
    store = study.stores.first
    if store.has("sample_sex"):
        codes = store.column("sample_sex")
        first_format = store.description["source"]["format"].split(",")[0]
        values = np.select([codes == MALE, codes == FEMALE], [1.0, 0.0], np.nan)
        yield Sex(values, f"the {_FILES_WITH_SEX.get(first_format, 'genotype file')}")
    for kind in "XZYW":
        if counts := _count_calls(study, kind):
            if kind in "XZ":
                has_one = _has_one_copy(study, counts)
                source = "the calls' ploidy"
            else:
                has_one = _has_chromosome(counts)
                source = f"the calls on {kind}"
            has_one[~study.stores.in_every_store] = np.nan
            yield Sex(has_one if _MALE_HAS_ONE[kind] else 1 - has_one, source)


def _has_one_copy(study: Study, counts: _CallCounts) -> Floats:
    """Tell who is haploid on X or Z, as 1, 0 or NaN. If nobody is, nothing is known."""
    has_one = counts.haploid >= np.maximum(1, _LEAST_HAPLOID_SHARE * counts.called)
    notes = (reader.description["notes"] for reader in study.stores.readers)
    if not has_one.any() and any(HALF_CALLS[False] in noted for noted in notes):
        # A file that writes one copy as 0/. has lost those calls at its import.
        return 1 - _has_chromosome(counts)
    return np.where(has_one.any() & (counts.called > 0), has_one, np.nan)


def _has_chromosome(counts: _CallCounts) -> Floats:
    """Tell who is called on a chromosome, as 1, 0 or NaN, if that parts the samples clearly."""
    share = counts.called / counts.variants
    has_calls = np.select([share >= 0.75, share <= 0.25], [1.0, 0.0], np.nan)
    is_clear = counts.variants >= _FEWEST_FOR_ABSENCE and np.isnan(has_calls).mean() <= 0.1
    # Some programs give every sample a diploid call everywhere.
    is_informative = (has_calls == 0).any() or np.array_equal(counts.haploid, counts.called)
    return np.where(is_clear and is_informative, has_calls, np.nan)


def _one_sex_with_two_copies(study: Study) -> Sex | None:
    """Return one sex for all chosen samples, if each is about as heterozygous on X or Z as any."""
    for kind in "XZ":
        if counts := _count_calls(study, kind):
            share = (counts.het / np.maximum(counts.called, 1))[study.samples]
            # One copy that is written as two is heterozygous only where it is pseudoautosomal.
            if share.min() > share.max() / 4:
                values = np.where(study.samples, 1 - _MALE_HAS_ONE[kind], np.nan)
                return Sex(values, f"the heterozygous calls on {kind}")
    return None


def _count_calls(study: Study, kind: str) -> _CallCounts | None:
    """Count each sample's calls at some variants of X, Y, Z or W. Return None if there are none."""
    stores = study.stores
    is_of_kind = np.array([study.non_autosomes.get(name) == kind for name in stores.contigs])
    rows = np.flatnonzero(is_of_kind[stores.contig])
    if not len(rows):
        return None
    runs = [part[:_RUN_LENGTH] for part in np.array_split(rows, min(_RUNS, len(rows)))]
    totals = {name: np.zeros(stores.n_samples, np.int64) for name in ("missing", "haploid", "het")}
    for run in runs:
        for name, bits in stores.calls(list(totals), run).items():
            totals[name] += unpack(bits, stores.n_samples).sum(axis=0)
    variants = sum(map(len, runs))
    return _CallCounts(variants, variants - totals["missing"], totals["haploid"], totals["het"])
