"""The rows of a printed summary that all analyses share."""

from collections import Counter
from collections.abc import Iterable

from dscan.messages.display import counted, listing
from dscan.results.records import (
    AnalysisInfo,
    CovariateSummary,
    Hit,
    SampleCounts,
    SampleFileSummary,
    StudySummary,
    UsageCounts,
)

SummaryRows = list[tuple[str, str]]
"""Rows of a label and a text. An empty label continues the row above."""

_ROLE_WORDS = {
    "id": "ID",
    "contig": "chromosome",
    "second_id": "second ID",
    "ref": "REF",
    "alt": "ALT",
    "se": "standard error",
    "stat": "z",
    "neglog10_p": "-log10 p",
}
REMOVED = {
    "not_in_every_input": "not in every input",
    "not_in_list": "not in the list",
    "not_in_group": "not in the group",
    "excluded": "excluded",
    "no_phenotype": "without a phenotype",
    "no_stratum": "without a stratum",
    "no_sex": "of unknown sex",
    "copies": "with the genotypes and phenotype of another",
    "no_covariate": "without a covariate",
    "no_calls": "without a call",
    "status_determined": "whose status the covariates give",
    "outside_regions": "outside the regions or sets",
    "nonautosomal": "on sex chromosomes or organelles",
    "not_varying": "that do not vary",
    "missing_rate": "above --max-missing-rate",
    "hwe": "below --hwe",
    "maf": "below --maf",
    "mac": "below --min-mac",
    "unplaced": "unplaced, at position 0 or on contig 0",
}
"""The words for each reason to leave out a sample or a variant."""


def labelled_rows(label: str, texts: Iterable[str]) -> SummaryRows:
    """Return a summary row for each text, with the label only on the first."""
    return [("" if number else label, text) for number, text in enumerate(texts)]


def describe_study(info: AnalysisInfo[StudySummary]) -> SummaryRows:
    """Return the summary rows on the input, samples, variants, method and covariates."""
    study = info.study
    provenance = info.provenance
    rows = labelled_rows("Input", [listing(provenance.joined_paths, 3), *provenance.further_paths])
    rows += describe_import_notes(study.import_notes)
    rows.append(("Samples", describe_used(study.samples)))
    rows.append(("Variants", describe_used(study.variants)))
    if study.contigs_description:
        rows.append(("Contigs", study.contigs_description))
    if study.method_description:
        rows.append(("Method", study.method_description))
    rows += labelled_rows("Covariates", describe_covariates(study))
    if study.region_pairs:
        rows.append(("Regions", counted(len(study.region_pairs), "region pair")))
    if study.unplaced_variants and not study.variants.removed["unplaced"]:
        unplaced = counted(study.unplaced_variants, "variant")
        rows.append(("Unplaced", f"{unplaced} at position 0 or on contig 0"))
    if study.pairs_too_close:
        too_close = counted(study.pairs_too_close, "pair")
        rows.append(("Distance", f"{too_close} left out by --min-distance-kb"))
    return rows


def describe_import_notes(notes: dict[str, int]) -> SummaryRows:
    """Return a summary row for each thing that the import noted, with its count."""
    return [("Import", f"{note}: {count:,}") for note, count in notes.items()]


def describe_used(counts: UsageCounts) -> str:
    """Say how many samples or variants were used, and why the others were left out."""
    text = f"{counts.used:,} of {counts.total:,} used"
    if isinstance(counts, SampleCounts) and counts.cases:
        text += f": {counted(counts.cases, 'case')}, {counted(counts.controls or 0, 'control')}"
    removed = [f"{count:,} {REMOVED[reason]}" for reason, count in counts.removed.items() if count]
    if removed:
        text += f"; left out: {', '.join(removed)}"
    return text


def name_variant(id: str, chrom: str, pos: int) -> str:
    """Name a variant as `rs1 (2:300)`, or as `2:300` if it has no ID."""
    return f"{chrom}:{pos}" if id == "." else f"{id} ({chrom}:{pos})"


def name_pair(hit: Hit) -> str:
    """Name a hit by its two variants, with an x between them."""
    return " x ".join(
        name_variant(hit[f"id_{side}"], hit[f"chrom_{side}"], hit[f"pos_{side}"]) for side in "ab"
    )


def describe_devices(workers: list[tuple[str, int]]) -> str:
    """Say how many workers there are of each kind, given each worker's device and threads."""
    return "; ".join(
        (f"{count} x " if count > 1 else "") + f"{device}, {counted(threads, 'thread')}"
        for (device, threads), count in Counter(workers).items()
    )


def covariate_names(study: StudySummary) -> list[str]:
    """Return the names of the covariates in the model, and then any principal components."""
    columns = study.covariates.columns if study.covariates else []
    names = [column.name for column in columns if not column.left_out]
    if study.pcs:
        names.append(counted(study.pcs, "principal component"))
    return names


def describe_covariates(study: StudySummary) -> list[str]:
    """Return a line on the table of covariates, on each column, and on principal components."""
    lines = []
    if study.covariates:
        lines.append(study.covariates.source + describe_unmatched(study.covariates))
        lines += map(_describe_covariate, study.covariates.columns)
    if study.pcs:
        lines.append(counted(study.pcs, "principal component"))
    return lines


def _describe_covariate(column: CovariateSummary) -> str:
    """Say how a column of covariates was read, or why it was left out."""
    if column.left_out:
        return f"{column.name}: left out, as it is {column.left_out}"
    if column.categories:
        text = f"{len(column.categories):,} categories ({listing(column.categories, 8)})"
    else:
        text = "numbers between {:.12g} and {:.12g}".format(*column.range or ())
    if column.missing:
        text += f"; missing for {counted(column.missing, 'sample')}"
    return f"{column.name}: {text}"


def describe_unmatched(table: SampleFileSummary) -> str:
    """Return the clauses on samples that a table lacks and on its rows that match no sample."""
    text = ""
    if table.samples_not_in_file:
        text += f"; {counted(table.samples_not_in_file, 'sample')} not in the file"
    if table.unmatched_rows:
        text += f"; {counted(table.unmatched_rows, 'row')} matched no sample"
    return text


def describe_columns(headings: dict[str, str]) -> SummaryRows:
    """Return the row that names the column of summary statistics that was read for each role."""
    roles = (f"{_ROLE_WORDS.get(r, r.replace('_', ' '))}: {text}" for r, text in headings.items())
    return [("Statistics", "; ".join(roles))] if headings else []
