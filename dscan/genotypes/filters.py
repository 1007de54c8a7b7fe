"""The filters that every reader's variants pass on their way to the store."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from dscan.arrays import Flags, count
from dscan.genotypes.calls import VariantBatch
from dscan.genotypes.formats.alleles import HALF_CALLS, NO_POLYPLOIDS, POLYPLOID_CALLS
from dscan.genotypes.formats.vcf.index import bounds_on
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options import ImportOptions, Region

# The one-letter names of deletions and insertions, in VCF and on genotyping arrays.
_NOT_BASES = frozenset("*-ID")


def keep_regions(
    batches: Iterable[VariantBatch],
    name: str,
    regions: list[Region],
    skipped_contigs: dict[str, None],
) -> Iterator[VariantBatch]:
    """Yield the variants that lie in `regions`, and refuse at the end a region that has none.

    `name` is the input's, for errors. The readers add to `skipped_contigs` as they go.
    """
    bounds_by_contig: dict[str, list[tuple[Region, tuple[int, int]]]] = {}
    contig_of_region: dict[Region, str] = {}
    empty_regions = dict.fromkeys(regions)
    for variants in batches:
        keep = np.zeros(len(variants.position), np.bool_)
        for contig in dict.fromkeys(variants.contig):
            if contig not in bounds_by_contig:
                bounds_by_contig[contig] = [
                    (region, bounds) for region in regions if (bounds := bounds_on(contig, region))
                ]
            if not bounds_by_contig[contig]:
                continue
            on_contig = np.array([other == contig for other in variants.contig])
            for region, (low, high) in bounds_by_contig[contig]:
                if contig_of_region.setdefault(region, contig) != contig:
                    raise InputError(
                        f"{name} has the contigs {contig_of_region[region]} and {contig}, which "
                        "--region cannot tell apart at import. Import all of it, and give --region "
                        "to the scan."
                    )
                inside = on_contig & (variants.position >= low) & (variants.position <= high)
                if inside.any():
                    keep |= inside
                    empty_regions.pop(region, None)
        if keep.any():
            yield variants.only(keep)
    contigs = list(skipped_contigs | bounds_by_contig)
    if empty_regions and contigs:
        raise _empty_region_error(name, next(iter(empty_regions)), contigs)


def _empty_region_error(name: str, region: Region, contigs: list[str]) -> InputError:
    """Return the error for a region that holds no variants or names none of the `contigs`."""
    if any(bounds_on(contig, region) for contig in contigs):
        return InputError(f"The region {region} holds no variants of {name}. Choose another.")
    form = " A region is CHR or CHR:START-END." if ":" in region.contig else ""
    return InputError(
        f"{name} has no contig {quoted(region.contig)}.{form} Choose one of: {listing(contigs)}."
    )


def apply_filters(
    batches: Iterable[VariantBatch],
    name: str,
    samples: int,
    options: ImportOptions,
    notes: Counter[str],
) -> Iterator[VariantBatch]:
    """Yield the variants that pass the import's filters, and add their counts to `notes`.

    At the end, refuse an input that is mostly polyploid, has no calls or has no variant left.
    """
    seen = kept = called = 0
    for variants in batches:
        for note, counts in variants.note_counts.items():
            notes[note] += int(counts.sum())
        keep = _flag_passing(variants, options, notes)
        missing = variants.planes["missing"]
        if variants.alt_number is not None:
            # A record's calls count once, however many ALTs it has.
            missing = missing[variants.alt_number < 2]
        called += samples * len(missing) - int(count(missing).sum())
        seen += len(keep)
        kept += int(keep.sum())
        if keep.any():
            yield variants.only(keep)
    if notes[POLYPLOID_CALLS] > called:
        raise InputError(f"Most calls in {name} have more than two alleles, and {NO_POLYPLOIDS}")
    if seen and not called:
        remedy = "Give an input with called genotypes."
        if notes[HALF_CALLS[False]]:
            remedy = "To keep its half calls, give --half-calls haploid."
        elif option_notes := _list_option_notes(notes):
            remedy = f"Relax the options ({option_notes})."
        raise InputError(f"{name} has no genotypes: every call is absent or missing. {remedy}")
    if seen and not kept:
        reasons = _list_option_notes(notes) or "every ALT is *, N or an IUPAC code"
        raise InputError(f"No variant of {name} is left ({reasons}). Import with fewer filters.")


def _list_option_notes(notes: Counter[str]) -> str:
    """List the notes that name an option, with their counts, for an error message."""
    return "; ".join(f"{note}: {n:,}" for note, n in notes.items() if n and "--" in note)


def _flag_passing(variants: VariantBatch, options: ImportOptions, notes: Counter[str]) -> Flags:
    """Flag the variants that pass --pass-only, --multiallelic and --snps-only.

    The numbers that each filter drops are added to `notes`.
    """
    keep = np.ones(len(variants.position), np.bool_)

    def drop(note: str, flags: Flags) -> None:
        """Clear the flagged variants in `keep`, and count them under `note`."""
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
        is_no_snp = [
            len(ref + alt) != 2 or not _NOT_BASES.isdisjoint(ref + alt) for ref, alt in pairs
        ]
        drop("variants left out by --snps-only", np.array(is_no_snp))
    return keep
