"""What happens to every reader's variants on their way to the store: filters and counts."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from dscan.arrays import Flags, count
from dscan.genotypes.calls import Variants
from dscan.genotypes.formats.alleles import HALF_CALLS, POLYPLOID_CALLS
from dscan.genotypes.formats.vcf.index import bounds_on
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options import ImportOptions, Region

# The one-letter names of deletions and insertions, in VCF and on genotyping arrays.
_NOT_BASES = frozenset("*-ID")


def in_regions(
    batches: Iterable[Variants], name: str, regions: list[Region], passed: dict[str, None]
) -> Iterator[Variants]:
    """`passed` has any contigs that the readers did not yield."""
    taken: dict[str, list[tuple[Region, tuple[int, int]]]] = {}
    empty, contig_of = dict.fromkeys(regions), dict[Region, str]()
    for variants in batches:
        keep = np.zeros(len(variants.position), np.bool_)
        for contig in dict.fromkeys(variants.contig):
            if contig not in taken:
                taken[contig] = [(one, ends) for one in regions if (ends := bounds_on(contig, one))]
            on_it = (
                np.array([other == contig for other in variants.contig]) if taken[contig] else False
            )
            for region, (low, high) in taken[contig]:
                if contig_of.setdefault(region, contig) != contig:
                    raise InputError(
                        f"{name} has the contigs {contig_of[region]} and {contig}, which --region "
                        "cannot tell apart at import. Import all of it, and give --region to the "
                        "scan."
                    )
                inside = on_it & (variants.position >= low) & (variants.position <= high)
                if inside.any():
                    keep |= inside
                    empty.pop(region, None)
        if keep.any():
            yield variants.only(keep)
    contigs = list(passed | taken)
    for region in empty if contigs else ():
        if any(bounds_on(contig, region) for contig in contigs):
            raise InputError(f"The region {region} holds no variants of {name}. Choose another.")
        form = " A region is CHR or CHR:START-END." if ":" in region.contig else ""
        raise InputError(
            f"{name} has no contig {quoted(region.contig)}.{form} Choose one of: "
            f"{listing(contigs)}."
        )


def filtered(
    batches: Iterable[Variants],
    name: str,
    samples: int,
    options: ImportOptions,
    notes: Counter[str],
) -> Iterator[Variants]:
    """Count the awkward cases, apply the options' filters, and refuse an input of no use."""
    seen = kept = called = 0
    for variants in batches:
        for note, counts in variants.noted.items():
            notes[note] += int(counts.sum())
        keep = _passing(variants, options, notes)
        missing = variants.planes["missing"]
        if variants.alt_number is not None:
            missing = missing[variants.alt_number < 2]
        called += samples * len(missing) - int(count(missing).sum())
        seen, kept = seen + len(keep), kept + int(keep.sum())
        if keep.any():
            yield variants.only(keep)
    if notes[POLYPLOID_CALLS] > called:
        raise InputError(
            f"Most calls in {name} have more than two alleles, and polyploids are not supported. "
            "Give haploid or diploid calls."
        )
    if seen and not called:
        remedy = "Give an input with called genotypes."
        if notes[HALF_CALLS[False]]:
            remedy = "To keep its half calls, give --half-calls haploid."
        elif by_options := _by_options(notes):
            remedy = f"Relax the options ({by_options})."
        raise InputError(f"{name} has no genotypes: every call is absent or missing. {remedy}")
    if seen and not kept:
        reasons = _by_options(notes) or "every ALT is *, N or an IUPAC code"
        raise InputError(f"No variant of {name} is left ({reasons}). Import with fewer filters.")


def _by_options(notes: Counter[str]) -> str:
    return "; ".join(f"{note}: {n:,}" for note, n in notes.items() if n and "--" in note)


def _passing(variants: Variants, options: ImportOptions, notes: Counter[str]) -> Flags:
    keep = np.ones(len(variants.position), np.bool_)

    def drop(note: str, flags: Flags) -> None:
        notes[note] += int(np.count_nonzero(keep & flags))
        keep[flags] = False

    if variants.is_no_allele is not None:
        keep &= ~variants.is_no_allele
    if options.pass_only and variants.failed is not None:
        drop("variants left out by --pass-only", variants.failed)
    if variants.alt_number is not None:
        sites = int(np.count_nonzero(keep & (variants.alt_number == 1)))
        if options.multiallelic == "skip":
            notes["multi-allelic sites left out by --multiallelic skip"] += sites
            keep &= variants.alt_number == 0
        else:
            notes["multi-allelic sites, split into one variant for each ALT"] += sites
    if options.snps_only:
        pairs = zip(variants.ref, variants.alt, strict=True)
        others = [len(ref + alt) != 2 or not _NOT_BASES.isdisjoint(ref + alt) for ref, alt in pairs]
        drop("variants left out by --snps-only", np.array(others))
    return keep
